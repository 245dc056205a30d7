"""This machine's cache: prepared stores, what was downloaded from a bucket, and facts that are slow to find again."""

import errno
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from facetasks.errors import UserError
from facetasks.storage.outages import is_full
from facetasks.versioning import digest

PARTIAL = ".partial"  # ends the name of whatever is still being written
log = logging.getLogger(__name__)
_unwritten: set[Path] = set()  # what this process remembers and the cache could not take


def cache_root() -> Path:
    if chosen := os.environ.get("FACETASKS_CACHE"):
        return Path(chosen).resolve()
    if caches := os.environ.get("XDG_CACHE_HOME"):
        return Path(caches, "facetasks").resolve()
    return (home() / ".cache/facetasks").resolve()


def home() -> Path:
    """The user's. A container's user may have none, and then gets a private one among the temporary files."""
    with suppress(RuntimeError):
        if (folder := Path.home()) != Path("/") and folder.is_dir():
            return folder
    folder = Path(tempfile.gettempdir(), f"facetasks-home-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise UserError(f"There is no home folder, and {folder} is another user's. Set HOME.")
    return folder


@contextmanager
def wrap_cache_errors() -> Iterator[None]:
    """Turn a cache that is full, or closed to this user, into a `UserError`."""
    try:
        yield
    except OSError as error:
        is_closed = error.errno in (errno.EROFS, errno.EACCES, errno.ENOTDIR, errno.EEXIST)
        path = Path(error.filename or "")
        if is_full(error) or (is_closed and (path.is_relative_to(cache_root()) or path in cache_root().parents)):
            raise UserError(
                f"Cannot write to the cache, {cache_root()}: {os.strerror(error.errno or 0)}. "
                "Set FACETASKS_CACHE to a folder with room that you can write to."
            ) from error
        raise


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
    return cache_root() / "remembered" / kind / digest(fact, length=32)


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

    def is_whole() -> bool:
        return path.exists() and (is_intact(path) if is_intact else is_remembered("filled", _folder_state(path)))

    with wrap_cache_errors():
        if not os.access(path.parent, os.W_OK) and is_whole():  # nobody can be writing it for us
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if is_whole():
                return path
            if path.exists():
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
