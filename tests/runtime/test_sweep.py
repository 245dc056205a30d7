"""Whole sweeps, on a real Ray and a real MLflow database."""

import ipaddress
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import urllib.request

import cv2
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from facetasks.runtime.fit import FitRun, take_resources
from facetasks.runtime.job import Job, Resources
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space
from tests.commands import (
    FACETASKS,
    ROOT,
    TINY,
    alive,
    facetasks,
    free_port,
    kill_tree,
    listens,
    mlflow_runs,
    read_json,
    results,
    running,
    scores,
    wait_for,
)
from tests.fits import sweep_here

GRID = [
    *TINY,
    "space.model.window_size=[1,2]",
    "space.train.lr=[3e-3,1000]",
    "search.race=false",
    "search.keep_weights=1",
]


def database(folder):
    return f"sqlite:///{folder}/runs/mlflow.db"


@pytest.fixture(scope="module")
def swept(gaze_data, tmp_path_factory):
    """Two configurations that train and two that diverge, on three people, from a raw dataset."""
    folder = tmp_path_factory.mktemp("swept")
    (folder / "home").mkdir()
    traced = (
        ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect", "-o", "calls"]
        if shutil.which("strace")
        else []
    )
    program = [*traced, sys.executable, ROOT / "workflows/lopo_sweep.py"]
    done = facetasks(
        "demo", f"data={gaze_data}", *GRID, cwd=folder, env={"HOME": str(folder / "home")}, program=program
    )
    return folder, done.stdout


def test_results_and_summary(swept):
    folder, output = swept
    rows, summary = results(folder / "runs/demo"), read_json(folder / "runs/demo/summary.json")
    assert list(rows[0])[:9] == [
        "config",
        "fold",
        "seed",
        "status",
        "score",
        "baseline",
        "seconds",
        "model.window_size",
        "train.lr",
    ]
    assert [(row["config"], row["fold"]) for row in rows] == sorted((row["config"], row["fold"]) for row in rows)
    assert [row["status"] == "diverged" for row in rows] == [row["train.lr"] == "1000.0" for row in rows]
    scored = [row for row in rows if row["score"]]
    means = {
        row["config"]: np.mean([float(r["score"]) for r in scored if r["config"] == row["config"]]) for row in scored
    }
    assert summary["best"]["config"] == min(means, key=means.get)
    assert summary["best"]["score"] == pytest.approx(min(means.values()))
    assert [summary["fits"][key] for key in ("finished", "failed", "reused")] == [6, 6, 0]
    assert "\x1b" not in output and output.count("(baseline ") == 6 and "best so far" in output


def test_a_local_run_stays_on_loopback_and_out_of_home(swept):
    folder, _ = swept
    assert not [path for path in (folder / "home").iterdir() if "ray" in path.name]
    if not (folder / "calls").exists():
        pytest.skip("needs strace")
    found = re.findall(r'inet_addr\("([^"]+)"|inet_pton\(AF_INET6, "([^"]+)"', (folder / "calls").read_text())
    addresses = {ipaddress.ip_address((v4 or v6).removeprefix("::ffff:")) for v4, v6 in found}
    assert addresses and all(address.is_loopback for address in addresses), addresses


