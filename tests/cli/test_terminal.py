"""What the terminal says of a sweep, and the step that ends each command."""

import json
import shlex
import socket
from pathlib import Path

import pytest
import yaml

from facetasks.cli.app import main
from facetasks.report.names import usage_line
from facetasks.results.usage import Usage
from tests.commands import ROOT
from tests.tracking.support import TWO, USAGE, made_up, tracked

RELEASED = ROOT / "tests/released/0.1.0"


def output(capsys, *arguments):
    capsys.readouterr()
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, arguments)))
    assert not exit.value.code
    return capsys.readouterr()


def test_status_gives_each_running_fits_epoch_and_loss(command):
    made_up("demo", *TWO, most_fits=1)
    *lines, hardware, step = command("status", "runs/demo").splitlines()
    assert hardware.startswith("Hardware: a fit trains on 300 images a second") and not usage_line(Usage())
    assert lines[-1].endswith(": epoch 1 of 3, loss 0.4321, 60 s") and "lr" not in lines[-1]
    assert "lower is better" in "".join(lines) and "Hardware" not in "".join(lines)
    assert step.endswith("facetasks ui runs/demo")


def test_status_gives_the_hardwares_figures_and_marks_a_collapse(command):
    driver, snapshot = made_up(
        "demo", "search.folds=p1,p2", "space.train.lr=[3e-3,1]", "model.window_size=2", "search.race=false"
    )
    driver.folder.write(snapshot.replace(spent=snapshot.spent.replace(usage=USAGE)))
    lines = command("status", "runs/demo").splitlines()
    assert (
        "Hardware: a fit trains on 300 images a second; peak memory 2.0 GB a worker, and 1.0 GB on the GPU; "
        "GPUs 75% busy."
    ) in lines
    assert [line.split()[0] for line in lines if "complete, ignores the image" in line] == ["1.0"]
    assert lines[-1].startswith("Next: facetasks sweep runs/demo") and "report.html" in lines[-2]


@pytest.mark.parametrize(
    ("phase", "step"),
    [("interrupted", "facetasks sweep runs/demo"), ("out of budget", "facetasks sweep runs/demo search.max_hours=3")],
)
def test_an_unfinished_sweep_says_how_to_go_on(command, phase, step):
    driver, snapshot = made_up("demo", *TWO, "search.max_hours=1.5", most_fits=1)
    driver.folder.write(snapshot.as_interrupted().replace(phase=phase))
    assert command("status", "runs/demo").endswith(f": {step}\n")


def test_every_suggested_step_is_the_last_line_and_never_among_data(capsys, gaze_data):
    made_up("demo", *TWO, "search.race=false")
    model, crop = RELEASED / "gaze-model", next(gaze_data.rglob("*.jpg"))
    words = [
        ["prepare", gaze_data, "--out", "my store", "--size", 32],
        ["evaluate", model, "my store"],
        ["predict", model, crop, "--out", "gaze.csv"],
        *(["list"], ["clean"], ["show"], ["status", "runs/demo"], ["replay", "runs/demo/results.csv"]),
    ]
    for arguments in words:
        printed = output(capsys, *arguments).out
        assert printed.splitlines()[-1].startswith("Next: ") and printed.count("Next: ") == 1, arguments
        if arguments[0] == "prepare":
            assert shlex.split(printed.splitlines()[-1])[-3:] == ["plan", "gaze-quick", "data=my store"]
    data = [
        (["evaluate", model, "my store", "--json"], json.loads),
        (["list", "--json"], json.loads),
        (["replay", "runs/demo/results.csv", "--json"], json.loads),
        (["show", "runs/demo"], yaml.safe_load),
        (["predict", model, crop], Path("gaze.csv").read_text().__eq__),
    ]
    for arguments, read in data:
        printed = output(capsys, *arguments)
        assert read(printed.out) and "Next" not in printed.out, arguments
        assert printed.err.splitlines()[-1].startswith("Next: "), arguments


def test_ui_refuses_a_port_in_use_before_it_prints_a_link(capsys):
    tracked("demo", *TWO, most_fits=0)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["ui", "runs/demo", "--port", str(taken.getsockname()[1])])
    printed = capsys.readouterr()
    assert "in use. Choose another with --port" in printed.err and "http" not in printed.out
