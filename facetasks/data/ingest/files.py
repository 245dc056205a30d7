"""Finding files in folders that have been zipped, copied between systems and browsed."""

import mmap
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from facetasks.data.dataset import SPLIT_WORDS, Findings, Split, natural_order

LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini", re.IGNORECASE)  # what file managers leave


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


def split_in_name(file: Path) -> tuple[Split | None, str]:
    """The last split that a file's name mentions, and the words after it: `x_test_blur` is test and blur."""
    words = re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", file.stem).lower())
    for index in reversed(range(len(words))):
        if split := SPLIT_WORDS.get(words[index].removesuffix("set")):
            return split, "_".join(words[index + 1 :])
    return None, ""


def note_unread_splits(root: Path, files: list[Path], found: Findings) -> None:
    """A `test.csv` that was not recognised beside a `train.csv` that was must not go unseen."""
    for file in [] if root.is_file() else files_at(files[0].parent, ".*" + re.escape(files[0].suffix)):
        if file not in files and split_in_name(file)[0]:
            if file.stat().st_size:
                found.notes.append(f"{file.name} was not read: it has no labels of this kind.")
            else:
                found.problems.append(f"{file}: has no samples")


def portable(written: str) -> str:
    """A path from a label file, with forward slashes and one spelling of its accents."""
    return unicodedata.normalize("NFC", written.strip().replace("\\", "/").removeprefix("./"))


class Finder:
    """Finds the files that labels name, in whichever letter case and Unicode form the disk has them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, str]] = {}

    @classmethod
    def among(cls, folders: Iterable[Path], names: list[str]) -> "Finder":
        """For the first folder that holds the most of `names`."""
        probes = names[:: len(names) // 20 + 1]
        return max(map(cls, folders), key=lambda finder: sum(_is_file(finder.find(name)) for name in probes))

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
