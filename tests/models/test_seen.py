import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import facetasks
from facetasks.errors import UserError
from facetasks.models.seen import IMAGES, SeenFaces
from facetasks.storage.location import Location
from facetasks.training.saved_model import save_model
from tests.data.support import backdrop, joined, prepare, save, write
from tests.fits import job_for, start
from tests.landmarks.formats.writers import FIVE_POINTS

POINTS = np.array([[10, 10], [50, 10], [30, 30], [15, 50], [45, 50]])


def two_faces_a_photo(root, splits):
    names = [save(root / f"{number}.png", backdrop(number, 140, 70)).name for number in range(8)]
    rows = [
        f"{n},{split},{joined(POINTS + np.array([70 * side, 0]), ',')}"
        for n in names
        for side, split in enumerate(splits)
    ]
    write(root / "a.csv", ["image,split," + ",".join(f"x{n},y{n}" for n in range(5)), *rows])
    write(root / "scheme.yaml", FIVE_POINTS)
    return prepare(root, 64, units="pixels")


def test_another_face_of_a_training_photo_is_a_test_face_and_the_same_one_is_not(tmp_path):
    honest, swapped = (
        two_faces_a_photo(tmp_path / order[0], order) for order in (("train", "test"), ("test", "train"))
    )
    training = start(honest)
    save_model(Location(str(tmp_path / "model")), training, {})
    assert facetasks.evaluate(tmp_path / "model", honest.path)["trained_on"] == 0
    assert facetasks.evaluate(tmp_path / "model", swapped.path)["trained_on"] == len(training.fold.train)

    def start_from_it(store):
        setup, _ = job_for(
            "landmarks",
            f"data={store.path}",
            f"storage={tmp_path}",
            f"model.start_from={tmp_path}/model",
            "model.image_size=64",
        )
        setup.require_unseen(setup.configurations, [])

    start_from_it(honest)
    with pytest.raises(UserError, match="has trained on"):
        start_from_it(swapped)


@given(st.integers(0, 10**6))
def test_a_face_is_known_in_a_box_of_another_kind_and_an_earlier_model_has_seen_whole_photos(landmark_store, seed):
    rng, labels = np.random.default_rng(seed), landmark_store.labels
    is_seen = rng.random(len(labels)) < 0.5
    seen = labels[np.flatnonzero(is_seen)]
    extent = np.tile(seen.box[:, 2:] - seen.box[:, :2], 2)
    other_kind = seen.box + extent * [-1, -1, 1, 1] * rng.uniform(-0.3, 0.5)
    beside = SeenFaces(seen.image_hash, seen.box + extent * [0.6, 0, 0.6, 0])
    assert not beside.include(labels).any()
    assert ((beside + SeenFaces(seen.image_hash, other_kind)).include(labels) == is_seen).all()
    assert (SeenFaces.taken_from({IMAGES: seen.image_hash}).include(labels) == is_seen).all()
