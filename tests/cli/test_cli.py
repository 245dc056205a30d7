import subprocess
import sys

import pytest

from facetasks.cli.app import main
from tests import drawn
from tests.commands import TINY, free_port


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main([str(argument) for argument in arguments])
    assert exit.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep dmeo", "Did you mean demo"),
        ("sweep demo train.epoch=3", "Did you mean train.epochs"),
        ("sweep demo train.epochs", "key=value"),
        ("sweep demo space.train.lr={low:1,high:0}", "train.lr"),
        ("sweep gaze", "data=PATH"),
        ("sweep gaze data=absent", "does not exist"),
        ("sweep gaze data=.", "gazehub"),
        ("sweep landmarks data=drawn-faces", "is gaze data"),
        ("sweep demo resources.workers=4096 resources.gpus=1", "GPUs"),
        ("train demo resources.cpus=4096", "CPUs"),
        ("sweep demo search.sealed=p7", "no fold p7"),
        ("sweep demo storage=gs://bucket", "only paths and s3"),
        ("sweep demo storage=/dev/null/runs", "Cannot use"),
        ("sweep demo tracking_uri=mlruns", "tracking_uri"),
        ("sweep demo tracking_uri=databricks", "cannot use Databricks"),
        ("status runs/demo", "no sweep"),
        ("report runs/demo", "no sweep"),
        ("report runs/demo --out a.html", "two sweeps"),
        ("sweep demo search.score_on=test", "search.race=false"),
        ("sweep demo search.score_on=test search.race=false", "test split"),
        ("sweep demo model.size=full model.image_size=32 model.pretrained=false model.backbone=resnet19", "timm"),
        ("ui", "no MLflow database"),
        ("evaluate absent drawn-faces", "not a model"),
        ("replay absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cause_before_any_training(capsys, tmp_path, arguments, message):
    assert message in refusal(capsys, *arguments.split())
    assert not list(tmp_path.glob("runs/*/records"))


def test_one_person_cannot_be_left_out(capsys, tmp_path):
    assert "at least two people" in refusal(
        capsys, "sweep", "demo", f"data={drawn.write_gazehub(tmp_path / 'one', 1, 4)}"
    )


def test_a_database_password_is_never_shown(capsys):
    message = refusal(capsys, "sweep", "demo", f"tracking_uri=postgresql://me:hunter2@127.0.0.1:{free_port()}/runs")
    assert "tracking_uri" in message and "hunter2" not in message


def test_plan_counts_the_fits_and_writes_nothing(capsys, tmp_path, gaze_store):
    with pytest.raises(SystemExit, match="0"):
        main(["plan", "demo", f"data={gaze_store.path}", *TINY, "search.seeds=2", "space.model.window_size=[1,2,3]"])
    output = capsys.readouterr().out
    assert "6 configurations x 6 (folds x seeds) = 36 fits" in output and "Without the race: 36 fits" in output
    assert output.splitlines()[-1].startswith(f"Next: facetasks sweep demo data={gaze_store.path} ")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("arguments", ["--help", "sweep demo train.epoch=1", "replay table.csv", "status runs/demo"])
def test_quick_commands_load_no_heavy_library(tmp_path, arguments):
    (tmp_path / "table.csv").write_text("config,fold,score\na,1,1\nb,1,2\n")
    command = [sys.executable, "-X", "importtime", "-m", "facetasks", *arguments.split()]
    loaded = {
        line.rpartition("| ")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "typer" in loaded and not loaded & {"torch", "ray", "mlflow", "optuna", "cv2", "matplotlib"}
