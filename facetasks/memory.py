"""Python's collector and C's allocator, set for the processes that are facetasks' own. Neither changes a result."""

import atexit
import gc
import os
from functools import cache
from importlib import import_module

OBJECTS_BETWEEN_COLLECTIONS = 50_000
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
    "MALLOC_TOP_PAD_": str(2**27),  # keeps the heaps of other threads too, and Ray Train trains in one
}


def collect_rarely() -> None:
    """torch, Ray and MLflow make a million lasting objects. Going over them is half the time to import and to exit."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@cache
def import_for_good(module: str) -> None:
    """Leave it and all it imports out of later collections, so that a worker can afford one for each fit."""
    collect_rarely()
    import_module(module)
    gc.freeze()


def allocator_settings() -> dict[str, str]:
    """For a worker's environment. Else glibc returns each large tensor to the kernel, which clears it every step."""
    return {name: value for name, value in KEEP_FREED_MEMORY.items() if name not in os.environ}
