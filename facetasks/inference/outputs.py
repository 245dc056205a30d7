"""The files that `predict` and `export` write. Each may replace only an empty file, or an earlier one of its kind."""

import hashlib
import struct
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import TextIO

from facetasks.data.ingest.tables.predictions import STARTS, is_predictions, note_predictions
from facetasks.errors import UserError
from facetasks.storage.cache import cache_root
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.versioning import file_digest

ONNX_NOTES = {"task", "labels", "crop"}  # in every export's metadata
ONNX_START = b"\x08"  # its first field, the version
PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_MARK = b"tEXtSoftware\0facetasks predict"
PICTURE_MARK = struct.pack(">I", len(_MARK) - 4) + _MARK + struct.pack(">I", zlib.crc32(_MARK))


class PredictionFile:
    """Where `predict --out` writes. It is checked at once, so that a mistake costs no predictions."""

    def __init__(self, out: str, boxes: Path | None) -> None:
        self.target = Location.parse(out)
        if not out.lower().endswith((".csv", ".json")):
            raise UserError(f"--out {out} should end in .csv or .json.")
        if boxes and self.target == Location.parse(boxes):
            raise UserError(f"--out would overwrite the boxes in {boxes}.")
        _require_replaceable(self.target, "what `predict` wrote there", STARTS)

    def write(self, fill: Callable[[TextIO], None]) -> None:
        """A table of labels can have the very same columns, so the cache must know the file, or it must not change."""

        def is_ours(stream: BufferedReader) -> bool:
            earlier = hashlib.file_digest(stream, "sha256").hexdigest()
            return earlier == written or is_predictions(self.target.url, earlier)

        with tempfile.TemporaryDirectory(prefix="facetasks-") as scratch:
            with (rows := Path(scratch, "rows")).open("w", encoding="utf-8", errors="replace", newline="") as stream:
                fill(stream)
            written = file_digest(rows)
            try:
                _require_replaceable(self.target, "what `predict` wrote there from this machine", STARTS, is_ours)
                with wrap_io_errors(self.target):
                    self.target.write_from(rows)
            except UserError as error:  # the rows may have taken hours
                spare = Location.parse(cache_root() / "predictions" / f"{written[:8]}-{self.target.name}")
                with suppress(OSError):
                    spare.write_from(rows)
                    error = UserError(f"{error} The rows are in {spare}")
                raise error from None
        note_predictions(self.target.url, written)


def write_onnx(target: Location, make: Callable[[], bytes]) -> None:
    _require_replaceable(target, "an ONNX export of facetasks", (ONNX_START,), _is_export)
    _write(target, make())


def _is_export(stream: BufferedReader) -> bool:
    import onnx

    try:
        return {note.key for note in onnx.load_model_from_string(stream.read()).metadata_props} >= ONNX_NOTES
    except Exception:  # protobuf's, for what is no graph
        return False


def write_picture(target: Location, png: bytes) -> None:
    """With a mark, by which `is_drawn` knows it. Earlier releases wrote none."""

    def is_ours(stream: BufferedReader) -> bool:
        return _is_marked(earlier := stream.read()) or earlier == png

    _require_replaceable(target, "a picture that `predict` drew", (b"",), is_ours)
    _write(target, png[:PNG_HEADER_BYTES] + PICTURE_MARK + png[PNG_HEADER_BYTES:])


def is_drawn(file: Path) -> bool:
    if file.suffix != ".png" or not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            return _is_marked(stream.read(PNG_HEADER_BYTES + len(PICTURE_MARK)))
    except OSError:
        return False  # reading the image reports it


def _is_marked(png: bytes) -> bool:
    return png.startswith(PICTURE_MARK, PNG_HEADER_BYTES)


def _require_replaceable(
    target: Location, kind: str, starts: tuple[bytes, ...], is_ours: Callable[[BufferedReader], bool] | None = None
) -> None:
    """The whole file is read only if it has one of the `starts`: it may be a store's gigabytes."""
    with wrap_io_errors(target):
        if not target.exists():
            return
        if target.filesystem.isfile(target.url):
            with target.filesystem.open(target.url, "rb") as stream:
                start = stream.read(max(1, *map(len, starts)))
                stream.seek(0)
                if not start or (start.startswith(starts) and (is_ours is None or is_ours(stream))):
                    return
    raise UserError(f"{target} exists, and is not {kind}. Choose another name, or delete it first.")


def _write(target: Location, content: bytes) -> None:
    with wrap_io_errors(target):
        target.write(content)
