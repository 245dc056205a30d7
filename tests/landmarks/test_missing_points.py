"""A missing point is masked in the loss and the score, and its face stays."""

import shutil

import numpy as np
import pytest
import torch

from facetasks.errors import UserError
from facetasks.landmarks.metrics import normalised_errors, other_metrics
from facetasks.landmarks.schemes import IBUG_68
from facetasks.report.html.sweep_page import sweep_page
from tests.data.support import prepare, read, refusal, rewrite
from tests.drawn import face_points
from tests.fits import QUICK, start, sweep_here
from tests.landmarks.formats import writers

EYES = IBUG_68.outer_eye_corners


@pytest.mark.parametrize("units", ["pixels", "pixels-from-1", "fractions"])
@pytest.mark.parametrize("placeholder", ["0,0", "-1,-1", "-999,-999", "9999,9999", ",", "NaN,nan"])
def test_a_placeholder_in_a_table_is_a_missing_point_and_leaves_the_box_alone(tmp_path, units, placeholder):
    clean = read(writers.table(tmp_path, 5, units), units=units).samples
    rewrite(tmp_path / "faces.csv", r"(1é.*),[^,]*,[^,]*\n", rf"\1,{placeholder}\n")
    dataset = read(tmp_path, units=units)
    assert np.argwhere(np.isnan([sample.label for sample in dataset.samples])).tolist() == [[1, 4, 0], [1, 4, 1]]
    assert dataset.samples[1].box == pytest.approx(clean[1].box) and "photo 1é.png, with point 4" in dataset.notes[0]


def test_coco_and_dlib_say_which_points_are_missing(tmp_path):
    rewrite(writers.coco(tmp_path / "coco", 68) / "annotations/face_landmarks_train.json", r", 1\]", ", 0]")
    rewrite(writers.dlib(tmp_path / "dlib", 68) / "training_with_face_landmarks.xml", "<part name='67'.*", "")
    for name in ("coco", "dlib"):
        labels = prepare(tmp_path / name).labels
        assert np.argwhere(np.isnan(labels.label[labels.rows_in("train"), :, 0])).tolist() == [[0, 67]]


def test_a_point_that_no_face_has_is_refused(tmp_path):
    writers.table(tmp_path, 5)
    for _ in range(4):
        rewrite(tmp_path / "faces.csv", r"(é.*),[\d.]+,[\d.]+\n", r"\1,,\n")
    assert "no face has point 4" in refusal(tmp_path, units="pixels")


@pytest.mark.parametrize("settings", [{}, QUICK], ids=["pipnet", "integral"])
def test_the_outputs_for_a_missing_point_get_no_gradient(landmark_store, settings):
    training = start(landmark_store, **settings)
    targets = training.targets[training.fold.train[:2]].clone()
    targets[0, 7] = torch.nan
    output = training.network(torch.rand(2, 3, 64, 64)).detach().requires_grad_()
    training.network.loss(output, targets).backward()
    has_gradient = output.grad.abs().sum((1, 3)) > 0
    assert output.grad.isfinite().all() and (~has_gradient).nonzero().tolist() == [[0, 7]]


def test_a_face_is_scored_on_the_points_that_it_has_even_without_an_eye_corner():
    truth = np.array([face_points() * scale + 500 for scale in (100, 40, 70)])
    lengths = np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)
    predicted = truth + np.array([3, 0])
    predicted[1, :20], truth[1, :20], truth[2, 30:40] = 0, np.nan, np.nan
    assert normalised_errors(predicted, truth, EYES) == pytest.approx(300 / lengths)
    truth[:, 37] = np.nan
    assert other_metrics(predicted, truth, IBUG_68).keys() == {"failure_rate", "auc"}
    with pytest.raises(UserError, match="normalise the error"):
        normalised_errors(predicted[2:], truth[2:], EYES)


@pytest.mark.slow
def test_a_sweep_on_faces_with_missing_points_ends_in_a_whole_report(landmark_data, tmp_path):
    data = shutil.copytree(landmark_data, tmp_path / "data")
    for number, file in enumerate(sorted(data.rglob("*.pts"))):
        lines = file.read_text().splitlines()
        for point in [range(17), [36], []][number % 3]:
            lines[3 + point] = "-1 -1"
        file.write_text("\n".join(lines))
    small = ["model.size=debug", "model.image_size=64", "train.epochs=1", "search.max_configs=2", "search.race=false"]
    folder, snapshot = sweep_here("landmarks-quick", f"data={data}", f"storage={tmp_path}", *small)
    assert all(0 < cell.score < 100 for cell in snapshot.cells) and len(snapshot.cells) == 2
    page = sweep_page(folder, snapshot, with_faces=True)
    (parts,) = (exhibit for exhibit in page.exhibits if getattr(exhibit, "name", "") == "per-part")
    assert page.missing == [] and np.isfinite([row[1:] for row in parts.rows]).all()
