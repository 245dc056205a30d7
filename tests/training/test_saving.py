import json

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from facetasks.catalog import TASKS
from facetasks.errors import UserError
from facetasks.inference.evaluate import evaluate
from facetasks.models.weights import starting_weights
from facetasks.storage.location import Location
from facetasks.training.checkpoint import Checkpoints, finish_writing, notes_of, restore
from facetasks.training.saved_model import load_model, save_model
from facetasks.training.scoring import predict
from tests.fits import finish, recipe_for, start


@pytest.fixture(params=["gaze_store", "landmark_store"])
def store(request):
    return request.getfixturevalue(request.param)


def saved(store, folder):
    training = start(store)
    finish(training)
    save_model(Location(str(folder)), training, {})
    return training


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_fit_resumed_from_a_checkpoint_ends_exactly_the_same(store, optimiser, tmp_path):
    first, second = (start(store, train__epochs=3, train__optimiser=optimiser) for _ in range(2))
    checkpoints = Checkpoints(Location(str(tmp_path / "checkpoint")))
    first.run_epoch()
    checkpoints.save(first, {"note": 1})
    undisturbed = finish(first)  # must not change what is being written
    finish_writing()
    restore(second, checkpoints.read())
    assert notes_of(checkpoints.read()) == {"note": 1}
    assert finish(second) == undisturbed


def test_a_truncated_checkpoint_counts_as_none(gaze_store, tmp_path):
    file = tmp_path / "checkpoint"
    checkpoints = Checkpoints(Location(str(file)))
    checkpoints.save(start(gaze_store), None)
    finish_writing()
    file.write_bytes(file.read_bytes()[:-100])
    assert checkpoints.read() is None


def test_a_saved_model_predicts_as_the_trained_one_did(store, tmp_path):
    training = saved(store, tmp_path)
    model = load_model(str(tmp_path), torch.device("cpu"))
    again = predict(model.network, training.loader, training.fold.held_out, model.recipe.model, 16)
    assert np.array_equal(again, training.score_held_out().predictions)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.safetensors"]


def test_evaluate_scores_the_test_split(landmark_store, tmp_path):
    saved(landmark_store, tmp_path)
    result = evaluate(load_model(str(tmp_path)), str(landmark_store.path))
    assert (result["split"], result["samples"], result["trained_on"]) == ("test", 8, 0)
    assert result["subsets"] == {"common": result["score"]}


def test_evaluate_knows_its_training_faces_also_in_another_store(gaze_store, gaze_data, tmp_path):
    saved(gaze_store, tmp_path)
    result = evaluate(load_model(str(tmp_path)), str(gaze_data))
    assert (result["split"], result["samples"], result["trained_on"]) == ("all", 144, 96)


def test_wrong_data_damage_and_later_versions_are_refused(gaze_store, landmark_store, tmp_path):
    saved(gaze_store, tmp_path)
    with pytest.raises(UserError, match="is landmarks data"):
        evaluate(load_model(str(tmp_path)), str(landmark_store.path))
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged"):
        evaluate(load_model(str(tmp_path)), str(gaze_store.path))
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="later facetasks"):
        evaluate(load_model(str(tmp_path)), str(gaze_store.path))


def network_from(pretrained, **settings):
    recipe = recipe_for(
        "gaze",
        32,
        **{"model__size": "full", "model__name": "resnet18-pure", "model__pretrained": pretrained} | settings,
    )
    return TASKS["gaze"].network(recipe, None, starting_weights(TASKS["gaze"], recipe))


def test_a_backbone_starts_from_the_users_file(tmp_path):
    weights, file = timm.create_model("resnet18").state_dict(), tmp_path / "own.safetensors"
    safetensors.torch.save_file(weights, file)
    assert torch.equal(network_from(str(file)).backbone.layer4[1].conv2.weight, weights["layer4.1.conv2.weight"])
    with pytest.raises(UserError, match="does not hold"):
        network_from(str(file), model__name="swint-ge")
    with pytest.raises(UserError, match="debug"):
        network_from(str(file), model__size="debug")


@pytest.mark.parametrize(
    ("pretrained", "message"),
    [
        ("own.pth", "pickle"),
        ("absent.safetensors", "no file"),
        ("resnet18.no_such_tag", "timm knows"),
        ("x", "timm knows"),
    ],
)
def test_unusable_weights_are_refused(pretrained, message):
    with pytest.raises(UserError, match=message):
        network_from(pretrained)
