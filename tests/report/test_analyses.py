"""The report's numbers, on predictions whose answers are known."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from facetasks.gaze import figures as gaze
from facetasks.gaze.calibration import calibrated_error
from facetasks.gaze.geometry import ROTATION_ONLY, SCALED, angular_error
from facetasks.gaze.published import EYEDIAP, MPIIFACEGAZE
from facetasks.landmarks import figures as landmarks
from facetasks.landmarks.metrics import normalised_errors
from facetasks.landmarks.schemes import IBUG_68, PARTS, SCHEMES
from facetasks.report.names import factor_name
from facetasks.search.race.importance import importances
from tests.drawn import face_points
from tests.report.support import evidence, predictions, tables
from tests.simulated.score_tables import finished_table

PAPERS_NETWORK = {"task": "gaze", "model.name": "res-swin-ge", "model.window_size": 3, "model.size": "full"}
PAPERS_NETWORK |= {"model.image_size": 224, "model.backbone": "resnet18"}


def gazes(truth, predicted, people, **columns):
    return predictions(truth, predicted, angular_error(predicted, truth), people, PAPERS_NETWORK, **columns)


def test_calibration_removes_each_persons_own_offset():
    truth = np.random.default_rng(0).uniform(-0.3, 0.3, (40, 2))
    model = gazes(truth, truth + np.repeat([[0.1, 0], [-0.05, 0]], 20, axis=0), np.repeat(["a", "b"], 20))
    rows = tables(gaze.calibration(evidence(model)))["calibration"]
    assert [row["samples"] for row in rows] == [0, 1, 3, 5, 9]
    assert [row["mean"] for row in rows] == pytest.approx([np.degrees(0.075), 0, 0, 0, 0], abs=1e-9)


def test_no_image_is_scored_after_it_has_calibrated():
    predicted = np.array([[0.1, 0], [0.1, 0], [-0.1, 0]])
    person = gazes(np.zeros((3, 2)), predicted, ["a"] * 3, sample=np.array(["x.jpg", "x.jpg#2", "y.jpg"]))
    assert calibrated_error(person, 1) == pytest.approx(np.degrees(0.2))
    assert calibrated_error(person, 2) is None


def test_an_error_lands_at_its_own_yaw_and_pitch():
    truth = np.random.default_rng(0).uniform(-0.3, 0.3, (60, 2))
    up_and_right = (truth[:, 0] > 0) & (truth[:, 1] < 0)
    model = predictions(truth, truth, 8.0 * up_and_right, ["a"] * 60)
    assert gaze._Grid(model).errors(model) == pytest.approx(np.array([[0, 0], [8, 0]]), abs=1)


@pytest.mark.parametrize("benchmark", [MPIIFACEGAZE, EYEDIAP], ids=lambda benchmark: benchmark.name)
def test_published_gaze_errors_need_the_same_data_labels_folds_and_network(benchmark):
    size = benchmark.counts["train"]
    model = gazes(np.zeros((size, 2)), np.full((size, 2), 0.05), np.resize(benchmark.people, size))

    def shown(model, **changes):
        known = evidence(model, **{"official": benchmark.counts, "convention": benchmark.convention} | changes)
        return tables([*gaze.published(known), *gaze.per_person(known)])

    assert shown(model)["published"][0]["published"] == {"MPIIFaceGaze": 4.76, "EYEDIAP": 4.85}[benchmark.name]
    swin, hybrid = shown(model)["per-person"][-2:]
    assert (swin["model"], hybrid["model"]) == ("swint-ge (published)", "res-swin-ge (published)")
    assert np.mean([hybrid[person] for person in benchmark.people]) == pytest.approx(hybrid["mean"], abs=0.005)
    for other in (
        {"model.image_size": 128},
        {"model.network": "mine:Net"},
        {"task": "mine:Task"},
        {"train.loss": "l2"},
    ):
        assert "published" not in shown(replace(model, settings=PAPERS_NETWORK | other))
    for mismatch in (
        shown(model, convention=SCALED if benchmark is EYEDIAP else ROTATION_ONLY),
        shown(model, convention="unknown"),
        shown(model, official={}),
        shown(model[np.arange(size - 1)]),
        shown(replace(model, fold=np.full(size, "fold1"))),
    ):
        assert "published" not in str(mismatch)


def faces(truth, predicted, score_on="test", **columns):
    error = normalised_errors(predicted, truth, IBUG_68.outer_eye_corners)
    return predictions(truth, predicted, error, ["test"] * len(truth), {"search.score_on": score_on}, **columns)


def test_an_error_is_put_down_to_its_part_and_its_subsets():
    truth = np.stack([face_points()] * 3)
    predicted = truth.copy()
    predicted[0, 48:, 0] += 0.13  # one mouth, by a tenth of the distance between the eyes' corners
    known = evidence(faces(truth, predicted, subset=np.array(["pose+blur", "blur", ""])), convention="ibug-68")
    found = tables([*landmarks.per_part(known), *landmarks.per_subset(known)])
    assert list(found["per-part"][0].values())[1:] == pytest.approx([0, 0, 0, 0, 10 / 3])
    assert [found["per-subset"][0][name] for name in ("pose (1)", "blur (2)")] == pytest.approx([200 / 68, 100 / 68])


@pytest.mark.parametrize("name", SCHEMES)
def test_the_parts_hold_every_point_once_with_its_mirror_image(name):
    scheme, parts = SCHEMES[name], PARTS[name].values()
    assert sorted(point for part in parts for point in part) == list(range(scheme.count))
    assert all({scheme.mirror[point] for point in part} == set(part) for part in parts)


def test_spigas_predictions_give_its_scores_and_stand_beside_the_published_ones(real_data):
    spiga = np.load(real_data / "300w-spiga-predictions.npz")
    data = {"convention": "ibug-68", "format": "300w", "official": {"train": 3148, "test": 689}}
    tall = np.tile([5.0, 7, 105, 137], (689, 1))
    labels = SimpleNamespace(rows_in=lambda split: range(data["official"][split]), box=tall)
    store = SimpleNamespace(labels=labels, manifest=SimpleNamespace(**data))
    known = evidence(faces(spiga["truth"], spiga["predicted"]), store, **data)
    found = tables([*landmarks.scores(known), *landmarks.published(known)])
    assert list(found["metrics"][0].values())[1:] == pytest.approx([2.99369, 4.20342, 0.2903, 70.086], abs=1e-3)
    assert [row["in the photo"] for row in found["published"]] == [pytest.approx(2.99369, abs=1e-4), None, None]
    squashed = [points / [1, 1.3] for points in (spiga["predicted"], spiga["truth"])]
    in_crop = normalised_errors(*squashed, IBUG_68.outer_eye_corners).mean()
    assert [row["in the stretched crop"] for row in found["published"]] == pytest.approx([in_crop, 3.36, 3.27])
    assert in_crop < 0.92 * 2.99369
    validation = evidence(faces(spiga["truth"], spiga["predicted"], "validation"), store, **data)
    assert not tables(landmarks.published(validation))


def test_importance_finds_the_stage_and_the_rate_that_matter():
    rng = np.random.default_rng(0)
    subsets = [list(subset) for size in range(5) for subset in combinations([1, 2, 3, 4], size)]
    params = [{"stages": stages, "lr": 10 ** rng.uniform(-4, -2), "fixed": 1} for stages in subsets * 20]
    levels = np.array([4 * 0.8 ** (2 in own["stages"]) * (own["lr"] / 1e-3) ** 0.04 for own in params])
    table = replace(finished_table(levels[:, None] * rng.lognormal(0, 0.03, (len(params), 2))), params=params)
    found = {factor_name(own.factor): own for own in importances(table)}
    expected = {"stages has 1": 0, "stages has 2": 0.25, "stages has 3": 0, "stages has 4": 0, "lr": 0.2}
    assert {name: own.size for name, own in found.items()} == pytest.approx(expected, abs=0.02)
    assert {name for name, own in found.items() if own.matters} == {"stages has 2", "lr"}
