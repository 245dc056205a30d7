"""What a sweep's runs hold, in a real database."""

import logging
import os
import shutil
import tarfile

import pytest

import facetasks
from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.results.folder import existing_sweep
from facetasks.runtime.tracking import ui
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.run import NOTE_TAG, metric_part
from facetasks.runtime.tracking.trying import try_writing
from facetasks.runtime.tracking.ui import describe_links
from tests.commands import ROOT, free_port, mlflow_runs
from tests.tracking.support import BASELINE, SECONDS, TWO, made_up, tracked


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A raced sweep, two of whose configurations ignore the image."""
    storage = tmp_path_factory.mktemp("tracked")
    grid = ["space.model.window_size=[1,2]", "space.train.lr=[3e-3,1]", "train.epochs=3"]
    return storage, tracked("demo", f"storage={storage}", *grid)


@pytest.fixture
def storage(first, tmp_path):
    """With a database, as a new one takes seconds."""
    return shutil.copytree(first[0], tmp_path / "runs")


def runs_of(storage, experiment="demo"):
    return mlflow_runs(f"sqlite:///{storage}/mlflow.db", experiment)


def history(client, run, metric):
    return [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, metric)]


def test_each_run_has_its_dataset_user_unit_description_and_true_duration(first):
    (storage, snapshot), fits = first, {}
    _, runs = runs_of(storage)
    for run in (run for level in runs.values() for run in level):
        (given,) = run.inputs.dataset_inputs
        assert (given.dataset.name, given.dataset.digest) == ("drawn-faces", snapshot.data["fingerprint"])
        assert run.info.user_id != "unknown" and run.data.tags["unit"] == "degrees" and run.data.tags[NOTE_TAG]
    for run in runs["fold"] + runs["screening"]:
        fits.setdefault(run.data.tags["mlflow.parentRunId"], []).append(run)
        assert "in radians" in run.data.tags[NOTE_TAG]
    for run in runs["configuration"]:
        own = fits[run.info.run_id]
        assert run.info.end_time - run.info.start_time == 1000 * SECONDS * len(own)
        assert {fit.info.run_name for fit in own} == {f"{fit.data.params['fold']}: {run.info.run_name}" for fit in own}
        for metrics in (run.data.metrics, own[0].data.metrics):
            names = "images_per_second", "peak_memory_gb", "peak_gpu_memory_gb", "gpu_busy_percent"
            assert [metrics[name] for name in names] == [300, 2, 1, 75]


def test_a_dropped_configuration_is_no_crash_and_a_collapsed_one_no_success(first):
    _, runs = runs_of(first[0])
    assert {run.info.run_name: (run.data.tags["state"], run.info.status) for run in runs["configuration"]} == {
        "window_size=2 lr=0.003": ("winner", "FINISHED"),
        "window_size=1 lr=0.003": ("dropped", "FINISHED"),
        "window_size=1 lr=1.0": ("dropped", "FAILED"),
        "window_size=2 lr=1.0": ("dropped", "FAILED"),
    }
    tags = runs["sweep"][0].data.tags
    assert (tags["winner"], tags["searched.train.lr"]) == ("window_size=2 lr=0.003", "0.003, 1.0")
    assert f"scores {BASELINE:.2f}" in tags[NOTE_TAG] and len(tags) < 25


def test_curves_stay_single_and_a_users_description_stays_when_a_sweep_is_extended(storage):
    tracked("demo", f"storage={storage}", "name=grown", *TWO)
    client, runs = runs_of(storage, "grown")
    sweep = runs["sweep"][0].info
    client.set_tag(sweep.run_id, NOTE_TAG, "Mine")
    snapshot = tracked("demo", f"storage={storage}", "name=grown", *TWO, "search.seeds=2", "search.race=false")
    _, runs = runs_of(storage, "grown")
    assert runs["sweep"][0].data.tags[NOTE_TAG] == "Mine"
    assert "2 seeds" in client.get_experiment(sweep.experiment_id).tags[NOTE_TAG]
    for run in runs["configuration"]:
        on_p1 = [c.score for c in snapshot.cells if (c.config, c.fold) == (run.data.tags["config"], "p1")]
        assert run.data.metrics["score/p1"] == pytest.approx(sum(on_p1) / 2)
        curve = history(client, run, "held_out_score/mean: 4 fits")
        assert [step for step, _ in curve] == [1, 2, 3] and curve[-1][1] == pytest.approx(run.data.metrics["score"])
        ends = [history(client, run, f"held_out_score/p1{seed}")[2:] for seed in ("", ": seed 1")]
        assert sorted(ends) == sorted([(3, score)] for score in on_p1)


def test_an_earlier_releases_runs_are_caught_up_in_place(tmp_path, caplog):
    with tarfile.open(ROOT / "tests/released/0.4.0/storage.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    sweep, uri = str(tmp_path / "runs/rates"), f"sqlite:///{tmp_path}/runs/mlflow.db"
    before = {run.info.run_id for level in runs_of(tmp_path / "runs", "rates")[1].values() for run in level}
    link, hint = describe_links(uri, sweep, "http://ui")
    assert "searchFilter" in link and "facetasks report" in hint
    facetasks.write_report(sweep, faces=False)
    assert "MLflow" not in caplog.text and all("viewStateShareKey" in line for line in describe_links(uri, sweep, "ui"))
    _, runs = runs_of(tmp_path / "runs", "rates")
    assert {run.info.run_id for level in runs.values() for run in level} == before
    assert not [key for key in runs["sweep"][0].data.tags if key.startswith("settings.")]
    for run in runs["configuration"]:
        assert run.inputs.dataset_inputs and "held_out_score/mean: 3 fits" in run.data.metrics


def test_report_adds_the_runs_that_mlflow_has_missed_and_else_makes_none(storage, monkeypatch):
    command = ["demo", f"storage={storage}", "name=missed", *TWO, "search.race=false"]
    tracked(*command)
    _, snapshot = made_up(*command, "search.seeds=2")
    facetasks.write_report(snapshot.path, faces=False)
    assert len(runs_of(storage, "missed")[1]["fold"]) == 8
    monkeypatch.setattr(ui, "sweep_runs", lambda *_: pytest.fail("That takes long in a large sweep."))
    ui.log_report(*existing_sweep(snapshot.path))


def test_any_persons_name_makes_a_metric_of_its_own(storage):
    client, runs = runs_of(storage)
    names = ["<b>x</b>", "_b_x__b_", "..", "a/../b", "", "é " * 200, "p1"]
    for name in names:
        client.log_metric(runs["sweep"][0].info.run_id, f"score/{metric_part(name)}", 1)
    assert len(set(map(metric_part, names))) == len(names) and metric_part("p1") == "p1"


def test_a_caller_gets_its_environment_and_log_level_back(storage, monkeypatch):
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "77")
    before, logger = dict(os.environ), logging.getLogger("mlflow")
    level = logger.level
    with quiet_mlflow():
        tracked("demo", f"storage={storage}", "name=other", *TWO, most_fits=0)
        assert (os.environ["MLFLOW_DISABLE_TELEMETRY"], os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]) == ("true", "77")
    assert dict(os.environ) == before and logger.level == level


def test_trying_to_write_leaves_nothing_to_be_seen(storage, tmp_path):
    def seen():
        client, runs = runs_of(storage)
        files = {path for path in tmp_path.rglob("*") if path.suffix != ".lock"}
        return files, [found.name for found in client.search_experiments()], sum(map(len, runs.values()))

    before = seen()
    for name, place in (("demo", storage), ("new", storage), ("new", tmp_path / "not/yet")):
        try_writing(RunSettings(name=name, storage=str(place)))
    assert seen() == before


def test_trying_to_write_names_the_step_and_the_remedy(storage):
    with pytest.raises(UserError, match=r"Cannot open the experiment.*Check that the server runs") as refusal:
        try_writing(RunSettings(name="demo", tracking_uri=f"http://me:hunter2@127.0.0.1:{free_port()}"))
    assert "hunter2" not in str(refusal.value)
    shutil.rmtree(storage / "mlartifacts")
    (storage / "mlartifacts").write_text("")
    with pytest.raises(UserError, match=r"Cannot store an artifact.*mlartifacts can be written"):
        try_writing(RunSettings(name="new", storage=str(storage)))
    client, runs = runs_of(storage)
    client.delete_experiment(runs["sweep"][0].info.experiment_id)
    with pytest.raises(UserError, match=r"demo is deleted. Restore it"):
        try_writing(RunSettings(name="demo", storage=str(storage)))
