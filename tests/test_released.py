"""What a release wrote must open, whole, in every later one. Never write these files again: add a new release's."""

import shutil
from pathlib import Path

import pytest

import facetasks
from facetasks.data.store import verify_store
from facetasks.runtime.driver import Driver
from facetasks.runtime.fit import FitRun, claim_share
from facetasks.runtime.job import Job, Share
from facetasks.search.folder import SweepFolder
from facetasks.search.setup import Setup
from facetasks.search.space import load_space

FIRST = Path(__file__).parent / "released/0.1.0"  # made from drawn faces


@pytest.mark.parametrize(("task", "score"), [("gaze", 14.6763), ("landmark", 63.7276)])
def test_a_released_model_scores_a_released_store_as_it_did(task, score):
    verify_store(FIRST / f"{task}-store")
    model = facetasks.load_model(FIRST / f"{task}-model")
    assert model.evaluate(FIRST / f"{task}-store")["score"] == pytest.approx(score, abs=1e-2)


def test_a_released_sweep_opens_and_resumes_from_its_records_and_checkpoint(tmp_path):
    shutil.copytree(FIRST / "sweep", tmp_path / "sweep")
    assert facetasks.load_results(tmp_path / "sweep")["score"].count() == 5
    space = load_space(str(FIRST / "space.yaml"), [f"data={FIRST}/gaze-store", f"storage={tmp_path}"])
    driver = Driver(Setup(space, space.extremes()), SweepFolder.of(space.run))
    assert driver.searcher.reused == 5
    job = Job.of(driver.setup, Share(1, 0), local=True)
    run = FitRun(job, driver.next_fit(), claim_share(job))
    assert run.training.epochs_done == 1
    assert run.advance().score == pytest.approx(15.0476, rel=0.05)


def test_settings_added_since_leave_the_released_ids_as_they_were():
    released = {
        "gaze": "c7ff419ca2",
        "landmarks": "cd2bb7f0c2",
        "paper-tcam": "ca54bd9f2c",
        "paper-gaze-windows": "cf7d8a70fa",
    }
    assert {name: load_space(name).base.id for name in released} == released
