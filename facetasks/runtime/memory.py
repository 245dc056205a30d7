"""Tune the garbage collector and malloc in facetasks' own processes. Neither changes a result."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from functools import cache
from importlib import import_module

OBJECTS_BETWEEN_COLLECTIONS = 50_000
KEEP_FREED_MEMORY = {  # glibc's variable: its number for mallopt(3), and our value
    "MALLOC_TRIM_THRESHOLD_": (-1, -1),  # never
    "MALLOC_TOP_PAD_": (-2, 2**27),  # keeps the heaps of other threads too, and Ray Train trains in one
    "MALLOC_MMAP_MAX_": (-4, 0),
}


def collect_rarely() -> None:
    """torch, Ray and MLflow create a million long-lived objects. Scanning them doubles the time to import and exit."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_exit_without_collecting)


def _exit_without_collecting() -> None:
    gc.freeze()
    if "triton" in sys.modules:  # its bindings would list all that was not collected as leaks
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def keep_freed_memory() -> None:
    """For a process that runs a network. Else each large tensor goes back to the kernel, which clears it every step."""
    if platform.libc_ver()[0] == "glibc":
        for variable, setting in KEEP_FREED_MEMORY.items():
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(*setting)


@cache
def become_worker() -> None:
    """Import what fits need and freeze all that exists by then, so that a garbage collection after each is cheap."""
    collect_rarely()
    for module in ("facetasks.runtime.fit", "timm"):  # timm brings the parts of torch that an optimiser imports late
        import_module(module)
    gc.freeze()
    keep_freed_memory()
