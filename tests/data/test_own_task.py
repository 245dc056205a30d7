"""A task brings its own formats and read options, and the core needs to know none of them."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import facetasks
from facetasks import catalog
from facetasks.config import flatten
from facetasks.gaze.task import GazeTask
from facetasks.search.space.space import load_space
from tests import commands
from tests.data.support import backdrop, save, write
from tests.gaze.formats import writers

AGES = "tests.data.ages:AgeTask"
SPACE = """
task: ages:AgeTask
data: faces
read: {written_in: months}
train: {epochs: 8, batch_size: 8, lr: 0.01, precision: fp32}
space: {model.width: [4, 8]}
"""
# As it was written when every task had all the bundled options.
EarlierTask = type("EarlierTask", (), {k: v for k, v in vars(GazeTask).items() if k[0] != "_" and k != "read_settings"})


@pytest.fixture
def project(tmp_path):
    """Older faces are brighter."""
    years = np.random.default_rng(0).integers(10, 80, 48)
    for row, age in enumerate(years):
        save(tmp_path / f"faces/{row}.png", (backdrop(row, 16, 16) // 4 + 2 * age).astype(np.uint8))
    write(tmp_path / "faces/ages.txt", [f"{row}.png|p{row % 2}|{12 * age}" for row, age in enumerate(years)])
    shutil.copy(Path(__file__).with_name("ages.py"), tmp_path)
    (tmp_path / "ages.yaml").write_text(SPACE)
    return tmp_path, years


@pytest.mark.slow
def test_a_third_task_goes_from_its_own_files_to_predictions(project):
    folder, years = project

    def run(command, **options):
        return commands.facetasks(*command.split(), cwd=folder, **options)

    summary = run("prepare faces --out store --task ages:AgeTask --read written_in=months").stdout
    assert f"age in years: {years.min():.1f} to {years.max():.1f}" in summary
    run("sweep ages.yaml")
    best = commands.read_json(folder / "runs/ages/summary.json")["best"]
    assert best["score"] < best["baseline"] / 2
    (folder / "runs/ages/report.html").unlink()
    run("report runs/ages")
    page = (folder / "runs/ages/report.html").read_text()
    assert "age error" in page and "The best faces" in page and "could not be" not in page
    run("train runs/ages")
    rows = json.loads(run("predict runs/ages/model faces --json --draw drawn").stdout)
    error = np.abs([row["age"] for row in rows] - years).mean()
    assert error < best["baseline"] / 2
    for data in ("store", "faces --read written_in=months"):
        assert json.loads(run(f"evaluate runs/ages/model {data} --json").stdout)["score"] == pytest.approx(
            error, abs=0.01
        )


def test_a_tasks_own_option_reaches_its_reader_from_prepare_and_from_a_space(project, monkeypatch):
    folder, years = project
    monkeypatch.chdir(folder)
    store = facetasks.prepare("faces", "store", task=AGES, written_in="months")
    assert store.labels.label[:, 0].tolist() == years.tolist()
    space = load_space("ages.yaml", {"task": AGES})
    run = pickle.loads(pickle.dumps(space.run))
    stored = flatten(run)
    assert [key for key in stored if key.startswith("read.")] == ["read.format", "read.skip_bad", "read.written_in"]
    assert stored.keys() == catalog.run_keys(space.task).keys()
    assert catalog.read_settings(space.task, stored | {"read.scheme": "another task's"}) == run.read
    assert catalog.open_data(run.data, space.task, 16, run.read).manifest.fingerprint == store.manifest.fingerprint
    with pytest.raises(facetasks.UserError, match="--read written_in=VALUE"):
        catalog.open_data("store", space.task, 16, run.read)
    with pytest.raises(facetasks.UserError, match="is gaze data, and the task is age"):
        facetasks.prepare(writers.csv_in_degrees(folder / "gaze"), "other", task=AGES)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("read.scheme=ibug-68", "gaze takes no --scheme"),
        ("read.units=pixels", "read.units=pixels: input should be 'radians' or 'degrees'"),
        ("read.unit=degrees", "Did you mean read.units"),
        ("space.read.undistort=[true,false]", "cannot be searched"),
    ],
)
def test_an_option_that_the_task_lacks_is_refused(setting, message):
    with pytest.raises(facetasks.UserError, match=message):
        load_space("gaze", [setting])


def test_another_tasks_option_may_be_given_at_its_default():
    space = load_space("landmarks", ["read.undistort=false", "read.convention=none", "read.units=Pixels"])
    assert space.run.read.given() == {"units": "pixels"}


def test_a_task_with_no_read_settings_keeps_all_the_bundled_options(tmp_path):
    space = load_space("gaze", {"task": f"{__name__}:EarlierTask", "read.convention": "Rotation-Only"})
    read = pickle.loads(pickle.dumps(space.run)).read
    assert (read.convention, read.scheme) == ("rotation-only", None)
    store = catalog.open_data(str(writers.csv_in_degrees(tmp_path)), space.task, 16, read)
    assert store.manifest.convention == "rotation-only"
