"""A temporary folder whose path is short enough for Ray's sockets, and which does not outlive a killed run for long."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from facetasks.errors import UserError
from facetasks.storage.location import Location
from facetasks.storage.locks import is_locked

PREFIX, IN_USE = "facetasks-", f"in-use-on-{os.uname().nodename}"
LONGEST_PARENT = 16  # a socket's path has at most 103 bytes, and Ray's own part takes 67
LEAST_ROOM = 50 * 2**20


@contextmanager
def private_folder() -> Iterator[Path]:
    wanted = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    parent = wanted if len(os.fsencode(wanted)) <= LONGEST_PARENT else Path("/tmp")
    remedy = f"Set TMPDIR to a folder with room, whose path has at most {LONGEST_PARENT} characters."
    try:
        parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(parent)
        if shutil.disk_usage(parent).free < LEAST_ROOM:
            raise UserError(f"{parent} is full, and Ray needs it. {remedy}")
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    except OSError as error:
        raise UserError(f"Cannot write to {parent}: {error.strerror}. {remedy}") from error
    try:
        with FileLock(folder / "new"):
            (folder / "new").rename(folder / IN_USE)  # never to be seen unlocked
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Only this host's: on a shared disk, another's lock may not show."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if (
                folder.lstat().st_uid == os.getuid()
                and (folder / IN_USE).exists()
                and not is_locked(Location(str(folder / IN_USE)))
            ):
                shutil.rmtree(folder)
