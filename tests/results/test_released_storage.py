"""Whole storages that releases wrote, with their MLflow databases. Each was made in /srv/lab, so each has moved."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

import facetasks
from facetasks.cli.report import report
from facetasks.results.fits import FitStore
from facetasks.results.folder import SweepFolder, existing_sweep
from facetasks.results.upkeep.migration import migrate
from facetasks.results.writing import writing_to
from facetasks.runtime.tracking.database import ARTIFACT_COLUMNS
from facetasks.search.space.space import load_space
from facetasks.storage.location import Location
from tests import commands
from tests.commands import mlflow_runs, read_json, results, scores
from tests.simulated.driving import driver_of

RELEASED = Path(__file__).parent.parent / "released"
BEST_SCORES = {"0.2.0": 15.414440520698227, "0.4.0": 15.415995932840323, "0.9.0": 15.415995932840323}
MODEL_SCORE = 14.7723
RUNS = {"sweep": 1, "configuration": 2, "fold": 6, "train": 1}


def unpack(release, folder):
    """`runs`, with the space and the store that it was made from."""
    with tarfile.open(RELEASED / release / "storage.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def contents(folder, *patterns):
    return {path.read_bytes() for pattern in patterns for path in folder.rglob(pattern)}


@pytest.mark.parametrize("release", BEST_SCORES)
def test_it_opens_whole_before_and_after_another_move(release, tmp_path, monkeypatch):
    lab = unpack(release, tmp_path / "lab")
    before = scores(lab / "runs/rates")
    assert "Winner: lr=0.001" in commands.facetasks("status", "runs/rates", cwd=lab).stdout
    for place in (lab, tmp_path / "moved %20 lab?"):
        monkeypatch.chdir(lab.rename(place))
        lab = place
        assert facetasks.load_model("models:/rates/1").evaluate("gaze-store")["score"] == pytest.approx(
            MODEL_SCORE, abs=1e-2
        )
        summary = facetasks.sweep("rates.yaml").summary
        assert (summary["fits"]["trained"], summary["version"]) == (0, 1)
        assert summary["best"]["score"] == BEST_SCORES[release]
        assert scores(lab / "runs/rates") == before
        weights = (lab / "runs/rates/model/model.safetensors").read_bytes()
        assert Path(facetasks.train("runs/rates"), "model.safetensors").read_bytes() == weights
    assert "gone" not in commands.facetasks("report", "runs/rates", cwd=lab).stderr
    shutil.copy(lab / "runs/mlflow.db", tmp_path)
    client, runs = mlflow_runs(f"sqlite:///{tmp_path}/mlflow.db", "rates")
    assert {level: len(found) for level, found in runs.items()} == RUNS
    assert len(client.search_model_versions()) == 1
    assert all(client.list_artifacts(run.info.run_id) for run in runs["fold"])
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == [lab.name]


def test_a_model_does_not_carry_the_score_of_a_sweep_from_other_starting_weights(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(unpack("0.4.0", tmp_path))
    card = json.loads((file := Path("runs/rates/model/model.json")).read_text())
    file.write_text(json.dumps(card | {"scores": {}}))
    record = Path(f"runs/_fits/records/{results(Path('runs/rates').resolve())[0]['key']}.json")
    before = record.read_text()
    record.write_text(json.dumps(json.loads(before) | {"starting_weights": "0" * 16}))
    facetasks.train("runs/rates")
    assert "The sweep had other starting weights" in capsys.readouterr().out and not read_json(file.resolve())["scores"]
    record.write_text(before)
    facetasks.train("runs/rates")
    assert "The sweep had" not in capsys.readouterr().out and "sweep" in read_json(file.resolve())["scores"]


def test_a_copy_never_writes_into_its_original(tmp_path, monkeypatch):
    original = unpack("0.2.0", tmp_path / "original")
    monkeypatch.chdir(original)
    facetasks.sweep("rates.yaml")
    copy = shutil.copytree(original, tmp_path / "copy")
    before = {path: path.read_bytes() for path in original.rglob("*") if path.is_file()}
    commands.facetasks("report", copy / "runs/rates", cwd=tmp_path)
    monkeypatch.chdir(copy)
    facetasks.sweep("rates.yaml", name="again")
    assert {path: path.read_bytes() for path in original.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("damage", [None, b"not a database" * 99, "cut"], ids=["lost", "overwritten", "cut"])
def test_mlflows_database_is_filled_again_even_with_predictions_lost(damage, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("0.4.0", tmp_path))
    database = tmp_path / "runs/mlflow.db"
    content = database.read_bytes()[:99_999] if damage == "cut" else damage
    database.write_bytes(content) if content else database.unlink()
    min(tmp_path.glob("runs/_fits/predictions/*")).unlink()
    if damage == "cut":
        report(["runs/rates"])
    else:
        assert facetasks.sweep("rates.yaml").summary["fits"]["trained"] == 0
    facetasks.train("runs/rates")
    _, runs = mlflow_runs(f"sqlite:///{database}", "rates")
    assert {level: len(found) for level, found in runs.items()} == RUNS
    assert facetasks.load_model("models:/rates/1").evaluate("gaze-store")["score"] < 20
    assert [path.read_bytes() for path in tmp_path.glob("runs/mlflow.db.damaged-*")] == [content] * bool(content)


def test_mlflows_private_schema_has_paths_only_in_the_columns_that_follow_a_move(tmp_path):
    database = unpack("0.4.0", tmp_path) / "runs/mlflow.db"
    client, _ = mlflow_runs(f"sqlite:///{database}", "rates")
    run = client.create_run(client.create_experiment("today", "/today/mlartifacts")).info
    client.create_model_version("rates", f"{run.artifact_uri}/model", run.run_id)
    with closing(sqlite3.connect(database)) as connection:
        columns = connection.execute(
            "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c where t.type = 'table'"
        ).fetchall()
        query = 'select 1 from "{}" where "{}" like \'%/today/mlartifacts%\''
        assert {pair for pair in columns if connection.execute(query.format(*pair)).fetchone()} == set(ARTIFACT_COLUMNS)


def test_a_migration_that_is_cut_short_at_any_write_loses_nothing(tmp_path, monkeypatch):
    source = unpack("0.2.0", tmp_path / "source")
    shutil.rmtree(source / "runs/mlartifacts")
    files = contents(source / "runs", "*.parquet", "*.safetensors")
    for allowed in count():
        lab, writes = shutil.copytree(source, tmp_path / str(allowed)), count()
        folder = SweepFolder(Location(str(lab / "runs")), "rates")

        def failing(method, allowed=allowed, writes=writes):
            def call(location, *arguments):
                if next(writes) >= allowed and "drivers" not in location.url:
                    raise KeyboardInterrupt
                return method(location, *arguments)

            return call

        with monkeypatch.context() as patch:
            for name in ("write", "copy_to", "remove"):
                patch.setattr(Location, name, failing(getattr(Location, name)))
            try:
                with writing_to(folder):
                    break
            except KeyboardInterrupt:
                pass
        _, snapshot = existing_sweep(folder.root.url)
        assert all(folder.fits.record(cell.key) for cell in snapshot.cells) and len(snapshot.cells) == 6
        with driver_of(
            load_space(str(lab / "rates.yaml"), [f"storage={lab}/runs", f"data={lab}/gaze-store"])
        ) as driver:
            assert driver.searcher.reused == 6 and not driver.searcher.has_work()
        assert contents(lab / "runs", "*.parquet", "*.safetensors") == files
        assert not (lab / "runs/rates/records").exists()
    assert allowed > 30


def test_two_old_sweeps_that_trained_one_fit_to_different_scores_keep_their_own(tmp_path):
    runs = unpack("0.2.0", tmp_path) / "runs"
    other = shutil.copytree(runs / "rates", runs / "other")
    state = json.loads((other / "state.json").read_text())
    record = other / f"records/{state['cells'][0]['key']}.json"
    state["cells"][0]["score"] = 99.0
    record.write_text(json.dumps(json.loads(record.read_text()) | {"score": 99.0}))
    (other / "state.json").write_text(json.dumps(state | {"id": "0" * 32}))
    for name, worst in (("rates", 18.81), ("other", 99)):
        places = [f"storage={runs}", f"data={tmp_path}/gaze-store", f"name={name}"]
        with driver_of(load_space(str(tmp_path / "rates.yaml"), places)) as driver:
            assert max(cell.score for cell in driver.snapshot().cells) == pytest.approx(worst, abs=0.01)
            assert driver.searcher.reused == 6


def test_a_migration_that_is_overtaken_by_a_twins_keeps_the_files_of_both(tmp_path, monkeypatch):
    runs = unpack("0.2.0", tmp_path) / "runs"
    twin = shutil.copytree(runs / "rates", runs / "twin")
    for file in twin.glob("records/*"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"score": 99.0}))
    for file in [*twin.glob("predictions/*"), *twin.glob("weights/*/*.safetensors")]:
        file.write_bytes(file.read_bytes() + b"twin")
    files = contents(runs / "rates", "*.parquet", "*.safetensors") | contents(twin, "*.parquet", "*.safetensors")
    first, second = (SweepFolder(Location(str(runs)), name) for name in ("rates", "twin"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(FitStore, "end", lambda *_: 1 / 0)  # before its first record
        migrate(first)
    for folder in (second, first):
        migrate(folder)
        for cell in folder.snapshot().cells:
            assert folder.fits.predictions(cell.key).read().endswith(b"twin") == (folder == second)
    assert contents(runs, "*.parquet", "*.safetensors") >= files


def test_an_earlier_releases_report_goes_with_its_version_and_the_users_files_stay(tmp_path):
    runs = unpack("0.2.0", tmp_path) / "runs"
    written = sorted(path.name for path in (runs / "rates/report").iterdir())
    (runs / "rates/report/mine.png").write_bytes(b"mine")
    with driver_of(
        load_space(f"{tmp_path}/rates.yaml", [f"storage={runs}", f"data={tmp_path}/gaze-store", "train.epochs=1"])
    ):
        assert sorted(path.name for path in (runs / "rates/versions/1/report").iterdir()) == written
        assert [path.name for path in (runs / "rates/report").iterdir()] == ["mine.png"]
