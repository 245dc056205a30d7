import pytest

from tests.commands import facetasks, read_json


@pytest.mark.slow
@pytest.mark.long
def test_a_quick_space_is_trained_and_registered_without_ray_train(gaze_store, tmp_path):
    small = [f"data={gaze_store.path}", "model.size=debug", "model.image_size=32", "train.epochs=2"]
    output = facetasks("train", "gaze-quick", *small, cwd=tmp_path).stdout
    assert "epoch 2 of 2" in output and "models:/gaze-quick/1" in output
    assert read_json(tmp_path / "runs/gaze-quick/model/model.json")["settings"]["model.flip_test"] is True
    assert "already trained" in facetasks("train", "gaze-quick", *small, cwd=tmp_path).stdout