def test_mlflow_holds_sweep_configuration_and_fold_runs(swept):
    folder, _ = swept
    client, runs = mlflow_runs(database(folder), "demo")
    best = read_json(folder / "runs/demo/summary.json")["best"]
    assert {level: len(found) for level, found in runs.items()} == {"sweep": 1, "configuration": 4, "fold": 12}
    assert {run.data.tags["mlflow.parentRunId"] for run in runs["configuration"]} == {runs["sweep"][0].info.run_id}
    assert (
        sorted((run.info.status, "score" in run.data.metrics) for run in runs["configuration"])
        == [("FAILED", False)] * 2 + [("FINISHED", True)] * 2
    )
    (winner,) = (run for run in runs["configuration"] if run.data.tags["state"] == "winner")
    assert winner.data.metrics["score"] == pytest.approx(best["score"])
    assert winner.data.params["model.window_size"] == str(best["params"]["model.window_size"])
    for run in runs["fold"]:
        leads = run.data.tags["mlflow.parentRunId"] == winner.info.run_id
        files = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
        assert ("weights" in run.data.tags) == leads == (run.data.params["config"] == best["config"])
        assert "model" not in files
        assert {"data_fingerprint", "label_convention", "code_version"} <= set(run.data.tags)
        if leads:
            assert (folder / "runs" / run.data.tags["weights"] / "model.safetensors").exists()
            curve = client.get_metric_history(run.info.run_id, "held_out_score")
            assert [point.step for point in curve] == [1, 2] and curve[-1].value == run.data.metrics["score"]
            predictions = pq.read_table(client.download_artifacts(run.info.run_id, "predictions.parquet")).to_pydict()
            assert set(predictions["group"]) == {run.data.params["fold"]}
            assert np.mean(predictions["error"]) == pytest.approx(run.data.metrics["score"])
    assert len(list((folder / "runs/_fits/weights").iterdir())) == 3
    assert not list((folder / "runs/_fits/checkpoints").iterdir())


def test_a_warm_worker_gives_the_result_of_a_fresh_one(swept, gaze_data, tmp_path):
    folder, _ = swept
    records = [read_json(path) for path in (folder / "runs/_fits/records").iterdir()]
    last = max((record for record in records if record["score"]), key=lambda record: record["started"])
    space = load_space("demo", [f"data={gaze_data}", f"storage={tmp_path}", *GRID])
    setup = Setup(space, space.extremes())
    setup.precision = last["precision"]
    job = Job.of(setup, Resources(1, 0), local=True)
    run = FitRun(job, setup.fit(space.configuration(last["params"]), last["fold"], 0), take_resources(job))
    while run.advance().status == "running":
        pass
    assert (run.record.key, run.record.score) == (last["key"], last["score"])


def test_run_again_it_trains_nothing_and_duplicates_nothing(swept, gaze_data):
    folder, _ = swept
    before = (folder / "runs/demo/results.csv").read_bytes()
    output = facetasks("sweep", "demo", f"data={gaze_data}", *GRID, cwd=folder).stdout
    assert "Trained 0 fits and reused 12" in output
    assert (folder / "runs/demo/results.csv").read_bytes() == before
    assert sum(map(len, mlflow_runs(database(folder), "demo")[1].values())) == 17


def test_status_replay_and_ui_open_the_same_sweep(swept):
    folder, output = swept
    winner = read_json(folder / "runs/demo/summary.json")["best"]["config"]
    assert facetasks("status", "runs/demo", cwd=folder).stdout.split("\n", 1)[1].split("Trained")[0] in output
    assert f'"winner": "{winner}"' in facetasks("replay", "runs/demo/results.csv", "--json", cwd=folder).stdout
    port = free_port()
    with running([*FACETASKS, "ui", folder / "runs/demo", "--port", port], folder / "ui.log") as server:
        wait_for(lambda: listens(port))
        page = urllib.request.urlopen(
            f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name?experiment_name=demo"
        )
        assert b"mlartifacts" in page.read()
        listening = [
            c.laddr.ip for p in [server, *server.children(True)] for c in p.net_connections() if c.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}


def test_train_takes_a_sweeps_winner_and_trains_on_everyone(swept, gaze_data, tmp_path):
    folder, _ = swept
    facetasks("train", folder / "runs/demo", f"storage={tmp_path}/runs", cwd=tmp_path)
    card = read_json(tmp_path / "runs/demo/model/model.json")
    assert card["settings"] == read_json(folder / "runs/demo/summary.json")["best"]["settings"]
    assert card["training_samples"] == 144
    assert card["scores"]["sweep"]["score"] == read_json(folder / "runs/demo/summary.json")["best"]["score"]
    assert (tmp_path / f"runs/_fits/logs/{card['fit']['key']}.txt").read_text().count("epoch 2 of 2") == 1
    assert "trained on 144 of these 144" in facetasks("evaluate", "models:/demo/1", gaze_data, cwd=tmp_path).stdout


