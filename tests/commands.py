"""Run facetasks as users do, and read what it leaves."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from facetasks.storage.location import Location

ROOT = Path(__file__).parent.parent
FACETASKS = [sys.executable, "-m", "facetasks"]
TINY = ["model.image_size=32", "train.epochs=2", "train.batch_size=16", "report.faces=false"]


def facetasks(*arguments, cwd, expect=0, env=None, program=FACETASKS):
    command = [*program, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=400)
    assert done.returncode == expect, done.stdout + done.stderr
    assert not any(noise in done.stdout + done.stderr for noise in ("Traceback", "nanobind")), done.stdout + done.stderr
    return done


@contextmanager
def running(command, log, **options):
    """A process of ours, ended with all its children when the block is left."""
    with Path(log).open("ab") as output:
        process = psutil.Popen([str(word) for word in command], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        kill_tree(process)


def kill_tree(process):
    family = []
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    psutil.wait_procs(family, timeout=1)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for(condition, seconds=180):
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.1)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def results(sweep):
    return list(csv.DictReader(Location(str(sweep / "results.csv")).read().decode().splitlines()))


def scores(sweep):
    return {(row["config"], row["fold"], row["seed"]): row["score"] for row in results(sweep)}


def read_json(path):
    return json.loads(Location(str(path)).read())


def mlflow_runs(uri, experiment):
    """The client, and the experiment's runs by level."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    levels = {}
    for run in client.search_runs([client.get_experiment_by_name(experiment).experiment_id]):
        levels.setdefault(run.data.tags.get("level"), []).append(run)
    return client, levels
