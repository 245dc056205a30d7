"""Python's cycle collector, set for a process that is facetasks' own.

torch, Ray and MLflow make a million objects that live for ever. Left alone, the collector goes over them again and
again, which is half the time of importing them and of exiting.
"""

import atexit
import gc
from functools import cache
from importlib import import_module

OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Python's own is 700


def collect_rarely() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@cache
def import_for_good(module: str) -> None:
    """Leave it and all it imports out of later collections, so that a worker can afford one after each fit."""
    collect_rarely()
    import_module(module)
    gc.freeze()
