"""This machine's cache: prepared stores, and what was downloaded from a bucket."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

PARTIAL = ".partial"  # ends the name of whatever is still being written


def cache_root() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FACETASKS_CACHE") or home / "facetasks").resolve()


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """A folder of the cache, filled by the first process that asks for it."""
    path = cache_root() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic_dir(path) as partial:
                fill(partial)
    return path


@contextmanager
def atomic_dir(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` only if the block ends well."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    shutil.rmtree(partial, ignore_errors=True)  # left by a killed process
    partial.mkdir(parents=True)
    try:
        yield partial
        shutil.rmtree(path, ignore_errors=True)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
