"""The memory of workers that train real, tiny fits, in bytes. Linux only."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil

from facetasks.data.store import IMAGES
from facetasks.runtime.job import Job, Share
from facetasks.search.setup import Setup
from facetasks.search.space import load_space

TINY = ["model.image_size=16", "train.epochs=1", "search.keep_weights=0"]


@dataclass(frozen=True)
class Pages:
    own: int  # in no other process
    store: int  # of the mapped store
    own_of_store: int
    share_of_store: int  # PSS


def pages(process, store):
    mapped = [part for part in process.memory_maps() if part.path == str(Path(store) / IMAGES)]
    return Pages(
        own=process.memory_full_info().uss,
        store=sum(part.rss for part in mapped),
        own_of_store=sum(part.private_clean + part.private_dirty for part in mapped),
        share_of_store=sum(part.pss for part in mapped),
    )


def train(store, storage, fits, batch_size):
    """Fits of changing networks, rates and folds, as a warm worker runs them. Returns the RSS after each."""
    from facetasks.runtime.fit import FitRun, claim_share

    space = load_space("demo", [f"data={store}", f"storage={storage}", *TINY, f"train.batch_size={batch_size}"])
    setup, sizes = Setup(space, space.extremes()), []
    job = Job.of(setup, Share(1, 0), local=True)
    for number in range(fits):
        configuration = space.configuration({"model.window_size": 1 + number % 2, "train.lr": 1e-3 + number * 1e-6})
        fit = setup.fit(configuration, *setup.columns[number % len(setup.columns)])
        run = FitRun(job, fit, claim_share(job))
        if (record := run.advance()).status not in ("finished", "collapsed"):
            raise RuntimeError(f"The fit has {record.status}: {record.error}")
        run.close()
        sizes.append(psutil.Process().memory_info().rss)
    return sizes


def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def second_worker(store, storage):
    """Its pages after a fit over the whole store, while a first worker that has done the same stays warm."""
    with ExitStack() as stack:
        workers = [stack.enter_context(_worker()) for _ in range(2)]
        for fit in [worker.submit(train, store, storage, 1, 32) for worker in workers]:
            fit.result()
        return pages(psutil.Process(workers[1].submit(os.getpid).result()), store)


def reused_worker(store, storage, fits):
    with _worker() as worker:
        return worker.submit(train, store, storage, fits, 16).result()
