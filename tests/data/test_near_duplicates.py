import cv2
import numpy as np
import pytest

from facetasks.catalog import TASKS
from facetasks.config import SearchSettings
from facetasks.data.ingest import near_duplicates as twins
from tests.data.support import joined, prepare, save, write
from tests.landmarks.formats.writers import FIVE_POINTS


def texture(seed):
    return cv2.resize(np.random.default_rng(seed).integers(256, size=(20, 20, 3), dtype=np.uint8), (120, 120))


@pytest.fixture(params=[True, False], ids=["every pair", "sorted neighbours"])
def search(request, monkeypatch):
    monkeypatch.setattr(twins, "MAX_COMPARED_IN_FULL", twins.MAX_COMPARED_IN_FULL * request.param)


def test_twin_photos_end_up_on_one_side_and_those_across_the_test_split_are_reported(tmp_path, search):
    points = np.array([[20, 20], [99, 20], [60, 60], [30, 99], [89, 99]])
    images = {f"{n}.png": texture(n) for n in range(8)}
    images |= {
        "copy.png": texture(0),
        "lossy.jpg": texture(1),
        "mirror.png": texture(2)[:, ::-1],
        "test.jpg": texture(3),
    }
    rows = [
        f"{save(tmp_path / n, i).name},{'test' if 'test' in n else 'train'},{joined(points, ',')}"
        for n, i in images.items()
    ]
    write(tmp_path / "a.csv", ["image,split," + ",".join(f"x{n},y{n}" for n in range(5)), *rows])
    write(tmp_path / "scheme.yaml", FIVE_POINTS)
    store = prepare(tmp_path, units="pixels")
    assert store.labels.group.tolist() == [*list(images)[:8], "0.png", "1.png", "2.png", "test.jpg"]
    assert store.manifest.notes[0].endswith("(1): test.jpg and 3.png")
    for fold in TASKS["landmarks"].folds(store.labels, SearchSettings(k_folds=4)):
        assert np.isin([0, 1, 2], fold.held_out).tolist() == np.isin([8, 9, 10], fold.held_out).tolist()


def test_an_image_under_two_people_is_not_trained_on_while_its_twin_is_held_out(tmp_path, search):
    images = {"a/0.png": texture(0), "a/1.png": texture(1), "b/0.jpg": texture(0), "b/1.png": texture(2)}
    images["c/tinted.png"] = texture(1) // 2  # hashes alike, and is another face
    write(tmp_path / "a.label", ["Face 2DGaze", *(f"{name} 0,0" for name in images)])
    for name, image in images.items():
        save(tmp_path / name, image)
    store = prepare(tmp_path)
    folds = TASKS["gaze"].folds(store.labels, SearchSettings())
    assert {fold.name: fold.train.tolist() for fold in folds} == {"a": [3, 4], "b": [1, 4], "c": [0, 1, 2, 3]}
    assert "b/0.jpg and a/0.png" in store.manifest.notes[0]


def test_an_image_that_most_people_share_is_a_blank_and_stays_in_training(tmp_path):
    images = {f"{person}/0.png": texture(0) for person in "abcd"} | {"e/0.png": texture(1)}
    write(tmp_path / "a.label", ["Face 2DGaze", *(f"{name} 0,0" for name in images)])
    for name, image in images.items():
        save(tmp_path / name, image)
    store = prepare(tmp_path)
    assert [len(fold.train) for fold in TASKS["gaze"].folds(store.labels, SearchSettings())] == [4] * 5
    assert "blank frames would (4)" in store.manifest.notes[0]


def test_the_search_finds_exactly_the_close_pairs(search):
    rng = np.random.default_rng(0)
    bits = rng.random((2000, 2, 256)) < 0.5
    bits[1000:1100] = bits[:100] ^ (rng.random((100, 2, 256)) < 0.05)
    bits[1100:1200] = bits[100:200, ::-1]
    batches = twins.near_duplicate_pairs(np.packbits(bits, axis=2).view(np.uint64), twins.MAX_BITS_APART)
    found = {tuple(sorted(pair)) for batch in batches for pair in np.transpose(batch).tolist()}
    assert found == {(row, row + 1000) for row in range(200)}
