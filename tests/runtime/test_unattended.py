"""Whole commands on one machine, with fits that hang, a disk that fills, and an unusual environment."""

import json
import os
import subprocess
import sys

import pytest

from tests.commands import ROOT, facetasks, read_json, results, scores
from tests.runtime.small_network import SPACE

pytestmark = pytest.mark.slow


@pytest.fixture
def small(gaze_store, tmp_path):
    (tmp_path / "small.yaml").write_text(SPACE)
    return [tmp_path / "small.yaml", f"data={gaze_store.path}", f"storage={tmp_path}/runs"]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.long)])
def test_a_hung_fit_is_stopped_with_its_stack_and_goes_on_from_its_checkpoint(workers, small, tmp_path):
    hangs = {"SMALL_HANGS_UNLESS": str(tmp_path / "hung"), "SMALL_STEP_SECONDS": "0.2"}
    settings = ["search.folds=p1", "resources.stall_seconds=8", f"resources.workers={workers}"]
    done = facetasks("sweep", *small, *settings, cwd=ROOT, env=hangs)
    assert "The watchdog stopped" in done.stderr and "made no progress" in done.stderr
    (record,), log = (
        map(read_json, tmp_path.glob("runs/_fits/records/*")),
        min(tmp_path.glob("runs/_fits/logs/*"), key=lambda file: len(file.name)).read_text(),
    )
    assert "in hang_here" in log and log.count("epoch 1 of 4") == 1 and len(record["curve"]) == 4
    usage = read_json(tmp_path / "runs/small/state.json")["spent"]["usage"]
    assert usage["seconds"]["lost"] > 8 and usage["images"] >= 4 * 96 and usage["memory"] > 10**8


def test_the_budget_ends_a_sweep_whose_fit_hangs_before_the_watchdog_would(small, tmp_path):
    hangs = {"SMALL_HANGS_UNLESS": str(tmp_path / "hung"), "SMALL_STEP_SECONDS": "3600"}
    settings = ["search.folds=p1", "search.max_hours=0.004", "resources.stall_seconds=20"]
    done = facetasks("sweep", *small, *settings, cwd=ROOT, env=hangs)
    assert "the budget ran out" in done.stdout and "watchdog" not in done.stderr
    assert not list(tmp_path.glob("runs/_fits/records/*"))


def test_a_disk_that_stays_full_ends_the_sweep_with_one_message_and_it_resumes(small, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    program = "import facetasks.storage.outages as o, facetasks.cli.app as a; o.FULL_DISK_SECONDS = 3; a.main()"
    script = """
        mkdir "$RUNS" && mount -t tmpfs -o size=20m none "$RUNS"
        (until ls "$RUNS"/_fits/records/*.json; do sleep 0.05; done; cat /dev/zero >"$RUNS/filler") >/dev/null 2>&1 &
        "$@"; echo "status $?"
        rm "$RUNS/filler"; "$@" && cp "$RUNS/small/results.csv" "$RUNS/.."
    """
    command = ["unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", program]
    environment = {"RUNS": f"{tmp_path}/runs", "SMALL_STEP_SECONDS": "0.05"}
    done = facetasks("sweep", *small, "search.seeds=2", cwd=ROOT, env=environment, program=command)
    assert "status 2" in done.stdout and done.stderr.count("facetasks: The storage's disk is full. Make room") == 1
    assert "died" not in done.stdout and len(results(tmp_path)) == 6 and all(scores(tmp_path).values())


@pytest.mark.long
def test_on_one_core_with_a_long_tmpdir_and_no_home_two_sweeps_leave_no_file_and_no_variable(small, tmp_path):
    program = """if True:
        import json, os, sys
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import cv2, facetasks  # OpenCV sets a variable of its own
        before, (space, *settings) = dict(os.environ), sys.argv[1:]
        settings = dict(setting.split("=") for setting in settings)
        slots = []
        for epochs in (1, 2):
            sweep = facetasks.sweep(space, settings | {"train.epochs": epochs})
            slots.append(json.load(open(f"{sweep}/state.json"))["spent"]["slots"])
        print(json.dumps([slots, sorted(name for name, _ in set(os.environ.items()) ^ set(before.items()))]))
    """
    (long := tmp_path / ("scratch" * 10)).mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in ("HOME", "FACETASKS_CACHE")}
    environment |= {"TMPDIR": str(long), "HOME": "/dev/null/absent"}
    command = [sys.executable, "-c", program, *map(str, small)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    slots, changed = json.loads(done.stdout.splitlines()[-1])
    assert slots == [1, 1] and not [
        name for name in changed if name.startswith(("RAY", "TUNE", "NCCL", "GLOO", "HOME", "PYTHON"))
    ]
    assert not list(long.glob("ray*")) and list(long.glob("facetasks-home-*/.cache/facetasks"))
