"""Tell a file that `predict` wrote from a table of labels, which can have the very same columns."""

from pathlib import Path

from facetasks.storage.cache import is_remembered, remember
from facetasks.versioning import file_digest

STARTS = (b"image,left,top,right,bottom,", b"image,frame,left,top,right,bottom,", b'[{"image": ', b"[]\n")


def note_predictions(url: str, sha256: str) -> None:
    remember("predictions", url, sha256)


def is_predictions(url: str, sha256: str) -> bool:
    """Once it is edited, renamed or copied, it is the user's own."""
    return is_remembered("predictions", url, sha256)


def holds_predictions(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(max(map(len, STARTS)))
    return start.startswith(STARTS) and is_predictions(str(file.resolve()), file_digest(file))
