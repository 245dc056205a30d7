"""Tell a file that `predict` wrote from a table of labels, which can have the very same columns."""

import hashlib
from pathlib import Path

from facetasks.storage.cache import is_remembered, remember

STARTS = (b"image,left,top,right,bottom,", b'[{"image": ')  # as CSV, and as JSON


def note_predictions(url: str, content: bytes) -> None:
    remember("predictions", url, hashlib.sha256(content).hexdigest())


def is_predictions(url: str, content: bytes) -> bool:
    """Once it is edited, renamed or copied, it is the user's own."""
    return is_remembered("predictions", url, hashlib.sha256(content).hexdigest())


def holds_predictions(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(max(map(len, STARTS)))
        return start.startswith(STARTS) and is_predictions(str(file.resolve()), start + stream.read())
