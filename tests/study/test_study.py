"""The manual's study, on a real Ray, with a step that fails."""

import csv
import re
import sys

import pytest

import facetasks
from tests import commands, drawn
from tests.commands import ROOT, mlflow_runs, read_json

pytestmark = pytest.mark.slow
FAILING = """\
    broken = study.train("gaze", first.settings | {"train.lr": 1e6}, name="broken")
    study.evaluate(broken, second.settings)
    study.run()
"""
SMALL = ["model.size=debug", "model.image_size=32", "train.epochs=2", "train.batch_size=32", "report.faces=false"]


@pytest.fixture(scope="module")
def lab(gaze_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.DOTALL)
    (folder / "transfer.py").write_text(example.replace("    study.run()\n", FAILING))
    other = facetasks.prepare(drawn.write_gazehub(folder / "raw", people=2, faces=40, seed=1), folder / "other", 32)
    command = ["transfer.py", f"data={gaze_store.path},{other.path}", *SMALL]
    return folder, command, commands.facetasks(*command, cwd=folder, program=[sys.executable], expect=1)


def steps_of(folder):
    return {step["name"]: step for step in read_json(folder / "runs/transfer/study.json")["steps"]}


def test_a_failed_step_costs_only_the_steps_that_need_it(lab):
    folder, _, done = lab
    phases = {name: step["phase"] for name, step in steps_of(folder).items()}
    failed = {"broken": "failed", "broken-on-other": "skipped"}
    assert phases == dict.fromkeys(["rates", "rates-model", "rates-model-on-other", "start"], "finished") | failed
    assert "2 of the study's 6 steps did not succeed" in done.stderr
    assert "broken: failed. The training diverged" in (folder / "runs/transfer/report.html").read_text()


def test_a_step_gets_anothers_winner_and_model_on_the_same_warm_workers(lab):
    runs = lab[0] / "runs"
    winner, started = (read_json(runs / f"transfer-{name}/sweep.json") for name in ("rates", "start"))
    rate = read_json(runs / "transfer-rates/summary.json")["best"]["params"]["train.lr"]
    assert winner["rows"] and [(row["name"], row["settings"]["train.lr"]) for row in started["rows"]] == [
        ("From ImageNet", rate),
        ("From the first dataset", rate),
    ]
    assert started["rows"][1]["settings"]["model.start_from"] == str(runs / "transfer-rates/model")
    processes = [re.findall(r"process (\d+)", log.read_text())[0] for log in runs.glob("_fits/logs/*.txt")]
    assert len(processes) == 12 and len(set(processes)) <= 6


def test_its_tables_hold_what_evaluate_and_the_sweep_give(lab):
    folder, rows = lab[0], {}
    for name in ("table-1", "table-2"):
        with (folder / f"runs/transfer/report/{name}-results.csv").open() as file:
            rows |= {row["model"]: float(row["other"]) for row in csv.DictReader(file)}
    scored = facetasks.evaluate(folder / "runs/transfer-rates", folder / "other")
    assert [rows["trained on gaze"], rows["baseline from gaze"]] == pytest.approx([scored["score"], scored["baseline"]])
    best = facetasks.load_sweep(folder / "runs/transfer-start").summary["best"]
    assert rows[best["name"]] == pytest.approx(best["score"])


def test_run_again_it_trains_only_what_failed_and_mlflow_has_one_parent(lab):
    folder, command, _ = lab
    records = {file: file.read_text() for file in folder.glob("runs/_fits/records/*.json")}
    evaluations = {file: file.stat().st_mtime_ns for file in folder.glob("runs/transfer/evaluations/*")}
    commands.facetasks(*command, cwd=folder, program=[sys.executable], expect=1)
    changed = [read_json(file)["status"] for file, text in records.items() if file.read_text() != text]
    assert changed == ["diverged"] and [file.stat().st_mtime_ns for file in evaluations] == [*evaluations.values()]
    client, runs = mlflow_runs(f"sqlite:///{folder}/runs/mlflow.db", "transfer")
    (study,) = runs.pop("study")
    assert {level: len(found) for level, found in runs.items()} == {
        "sweep": 2,
        "configuration": 4,
        "fold": 10,
        "train": 2,
        "evaluation": 1,
    }
    parents = {run.info.run_id: run.data.tags["mlflow.parentRunId"] for found in runs.values() for run in found}
    assert set(parents.values()) - parents.keys() == {study.info.run_id} and study.info.status == "FAILED"
    assert "report.html" in [file.path for file in client.list_artifacts(study.info.run_id)]


def test_a_study_and_a_sweep_never_take_each_others_folder(lab, gaze_store):
    runs = lab[0] / "runs"
    with pytest.raises(facetasks.UserError, match="a study's folder"):
        facetasks.sweep("demo", name="transfer", storage=runs, data=gaze_store.path)
    study = facetasks.Study("transfer-rates", storage=runs, data=gaze_store.path)
    study.sweep("demo")
    with pytest.raises(facetasks.UserError, match="holds a sweep"):
        study.run()
    assert "study, failed" in commands.facetasks("list", cwd=lab[0]).stdout
