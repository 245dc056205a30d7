import numpy as np
import pytest

from facetasks.catalog import TASKS
from facetasks.landmarks.metrics import normalised_errors, other_metrics
from facetasks.landmarks.schemes import IBUG_68
from tests.drawn import face_points


def test_published_predictions_give_their_published_scores(real_data):
    run = np.load(real_data / "300w-spiga-predictions.npz")
    predicted, truth = run["predicted"], run["truth"]
    assert normalised_errors(predicted, truth, IBUG_68.outer_eye_corners).mean() == pytest.approx(2.99369, abs=1e-4)
    expected = {"nme_inter_pupil": 4.20342, "failure_rate": 0.2903, "auc": 70.086}
    assert other_metrics(predicted, truth, IBUG_68) == pytest.approx(expected, abs=1e-3)


def test_errors_are_in_the_images_own_pixels_not_the_stretched_crops(landmark_store):
    task, labels = TASKS["landmarks"], landmark_store.labels
    height = labels.box[:, 3] - labels.box[:, 1]
    three_pixels_down = task.targets(labels) + np.array([0, 3]) / height[:, None, None]
    eyes_apart = np.linalg.norm(labels.label[:, 36] - labels.label[:, 45], axis=1)
    assert task.errors(three_pixels_down, labels, landmark_store.manifest.convention) == pytest.approx(300 / eyes_apart)


def test_the_mirror_pairs_map_a_symmetric_face_onto_itself():
    assert (face_points() * [-1, 1])[IBUG_68.mirror] == pytest.approx(face_points())