@pytest.mark.slow
@pytest.mark.long
def test_train_says_what_it_trains_keeps_each_model_and_leaves_the_sweep_alone(swept, gaze_data, tmp_path):
    sweep = shutil.copytree(swept[0] / "runs", tmp_path / "runs") / "demo"
    before = {name: (sweep / name).read_bytes() for name in ("results.csv", "sweep.json")}
    winner = read_json(sweep / "summary.json")["best"]["config"]
    other = next(row["config"] for row in results(sweep) if row["status"] != "diverged" and row["config"] != winner)
    said = facetasks("train", "runs/demo", "--config", other, cwd=tmp_path).stdout
    assert "Training a configuration of" in said and other in said
    weights = (sweep / "model/model.safetensors").read_bytes()
    said = facetasks("train", "demo", f"data={gaze_data}", *TINY, "train.epochs=1", cwd=tmp_path).stdout
    assert "the space's base values, and not a sweep's winner" in said and "models:/demo/2" in said
    assert (sweep / "models/1/model.safetensors").read_bytes() == weights
    assert (sweep / "model/model.safetensors").read_bytes() != weights
    assert {name: (sweep / name).read_bytes() for name in before} == before
    assert "Trained 0 fits and reused 12" in facetasks("sweep", "demo", f"data={gaze_data}", *GRID, cwd=tmp_path).stdout


LONG = [*TINY, "train.epochs=30", "train.lr=3e-3", "model.window_size=2"]


@pytest.mark.slow
def test_after_a_killed_worker_ctrl_c_and_a_killed_driver_the_scores_are_undisturbed(gaze_store, tmp_path):
    command = [
        "sweep",
        "demo",
        f"data={gaze_store.path}",
        *LONG,
        f"resources.cpus={len(psutil.Process().cpu_affinity()) / 2}",
    ]
    facetasks(*command, "storage=calm", cwd=tmp_path)
    sweep, fits = tmp_path / "runs/demo", tmp_path / "runs/_fits"

    def newer_checkpoint():
        times = [path.stat().st_mtime for path in fits.glob("checkpoints/[!.]*")]
        wait_for(lambda: any(path.stat().st_mtime > max(times, default=0) for path in fits.glob("checkpoints/[!.]*")))

    # A shell that starts a job in the background makes it ignore Ctrl-C.
    hears_ctrl_c = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with running([*FACETASKS, *command], tmp_path / "log", cwd=tmp_path, **hears_ctrl_c) as driver:
        wait_for(lambda: len(list(fits.glob("checkpoints/[!.]*"))) == 2)
        family = driver.children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(60) == 130
        wait_for(lambda: not any(map(alive, family)), 20)
    assert "Traceback" not in (tmp_path / "log").read_text()
    interrupted_at = time.time()
    assert "State: interrupted" in facetasks("status", sweep, cwd=tmp_path).stdout

    with running([*FACETASKS, *command], tmp_path / "log", cwd=tmp_path) as driver:
        newer_checkpoint()
        next(child for child in driver.children(recursive=True) if "FitTrial" in child.cmdline()[0]).kill()
        assert "in use by another run" in facetasks(*command, cwd=tmp_path, expect=2).stderr
        wait_for(lambda: list(fits.glob("records/*.json")))
        kill_tree(driver)
    done = {path: path.read_bytes() for path in fits.glob("records/*.json")}
    assert min(read_json(path)["started"] for path in done) < interrupted_at  # it went on from its checkpoint
    for checkpoint in list(fits.glob("checkpoints/[!.]*"))[:1]:
        checkpoint.write_bytes(checkpoint.read_bytes()[:1000])

    facetasks(*command, cwd=tmp_path)
    assert scores(sweep) == scores(tmp_path / "calm/demo") and len(scores(sweep)) == 3
    assert all(path.read_bytes() == content for path, content in done.items())
    _, runs = mlflow_runs(database(tmp_path), "demo")
    assert {level: [run.info.status for run in found] for level, found in runs.items()} == {
        "sweep": ["FINISHED"],
        "configuration": ["FINISHED"],
        "fold": ["FINISHED"] * 3,
    }


