"""Time a command as its user would: a new process, from its start to its exit."""

import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from facetasks.data.threads import cores, cpu_name


def timed(module, *arguments, environment=None):
    """The seconds that `python -m module` takes, and what it prints."""
    command, start = [sys.executable, "-m", module, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return time.perf_counter() - start, done.stdout


def hardware():
    cpu = f"{cpu_name()} {'with' if 'bf16' in Path('/proc/cpuinfo').read_text() else 'without'} bf16"
    return f"{cores()} cores of {cpu}, torch {version('torch')}"
