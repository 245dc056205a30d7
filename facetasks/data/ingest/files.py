"""Finding files in folders that have been zipped, copied between systems and browsed."""

import mmap
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from facetasks.data.dataset import natural_order
from facetasks.errors import UserError

LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini", re.IGNORECASE)  # what file managers leave
MAX_FOLDERS_TO_TRY = 200


def is_stray(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX")) or bool(LITTER.fullmatch(name))


def folded(name: str) -> str:
    """The same for names that Windows or macOS takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if not is_stray(name)]  # noqa: PTH208 (Paths are slow to make)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return []


def entries(folder: Path, pattern: str = ".*") -> list[Path]:
    """The entries whose whole name matches, in any letter case and in natural order, less stray files."""
    wanted = re.compile(pattern, re.IGNORECASE | re.DOTALL)
    return [folder / name for name in sorted(filter(wanted.fullmatch, _names(folder)), key=natural_order)]


def files_at(place: Path, pattern: str) -> list[Path]:
    """A folder's matching files, or `place` itself if it is one."""
    if place.is_file():
        return [place] if re.fullmatch(pattern, place.name, re.IGNORECASE) else []
    return [path for path in entries(place, pattern) if path.is_file()]


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as found:
        names = [entry.name for entry in found if entry.is_dir() and not is_stray(entry.name)]
    return [folder / name for name in sorted(names, key=natural_order) if os.access(folder / name, os.R_OK | os.X_OK)]


def child(folder: Path, name: str) -> Path:
    """The entry of that name, in whichever letter case it has."""
    return next(iter(entries(folder, re.escape(name))), folder / name)


def mentions(file: Path, word: bytes) -> bool:
    if not file.stat().st_size:
        return False
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(word) >= 0


def portable(written: str) -> str:
    """A path from a label file, with forward slashes and one spelling of its accents."""
    return unicodedata.normalize("NFC", written.strip().replace("\\", "/").removeprefix("./"))


class Finder:
    """Finds the files that labels name, in whichever letter case and Unicode form the disk has them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, str]] = {}

    @classmethod
    def near(cls, labels: Path, folders: Iterable[Path], names: list[str]) -> "Finder":
        """For the first of `folders` that holds the most of `names`, or else for the one folder in them that does."""
        probes, finders = names[:: len(names) // 20 + 1], list(map(cls, folders))

        def held(finder: "Finder") -> int:
            return sum(_is_file(finder.find(name)) for name in probes)

        if held(best := max(finders, key=held)):
            return best
        below = subfolders(labels.parent) + subfolders(child(labels.parent.parent, "images"))
        below += [inner for folder in below[:MAX_FOLDERS_TO_TRY] for inner in subfolders(folder)]
        holders = [folder for folder in dict.fromkeys(below[:MAX_FOLDERS_TO_TRY]) if held(cls(folder))]
        # `train/0.jpg` and `test/0.jpg` are told apart by the label file's name.
        named = [folder for folder in holders if folded(folder.name) in re.split(r"[\W_]", folded(labels.stem))]
        if len(holders := named or holders) > 1:
            raise UserError(f"{labels}: its images may be in {holders[0]} or in {holders[1]}. Give more of each path.")
        return cls(holders[0]) if holders else best

    def find(self, name: str) -> Path:
        """The file, or where it should have been."""
        if _is_file(path := self.folder / name):
            return path
        parts = name.split("/")
        # A path from another machine's drive: the longest ending that is here.
        starts = range(1, len(parts)) if re.match("[A-Za-z]:/|//", name) else [0]
        return next(filter(_is_file, (self._walk(parts[start:]) for start in starts)), path)

    def _walk(self, parts: list[str]) -> Path:
        path = self.folder if parts[0] else Path("/")
        for part in parts:
            if path not in self._listings:
                self._listings[path] = {folded(name): name for name in _names(path)} if _is_folder(path) else {}
            exact = path / part
            path = exact if _is_folder(exact) else path / self._listings[path].get(folded(part), part)
        return path


_is_file, _is_folder = os.path.isfile, os.path.isdir  # unlike Path's, these take a name that is too long for a no
