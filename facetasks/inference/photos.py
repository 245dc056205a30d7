"""The photos and videos to predict on, and the boxes that a CSV file gives."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetasks.data.dataset import Image, require_box
from facetasks.data.ingest.files import entries, folded, portable
from facetasks.data.ingest.tables.columns import BOXES_WANTED, BoxColumns, column_names
from facetasks.data.ingest.tables.csv_file import CsvFile, parse_number
from facetasks.data.ingest.text import MAX_LABEL_FILE_BYTES
from facetasks.data.ingest.video import is_video
from facetasks.data.store import is_store
from facetasks.errors import UserError, refuse_problems
from facetasks.inference.outputs import is_drawn

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm")
MAX_DEPTH = 12
log = logging.getLogger(__name__)
Box = NDArray[np.float64]


@dataclass(frozen=True)
class Photo:
    """An image or video to predict on, and where its faces are, if the user has said."""

    path: Path
    boxes: list[Box] | None = None
    pixels: Image | None = None  # of an image that is no file. Its `path` is then its number
    frames: set[int] | None = None  # of a video. None: all


def photos_of_arrays(images: Any, boxes: Any) -> list[Photo]:
    """One image or several, with a box or a list of boxes for each."""
    if isinstance(images, np.ndarray) and images.ndim < 4:
        images, boxes = [images], None if boxes is None else [boxes]
    if boxes is not None and not (isinstance(boxes, list | tuple | np.ndarray) and len(boxes) == len(images)):
        raise UserError(
            f"With arrays, `boxes` holds each image's boxes as numbers, and there are {len(images)} images."
        )
    photos = []
    for number, image in enumerate(images):
        if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
            found = f"{getattr(image, 'dtype', type(image).__name__)} {getattr(image, 'shape', '')}"
            raise UserError(f"Image {number} should be a uint8 RGB array of shape (height, width, 3), not {found}.")
        own = None if boxes is None else _as_boxes(boxes[number], number)
        if own is None or own:
            photos.append(Photo(Path(str(number)), own, np.ascontiguousarray(image)))
    return photos


def _as_boxes(given: Any, number: int) -> list[Box]:
    try:
        boxes = np.array(given, float, ndmin=2)
        if boxes.size and boxes.shape[1:] != (4,):
            raise ValueError(f"their shape is {boxes.shape}")
        for box in (found := list(boxes.reshape(-1, 4))):
            require_box(box)
    except (TypeError, ValueError) as error:
        raise UserError(f"The boxes of image {number} should each be left, top, right, bottom: {error}.") from None
    return found


def find_photos(places: Iterable[str | Path], boxes: str | Path | None = None) -> list[Photo]:
    if not isinstance(boxes, str | Path | None):
        raise UserError("With image files, `boxes` names a CSV file. Numbers go with arrays.")
    places = [Path(place).expanduser() for place in places]
    files = list(dict.fromkeys(file for place in places for file in (_walk(place) if place.is_dir() else [place])))
    if drawn := set(filter(is_drawn, files)):
        log.info("Left out %d pictures that `predict` drew, such as %s.", len(drawn), min(drawn))
        files = [file for file in files if file not in drawn]
    if not files:
        raise UserError(f"There are no images or videos in {', '.join(map(str, places))}.")
    if boxes is None:
        return [Photo(file) for file in files]
    if videos := [place for place in places if is_video(place) and not place.is_dir()]:
        raise UserError(f"--boxes is for photos. Without it, the faces of {videos[0]} are found.")
    found = _read_boxes(Path(boxes).expanduser(), [file for file in files if not is_video(file)])
    if without := [file for file in files if file not in found]:
        log.warning("%s has no box for %d of the images, such as %s.", boxes, len(without), without[0])
    return [Photo(file, found[file]) for file in files if file in found]


def _walk(folder: Path, depth: int = 0) -> Iterable[Path]:
    for entry in entries(folder):
        if entry.suffix.lower() in IMAGE_SUFFIXES or (is_video(entry) and not entry.is_dir()):
            yield entry
        elif depth < MAX_DEPTH and entry.is_dir() and not is_store(entry):  # its contact sheet is no face
            yield from _walk(entry, depth + 1)


def _read_boxes(path: Path, files: list[Path]) -> dict[Path, list[Box]]:
    def is_header(cells: list[str]) -> bool:
        return "image" in (names := column_names(cells)) and bool(BoxColumns.among(names))

    table = CsvFile(path, MAX_LABEL_FILE_BYTES, is_header, f"image and {BOXES_WANTED}")
    header = column_names(table.header)
    columns = BoxColumns.among(header)
    assert columns
    image_column, *box_columns = (header.index(name) for name in ("image", *columns.names))
    decimal_commas = table.has_decimal_commas(box_columns)
    by_ending: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        parts = folded(Path(normpath(file.absolute())).as_posix()).split("/")
        for start in range(len(parts)):
            by_ending["/".join(parts[start:])].append(file)

    def named(name: str) -> list[Path]:
        """A path from the table's folder or from here; else any image whose path ends so."""
        exact = (folded(Path(normpath(folder.absolute() / name)).as_posix()) for folder in (path.parent, Path()))
        return next((by_ending[key] for key in (*exact, folded(name)) if key in by_ending), [])

    found: dict[Path, list[Box]] = defaultdict(list)
    problems: list[tuple[int, str]] = []
    unmatched = []
    for line, cells in table.rows(problems):
        try:
            numbers = [parse_number(cells[column], decimal_commas, header[column]) for column in box_columns]
            box = columns.corners(np.array(numbers))
            matches = named(portable(cells[image_column]))
            if (box[2:] - box[:2] < 1).any():
                raise ValueError("right must exceed left, and bottom top, by a pixel or more")
            if len(matches) > 1:
                raise ValueError(f"{cells[image_column]} may be {matches[0]} or {matches[1]}. Give more of its path")
        except ValueError as error:
            problems.append((line, str(error)))
            continue
        if matches:
            found[matches[0]].append(box)
        else:
            unmatched.append(f"{cells[image_column]} in row {line}")
    refuse_problems(path, [f"row {line}: {problem}" for line, problem in sorted(problems)])
    if not found:
        raise UserError(f"{path} has no box for any of the images given.")
    if unmatched:
        log.warning("%d boxes of %s are of images that were not given, such as %s.", len(unmatched), path, unmatched[0])
    return found