BROKEN = """
import warnings
from facetasks.gaze.models import GazeOutput
from torch import nn

class Net(GazeOutput):
    def __init__(self, recipe, data):
        super().__init__()
        self.backbone, self.head = nn.Identity(), nn.Linear(1, 2)

    def features(self, images):
        print("printed by the network")
        warnings.warn("look out")
        return 1 / 0
"""


@pytest.mark.slow
def test_an_error_in_every_fit_stops_the_sweep_and_shows_once_with_its_log_and_command(gaze_store, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    command = ["sweep", "demo", f"data={gaze_store.path}", *TINY, "search.race=false", "model.network=broken:Net"]
    done = facetasks(*command, cwd=tmp_path, expect=1)
    assert done.stdout.count("ZeroDivisionError") == 1
    assert done.stderr.count("A worker warns: look out") == 1
    log = (tmp_path / re.search(r"the worker's log: (.+)", done.stdout)[1]).read_text()
    assert all(words in log for words in ("Traceback", "return 1 / 0", "printed by the network", "look out"))
    repeat = shlex.split(re.search(r"To repeat it: facetasks (.+)", done.stdout)[1])
    again = subprocess.run([*FACETASKS, *repeat], cwd=tmp_path, capture_output=True, text=True)
    assert "return 1 / 0" in again.stderr and "ZeroDivisionError" in again.stderr
    assert [row["status"] for row in results(tmp_path / "runs/demo")] in (["failed"] * n for n in range(3, 10))
    assert read_json(tmp_path / "runs/demo/summary.json")["best"] is None


@pytest.mark.slow
def test_the_landmark_workflow_searches_tcam_placement_on_training_faces(landmark_data, tmp_path):
    small = ["model.size=debug", "model.image_size=64", "train.epochs=4", "search.max_configs=6"]
    small.append("search.train_winner=true")
    environment = {"FACETASKS_DATA": str(landmark_data), "FACETASKS_STORAGE": str(tmp_path / "elsewhere")}
    facetasks(*small, cwd=tmp_path, env=environment, program=[sys.executable, ROOT / "workflows/landmark_sweep.py"])
    sweep = tmp_path / "elsewhere/landmarks"
    rows = results(sweep)
    assert len(rows) == 6 and {row["fold"] for row in rows} == {"validation"}
    (control,) = (row for row in rows if row["control"] == "true")
    assert control["model.tcam.stages"] == "[]" and control["status"] != "stopped"
    card = read_json(sweep / "model/model.json")
    assert (card["training_samples"], card["scores"]["test"]["samples"]) == (48, 8)
    again = facetasks(
        *small, cwd=tmp_path, env=environment, program=[sys.executable, ROOT / "workflows/landmark_sweep.py"]
    )
    assert all(words in again.stdout for words in ("Trained 0 fits", "already trained", "models:/landmarks/1"))
    client, runs = mlflow_runs(f"sqlite:///{tmp_path}/elsewhere/mlflow.db", "landmarks")
    (version,) = client.search_model_versions()
    assert version.tags["sweep_run_id"] == runs["sweep"][0].info.run_id
    assert client.get_run(version.run_id).data.metrics["test_score"] == card["scores"]["test"]["score"]
    scored = {
        name
        for file in (sweep.parent / "_fits/predictions").iterdir()
        for name in pq.read_table(file)["name"].to_pylist()
    }
    assert 0 < len(scored) < 20 and all("trainset" in name for name in scored)


@pytest.mark.slow
def test_eyediaps_labels_give_the_known_baselines(real_data, tmp_path):
    shutil.copytree(real_data / "eyediap-labels", tmp_path / "Label", copy_function=shutil.copyfile)
    (tmp_path / "Label").chmod(0o755)
    face = tmp_path / "face.png"
    cv2.imwrite(str(face), np.zeros((16, 16, 3), np.uint8))
    for file in (tmp_path / "Label").iterdir():
        (tmp_path / "Image" / file.stem / "face").mkdir(parents=True)
        for line in file.read_text().splitlines()[1:]:
            os.link(face, tmp_path / "Image" / line.split()[0])
    facetasks("prepare", ".", "--out", "store", "--size", 16, cwd=tmp_path)
    tiny = ["model.image_size=16", "model.window_size=2", "train.lr=1e-3", "train.epochs=1", "train.batch_size=512"]
    sweep_here("demo", f"data={tmp_path}/store", f"storage={tmp_path}/runs", *tiny)
    rows = results(tmp_path / "runs/demo")
    assert [row["fold"] for row in rows] == [f"p{number}" for number in (*range(1, 12), 14, 15, 16)]
    known = [10.360, 9.640, 9.852, 10.693, 10.630, 10.467, 10.746, 10.496, 9.261, 10.785, 9.549, 8.432, 9.682, 10.005]
    assert [float(row["baseline"]) for row in rows] == pytest.approx(known, abs=6e-4)
    assert {row["status"] for row in rows} == {"collapsed"}  # every image is black
    assert read_json(tmp_path / "runs/demo/summary.json")["data"]["convention"] == "rotation-only"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")
def test_a_configuration_that_runs_out_of_memory_fails_alone_with_advice(gaze_store, tmp_path):
    sizes = [
        "space.model.image_size=[1024,32]",
        "train.batch_size=96",
        "train.epochs=1",
        "train.lr=1e-3",
        "model.window_size=2",
    ]
    limited = ["prlimit", f"--data={3500 * 2**20}", *FACETASKS]
    output = facetasks(
        "sweep", "demo", f"data={gaze_store.path}", *sizes, "search.race=false", cwd=tmp_path, program=limited
    ).stdout
    assert "3 fits failed: Out of memory. Lower train.batch_size" in output
    assert [row["status"] == "failed" for row in results(tmp_path / "runs/demo")].count(True) == 3
    assert read_json(tmp_path / "runs/demo/summary.json")["best"]["params"] == {"model.image_size": 32}


@pytest.mark.slow
@pytest.mark.long
def test_hours_stop_a_fit_of_two_workers_and_more_hours_finish_it(gaze_store, tmp_path):
    command = ["sweep", "demo", f"data={gaze_store.path}", *LONG, "search.folds=p1", "resources.workers=2"]
    command.append("resources.stall_seconds=600")  # so that its first epoch ends, however slowly its workers start
    assert "no winner yet" in facetasks(*command, "search.max_hours=0.0001", cwd=tmp_path).stdout
    assert not list(tmp_path.glob("runs/_fits/records/*")) and list(tmp_path.glob("runs/_fits/checkpoints/*"))
    assert "; baseline " in facetasks(*command, "search.max_hours=1", cwd=tmp_path).stdout


@pytest.mark.slow
@pytest.mark.long
def test_halving_stops_ray_trains_workers_too(landmark_store, tmp_path):
    small = ["model.size=debug", "model.image_size=64", "train.epochs=40", "model.tcam.stages=[]", "controls=[]"]
    rates = ["train.backbone_lr=none", "space.train.lr=[1e-2, 5e-3, 1e-7]", "resources.ray_train=true"]
    facetasks("sweep", "landmarks", f"data={landmark_store.path}", *small, *rates, cwd=tmp_path)
    records = [read_json(path) for path in tmp_path.glob("runs/_fits/records/*")]
    stopped = [row["config"] for row in results(tmp_path / "runs/landmarks") if row["status"] == "stopped"]
    assert stopped == [record["config"] for record in records if record["status"] == "stopped"] != []
    assert not list(tmp_path.glob("runs/_fits/checkpoints/*"))
