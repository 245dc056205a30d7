"""What a second worker adds to the memory of the first, in bytes. Linux only."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil

from facetasks.data.store import IMAGES
from tests.simulated.workers import train


@dataclass(frozen=True)
class Pages:
    """A process's resident memory, and how much of it is the store."""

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


def second_worker(store, storage):
    """Its pages after a fit over the whole store, while a first worker that has done the same stays warm."""
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for _ in range(2)]
        for fit in [worker.submit(train, store, storage, 32) for worker in workers]:
            fit.result()
        return pages(psutil.Process(workers[1].submit(os.getpid).result()), store)
