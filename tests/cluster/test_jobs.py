"""Real jobs on a real two-node Ray, with a real bucket and MLflow server."""

import json
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from facetasks.results.folder import SweepFolder
from facetasks.storage.location import Location
from tests.cluster.stack import artifacts_of
from tests.commands import facetasks, mlflow_runs, read_json, results, scores, wait_for
from tests.results.test_released_storage import MODEL_SCORE, unpack

pytestmark = pytest.mark.cluster
RUNS = Location("s3://faces/runs")


@pytest.fixture(scope="module")
def calm(stack):
    """The scores of a sweep that nothing disturbed, submitted with no arguments."""
    assert "Training up to 2 at a time" in stack.job("submit", "workflows/lopo_sweep.py")
    return scores(RUNS / "default")


def all_runs_ended_once(stack, name, fits=6):
    _, runs = mlflow_runs(stack.mlflow_uri, name)
    found = {level: [run.info.status for run in of_level] for level, of_level in runs.items()}
    return found == {"sweep": ["FINISHED"], "configuration": ["FINISHED"] * 2, "fold": ["FINISHED"] * fits}


def alone(name):
    """Settings for a sweep with a storage of its own, where it finds no other's fits."""
    return [f"name={name}", f"storage=s3://faces/{name}"]


def folder_of(name):
    return SweepFolder(RUNS if name == "default" else Location(f"s3://faces/{name}"), name)


def records_of(name):
    fits = folder_of(name).fits
    return list(fits.records(fits.keys("records")).values())


def epochs_done(name):
    """Of each running fit, by its key."""
    snapshot = folder_of(name).snapshot()
    cells = snapshot.cells if snapshot and snapshot.phase == "running" else []
    return {cell.key: cell.epochs_done for cell in cells if cell.status == "running"}


def test_a_job_with_no_arguments_uses_both_nodes_the_bucket_and_the_server(stack, calm):
    assert len(calm) == 6 and all_runs_ended_once(stack, "default")
    for node in ("head", "node"):
        assert len(list(stack.folder.glob(f"cache-{node}/downloads/*/gaze"))) == 1
    artifacts = artifacts_of(stack, "default")
    assert not any(name.endswith(".safetensors") for name in artifacts)
    assert len(folder_of("default").fits.keys("weights")) == 6
    assert sum(name.endswith("/predictions.parquet") for name in artifacts) == 6
    assert not folder_of("default").fits.keys("checkpoints")
    assert not [name for name in RUNS.filesystem.find("faces/runs/default") if "/.ray" in name]


def test_no_credential_is_stored(stack, calm):
    texts = [
        RUNS.filesystem.cat_file(name)
        for name in RUNS.filesystem.find("faces")
        if name.endswith((".json", ".csv", ".txt"))
    ]
    _, runs = mlflow_runs(stack.mlflow_uri, "default")
    texts += [json.dumps([run.data.params, run.data.tags]).encode() for level in runs.values() for run in level]
    texts += [log.read_bytes() for log in stack.folder.glob("ray/session_latest/logs/job-driver-*.log")]
    assert len(texts) > 20
    assert not [secret for secret in stack.secrets.values() if any(secret.encode() in text for text in texts)]


