from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from facetasks.cli.report import report
from facetasks.errors import UserError
from facetasks.report.html.across.comparison import Pairing, Side, can_be_paired, comparison_page
from tests.fits import sweep_here
from tests.report.support import AWKWARD, SMALL, predictions, tables


@pytest.fixture(scope="module")
def pilot(awkward_store, tmp_path_factory):
    """Another model, on two of the three people."""
    settings = ["model.name=resnet18-pure", "train.lr=1e-3", "model.window_size=2", "search.folds=<b>x</b>,=1+1"]
    storage = tmp_path_factory.mktemp("pilot")
    return sweep_here("demo", f"data={awkward_store}", f"storage={storage}", "name=pilot", *SMALL, *settings)


def test_winners_are_paired_on_the_people_that_both_held_out(gaze_sweep, pilot):
    page = comparison_page(Side(*gaze_sweep), Side(*pilot))
    found = tables(page.exhibits)
    assert page.missing == [] and any("Only those that both scored" in caution for caution in page.cautions)
    assert [row["person"] for row in found["paired"]] == AWKWARD[:2]
    for side, (_, snapshot) in (("A", gaze_sweep), ("B", pilot)):
        winner = snapshot.rows[snapshot.table().ranking()[0]].id
        scores = {cell.fold: cell.score for cell in snapshot.cells if cell.config == winner}
        assert [row[side] for row in found["paired"]] == pytest.approx([scores[name] for name in AWKWARD[:2]])
    assert {"setting": "model.name", "A": "res-swin-ge", "B": "resnet18-pure"} in found["settings"]


def test_the_command_prints_the_answer_and_writes_the_page(gaze_copy, pilot, capsys):
    report([gaze_copy[0].root.url, pilot[0].root.url])
    assert "B minus A: " in capsys.readouterr().out
    assert ">&lt;b&gt;x&lt;/b&gt;</td>" in Path(gaze_copy[0].root.url, "versus-pilot.html").read_text()


def test_a_comparison_replaces_only_an_earlier_one(gaze_copy, pilot, tmp_path):
    sweeps, page = (gaze_copy[0].root.url, pilot[0].root.url), tmp_path / "page.html"
    for _ in range(2):
        report(sweeps, out=str(page))
    page.write_text("<p>mine</p>")
    with pytest.raises(UserError, match="is not an earlier comparison"):
        report(sweeps, out=str(page))
    assert page.read_text() == "<p>mine</p>"


def test_the_interval_is_students_over_people_whatever_their_samples():
    people = np.repeat(["p10", "p2", "p3", "p4"], [1, 2, 3, 4])
    errors = np.random.default_rng(0).uniform(3, 6, (2, 10))
    pairing = Pairing.of(*(predictions(np.zeros((10, 2)), None, own, people) for own in errors))
    first, second = ([own[people == person].mean() for person in ("p2", "p3", "p4", "p10")] for own in errors)
    assert pairing.differences == pytest.approx(np.subtract(second, first))
    assert pairing.interval == pytest.approx(tuple(stats.ttest_rel(second, first).confidence_interval()))


@pytest.mark.parametrize("key", ["convention", "fingerprint", "task"])
def test_sweeps_of_different_data_are_not_paired(gaze_sweep, key):
    side, (folder, snapshot) = Side(*gaze_sweep), gaze_sweep
    other = Side(folder, snapshot.replace(data=snapshot.data | {key: "other"}))
    assert can_be_paired(side, side) and not can_be_paired(side, other)


def test_a_sweep_needs_a_winner_and_a_sample_in_common(gaze_sweep, pilot):
    folder, snapshot = gaze_sweep
    with pytest.raises(UserError, match="no configuration that finished"):
        comparison_page(Side(*pilot), Side(folder, snapshot.model_copy(update={"cells": []})))
    third = {"columns": [(AWKWARD[2], 0)], "cells": [cell for cell in snapshot.cells if cell.fold == AWKWARD[2]]}
    with pytest.raises(UserError, match="no sample in common"):
        comparison_page(Side(*pilot), Side(folder, snapshot.model_copy(update=third)))
