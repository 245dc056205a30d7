"""Keep a folder that several people can write to writable for them all, whatever each one's umask."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def make_folder(folder: Path) -> None:
    """With its parents."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        share(folder)


def share(path: Path) -> None:
    """Those who can read it, and could replace it anyway, may write to it."""
    with suppress(OSError):  # it is another user's, or the disk has no modes
        above, own = path.parent.stat(), path.stat()
        could_replace = stat.S_IWOTH | (
            stat.S_IWGRP if above.st_gid == own.st_gid or above.st_mode & stat.S_IWOTH else 0
        )
        granted = above.st_mode & could_replace & (own.st_mode >> 1)  # a read bit lies above its write bit
        if granted & ~own.st_mode and not above.st_mode & stat.S_ISVTX and own.st_uid == os.getuid():
            path.chmod(stat.S_IMODE(own.st_mode) | granted)
