"""Workers that train real, tiny fits, so that their memory can be measured. Linux only."""

import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import psutil

from facetasks.data.threads import cores
from facetasks.runtime.job import Job, Resources
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space

TINY = ["model.image_size=16", "train.epochs=1", "search.keep_weights=0"]


def train(store, storage, batch_size):
    """One fit over the store, as a worker runs it."""
    from facetasks.runtime.fit import FitRun, take_resources

    space = load_space("demo", [f"data={store}", f"storage={storage}", *TINY, f"train.batch_size={batch_size}"])
    setup = Setup(space, [space.base])
    job = Job.of(setup, Resources(1, 0), local=True)
    with redirect_stdout(None):  # its line for the fit's log
        record = FitRun(job, setup.fit(space.base, *setup.columns[0]), take_resources(job)).advance()
    if record.status not in ("finished", "collapsed"):
        raise RuntimeError(f"The fit has {record.status}: {record.error}")


def reused_worker(store, storage, fits):
    """The RSS of a real sweep's only worker, after each of its fits."""
    rates = np.geomspace(1e-4, 1e-2, fits // 6 + 3).round(7).tolist()  # by 2 windows and 3 people, with some to spare
    space = [f"space.train.lr={rates}", "space.model.window_size=[1, 2]", "search.race=false", "train.batch_size=16"]
    alone = [f"resources.cpus={cores()}", "resources.gpus=0", "report.faces=false", "name=reused"]
    command = [sys.executable, "-m", "facetasks", "sweep", "demo", f"data={store}", f"storage={storage}"]
    sizes, workers, settings = [], set(), [*space, *alone, *TINY, "search.max_configs=10000"]
    with psutil.Popen([*command, *settings], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as sweep:
        while len(sizes) < fits and sweep.poll() is None:
            time.sleep(0.1)
            if done := len(list(Path(storage, "_fits/records").glob("*.json"))):
                workers = workers or {p for p in sweep.children(recursive=True) if p.name().startswith("ray::FitTrial")}
                (worker,) = workers  # and if it were replaced, reading it would fail
                sizes += [worker.memory_info().rss] * (done - len(sizes))
    if sweep.returncode:
        raise RuntimeError(f"The sweep ended with {sweep.returncode}.")
    return sizes[:fits]
