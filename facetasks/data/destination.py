"""Put a new store where the user asked for it, so that neither their files nor an earlier store can be lost.

The folder itself is never renamed or removed: it may be a mount point. The new files are written in a hidden
folder inside it, and change places with the old ones once they are whole.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from facetasks.data.ingest.files import LITTER, mentions
from facetasks.data.store import COLUMNS, FILES, LABELS, MANIFEST, SKIPPED
from facetasks.errors import UserError
from facetasks.storage.cache import PARTIAL, cache_root, wrap_cache_errors
from facetasks.versioning import digest

STAGE = f".facetasks-prepare{PARTIAL}"
NEW, OLD, CLEARED = "new", "old", "cleared"  # in the stage; the last says that all the old files have moved out


@contextmanager
def replacing_store(out: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files become the store in `out` if the block ends well."""
    with ExitStack() as stack:
        with wrap_cache_errors():
            (cache_root() / "locks").mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(cache_root() / "locks" / digest(str(out))))
        _clear_stage(out)  # of a killed process
        _require_only_a_store(out)
        existed, new = out.exists(), out / STAGE / NEW
        try:
            new.mkdir(parents=True)
            yield new
            _require_only_a_store(out)  # it may have taken hours
            _swap(out)
        finally:
            _clear_stage(out)
            if not existed:
                with suppress(OSError):
                    out.rmdir()  # if it is still empty


def _require_only_a_store(out: Path) -> None:
    names = {path.name for path in out.iterdir()} if out.exists() else set()
    names = {name for name in names - {STAGE, "lost+found"} if not LITTER.fullmatch(name)}
    if foreign := names - _files_of_store(out):
        raise UserError(f"{out} holds {min(foreign)}, which is no part of a store. Choose a new folder.")


def _files_of_store(out: Path) -> set[str]:
    """Told by their content, as a user's own table may be called labels.parquet. A damaged store counts."""
    files = {name for name in FILES if (out / name).is_file()}
    if MANIFEST in files and all(mentions(out / MANIFEST, key) for key in (b'"format_version"', b'"crop_rule"')):
        return files if mentions(out / MANIFEST, SKIPPED.encode()) else files - {SKIPPED}
    with suppress(OSError, ValueError, pa.ArrowException):
        if pq.read_schema(out / LABELS).names == list(COLUMNS):
            return files
    return set()


def _swap(out: Path) -> None:
    """The manifest leaves first and comes last, so `out` never passes for a store while its files are mixed."""
    stage = out / STAGE
    if (out / MANIFEST).exists():
        for file in (stage / NEW).iterdir():  # onto the disk, before the only other copy goes
            with file.open("rb") as written:
                os.fsync(written.fileno())
    (stage / OLD).mkdir()
    _move(out, stage / OLD, reversed(FILES))
    (stage / CLEARED).touch()
    _move(stage / NEW, out, FILES)


def _clear_stage(out: Path) -> None:
    """If a swap was cut short, the old files go back first."""
    stage = out / STAGE
    if not stage.exists():
        return
    if (stage / NEW / MANIFEST).exists():
        if (stage / CLEARED).exists():
            _move(out, stage / NEW, FILES)
            (stage / CLEARED).unlink()
        _move(stage / OLD, out, FILES)
    shutil.rmtree(stage)


def _move(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / name)