def test_a_model_in_the_bucket_scores_a_store_in_the_bucket(stack, calm, tmp_path):
    record = records_of("default")[0]
    facetasks("prepare", "s3://faces/gaze", "--out", "s3://faces/store", cwd=tmp_path)
    output = facetasks(
        "evaluate", RUNS / f"_fits/weights/{record.key}", "s3://faces/store", "--json", cwd=tmp_path
    ).stdout
    assert (json.loads(output)["samples"], json.loads(output)["trained_on"]) == (144, 96)
    images = Location("s3://faces/store/images.arrow")
    pixels = bytearray(images.read())
    pixels[len(pixels) // 2] ^= 1
    images.write(bytes(pixels))
    assert "its fingerprint" in facetasks("sweep", "demo", "data=s3://faces/store", cwd=tmp_path, expect=2).stderr
    assert "(mean ± SD over 3 people)" in facetasks("status", RUNS / "default", cwd=tmp_path).stdout


def test_two_workers_on_two_nodes_match_one(stack, calm):
    portable = ["submit", "--working-dir", ".", "--", "python", "workflows/lopo_sweep.py"]
    pilot = ["search.folds=p1", "model.window_size=2", "train.epochs=8", "train.batch_size=48", "train.lr=1e-3"]
    records = {}
    for workers in (1, 2):
        stack.job(
            *portable, *pilot, *alone(f"workers{workers}"), f"resources.workers={workers}", "resources.ray_train=true"
        )
        (records[workers],) = records_of(f"workers{workers}")
    # Batch norm sees 24 samples on each worker instead of 48; nothing else differs.
    assert [epoch.loss for epoch in records[2].curve] == pytest.approx(
        [epoch.loss for epoch in records[1].curve], rel=0.05
    )
    predictions = pq.read_table(pa.py_buffer(folder_of("workers2").fits.predictions(records[2].key).read()))
    assert sorted(predictions["name"].to_pylist()) == sorted(f"p1/face/{number}.jpg" for number in range(48))


@pytest.mark.long
def test_two_compiled_workers_on_two_nodes_match_eager_ones(stack, calm):
    pilot = ["search.folds=p1", "model.name=resnet18-pure", "model.window_size=2", "train.epochs=3", "train.lr=1e-3"]
    records = []
    for compile in ("true", "false"):
        settings = [*alone(f"compile-{compile}"), f"resources.compile={compile}", "resources.workers=2"]
        stack.job("submit", "workflows/lopo_sweep.py", *pilot, *settings)
        records += records_of(f"compile-{compile}")
    assert [record.fast_path for record in records] == [["torch.compile"], []]
    assert records[0].score == pytest.approx(records[1].score, rel=0.01)


@pytest.mark.long
def test_the_other_workflows_run_and_a_killed_train_worker_costs_nothing(stack):
    small = ["landmarks", "data=s3://faces/300w", "model.size=debug", "model.image_size=64"]
    stack.job("submit", "workflows/landmark_sweep.py", *small, "train.epochs=2", "search.max_configs=2")
    assert len(results(RUNS / "landmarks")) == 2
    train = ["workflows/train.py", *small, "train.epochs=25", "resources.workers=2"]
    stack.job("submit", *train, *alone("whole"))
    stack.job("submit", "--no-wait", "--submission-id", "train", *train, *alone("killed"))
    wait_for(lambda: folder_of("killed").fits.keys("checkpoints"))
    stack.running_on("node", "RayTrainWorker")[0].kill()
    assert "succeeded" in stack.job("logs", "--follow", "train") + stack.job("status", "train")
    whole, killed = (read_json(folder_of(name).model / "model.json") for name in ("whole", "killed"))
    assert killed["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.long
def test_a_killed_worker_and_node_and_half_a_minute_without_s3_change_no_score(stack, calm):
    stack.job(
        "submit", "--no-wait", "--submission-id", "rough", "workflows/lopo_sweep.py", *alone("rough"), "search.seeds=2"
    )
    wait_for(lambda: sum(done > 1 for done in epochs_done("rough").values()) == 2)
    stack.running_on("head", "FitTrial")[0].kill()
    stack.kill("node")
    stack.start_node()
    wait_for(lambda: stack.running_on("node", "FitTrial.train"))  # a node that joins is put to work
    wait_for(lambda: any(epochs_done("rough").values()))
    stack.processes["s3"].terminate()
    stack.processes["s3"].wait(60)
    time.sleep(30)
    stack.kill("s3")
    stack.start_s3()
    assert "succeeded" in stack.job("logs", "--follow", "rough") + stack.job("status", "rough")
    assert (
        scores(folder_of("rough").root).items() > calm.items()
    )  # the second seed keeps the sweep going through all this
    assert all_runs_ended_once(stack, "rough", fits=12)


def test_a_stopped_job_and_a_killed_driver_resume_and_mlflow_catches_up(stack, calm):
    sweep, folder = ["workflows/lopo_sweep.py", *alone("resumed")], folder_of("resumed")
    stack.job("submit", "--no-wait", "--submission-id", "stopped", *sweep)
    wait_for(lambda: any(epochs_done("resumed").values()))
    stack.job("stop", "stopped")
    assert read_json(folder.root / "state.json")["phase"] == "interrupted"

    stack.job("submit", "--no-wait", "--submission-id", "killed", *sweep, "search.max_hours=1")
    wait_for(lambda: records_of("resumed") and any(epochs_done("resumed").values()))
    stack.running_on("head", "s3://faces/resumed search.max_hours=1")[-1].kill()
    finished = records_of("resumed")

    stack.kill("mlflow")
    stack.job("submit", "--no-wait", "--submission-id", "last", *sweep)
    wait_for(lambda: (snapshot := folder.snapshot()).phase == "running" and not snapshot.settings["search.max_hours"])
    assert "in use by another run" in stack.job("submit", *sweep, ok=False)
    output = stack.job("logs", "--follow", "last") + stack.job("status", "last")
    assert "succeeded" in output and "MLflow at" in output
    assert scores(folder.root) == calm
    assert all(record in records_of("resumed") for record in finished)

    stack.start_mlflow()
    assert "Trained 0 fits" in stack.job("submit", *sweep)
    assert all_runs_ended_once(stack, "resumed")


@pytest.mark.long
def test_the_papers_are_jobs_that_resume_after_a_stop(stack):
    small = ["model.size=debug", "train.batch_size=48", "report.faces=false"]
    papers = {  # each with its settings, its fits and its sweeps
        "gaze_paper": (["model.image_size=56", "train.epochs=1"], 9 * 3, 3),
        "tcam_paper": (["data=s3://faces/300w", "model.image_size=64", "search.seeds=1", "train.epochs=8"], 8, 4),
    }
    for name, (settings, fits, sweeps) in papers.items():
        script, study = [f"workflows/{name}.py", *alone(name), *small, *settings], folder_of(name).root
        stack.job("submit", "--no-wait", "--submission-id", name, *script)
        wait_for(lambda name=name: folder_of(name).fits.keys("records"))
        stack.job("stop", name)
        finished = records_of(name)
        assert read_json(study / "study.json")["phase"] == "interrupted" and len(finished) < fits
        stack.job("submit", *script)
        records = records_of(name)
        assert len(records) == fits and all(record in records for record in finished)
        assert b"could not be shown" not in (study / "report.html").read()
        _, runs = mlflow_runs(stack.mlflow_uri, name)
        (parent,) = runs["study"]
        assert [run.data.tags["mlflow.parentRunId"] for run in runs["sweep"]] == [parent.info.run_id] * sweeps
        assert {run.info.status for run in [parent, *runs["sweep"]]} == {"FINISHED"}


@pytest.mark.long
def test_two_sweeps_at_once_in_a_bucket_train_each_fit_once(stack, calm):
    for name in ("first", "second"):
        command = ["workflows/lopo_sweep.py", f"name={name}", "storage=s3://faces/both"]
        stack.job("submit", "--no-wait", "--submission-id", name, *command)
    trained = 0
    for name in ("first", "second"):
        assert "succeeded" in stack.job("logs", "--follow", name) + stack.job("status", name)
        assert scores(Location(f"s3://faces/both/{name}")) == calm
        trained += read_json(f"s3://faces/both/{name}/summary.json")["fits"]["trained"]
    assert trained == len(calm)


def test_a_storage_moves_from_a_disk_to_a_bucket_with_its_registry_and_is_listed_and_cleaned(stack, tmp_path):
    RUNS.filesystem.put(f"{unpack('0.2.0', tmp_path)}/runs/", "s3://faces/moved/", recursive=True)
    shutil.rmtree(tmp_path / "runs")
    places = {"FACETASKS_STORAGE": "s3://faces/moved"}
    assert "Trained 0 fits" in facetasks("sweep", "rates.yaml", cwd=tmp_path, env=places).stdout
    scored = facetasks("evaluate", "models:/rates/1", "gaze-store", "--json", cwd=tmp_path, env=places).stdout
    assert json.loads(scored)["score"] == pytest.approx(MODEL_SCORE, abs=1e-2)
    facetasks("clean", "--yes", cwd=tmp_path, env=places)
    (entry,) = map(json.loads, facetasks("list", "--json", cwd=tmp_path, env=places).stdout.splitlines())
    assert (entry["path"], entry["state"], len(entry["models"])) == ("s3://faces/moved/rates", "finished", 1)


def test_results_never_go_to_the_jobs_folder(stack):
    output = stack.job(
        "submit", "--working-dir", ".", "--", "python", "workflows/lopo_sweep.py", "storage=runs", ok=False
    )
    assert "which Ray deletes" in output


def test_storage_that_one_node_cannot_see_is_refused(stack):
    if not stack.can_hide:
        pytest.skip("needs the right to make a mount namespace")
    assert "cannot see it" in stack.job("submit", "workflows/lopo_sweep.py", f"storage={stack.hidden}", ok=False)
    assert not list(stack.hidden.glob("*/records"))


def test_more_than_the_cluster_has_is_refused(stack):
    assert "the cluster has 2 CPUs and 0 GPUs" in stack.job(
        "submit", "workflows/train.py", "resources.gpus=1", ok=False
    )


@pytest.mark.parametrize(
    ("override", "environment", "message"),
    [
        ("storage=s3://absent/runs", {}, "s3://absent/runs"),
        ("data=s3://faces/absent", {}, "does not exist"),
        ("storage=s3://faces/runs", {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "Cannot use s3://faces/runs"),
        ("tracking_uri={mlflow}/wrong", {}, "tracking_uri"),
    ],
)
def test_a_wrong_bucket_key_or_tracking_uri_is_reported_before_training(
    stack, tmp_path, override, environment, message
):
    done = facetasks("sweep", "demo", override.format(mlflow=stack.mlflow_uri), cwd=tmp_path, env=environment, expect=2)
    assert message in done.stderr and "wrong-secret" not in done.stderr
