"""This machine's cache: prepared stores, what was downloaded from a bucket, and facts that are slow to find again."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from facetasks.versioning import digest

PARTIAL = ".partial"  # ends the name of whatever is still being written
log = logging.getLogger(__name__)
_unwritten: set[Path] = set()  # what this process remembers and the cache could not take


def cache_root() -> Path:
    if chosen := os.environ.get("FACETASKS_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "facetasks").resolve()


def remember(kind: str, *fact: object) -> None:
    """Note a fact, given as JSON values. If the cache cannot be written, only this process knows it."""
    note = _note(kind, fact)
    try:
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
    except OSError:
        _unwritten.add(note)


def is_remembered(kind: str, *fact: object) -> bool:
    note = _note(kind, fact)
    return note in _unwritten or os.path.exists(note)  # noqa: PTH110 (Path's raises for a folder that is closed)


def _note(kind: str, fact: object) -> Path:
    try:
        root = cache_root()
    except RuntimeError:  # there is no home folder
        root = Path(os.devnull)
    return root / "remembered" / kind / digest(fact, length=32)


def files_state(files: Iterable[Path]) -> str:
    """Changes when one of the files is written, replaced or lost, and not when their folder is renamed."""
    states = []
    for file in files:
        with suppress(FileNotFoundError):
            stat = file.stat()
            states.append((file.name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return digest(sorted(states))


def cached(name: str, fill: Callable[[Path], object], is_intact: Callable[[Path], bool] | None = None) -> Path:
    """A folder of the cache, filled by the first process that asks for it, and again when it is damaged.

    With no `is_intact`, any change to its files counts as damage.
    """
    path = cache_root() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.exists():
            if is_intact(path) if is_intact else is_remembered("filled", _folder_state(path)):
                return path
            log.warning("%s is damaged or has changed, so it is made again.", path)
        with atomic_dir(path) as partial:
            fill(partial)
        if not is_intact:
            remember("filled", _folder_state(path))
    return path


def _folder_state(path: Path) -> str:
    """Hidden files are left out: a file manager adds them to any folder that it shows."""
    return files_state(Path(folder, name) for folder, _, names in os.walk(path) for name in names if name[0] != ".")


@contextmanager
def atomic_dir(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` only if the block ends well.

    All that `path` held is then deleted, so it must be a folder that only facetasks writes to.
    """
    partial, old = (path.with_name(f".{path.name}{stage}{PARTIAL}") for stage in ("", ".old"))
    for left in (partial, old):  # by a killed process
        shutil.rmtree(left, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        with suppress(FileNotFoundError):
            path.rename(old)
        partial.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        for left in (partial, old):
            shutil.rmtree(left, ignore_errors=True)
