"""Tell a dataset's format from its layout, and read it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from facetasks.config import ReadSettings
from facetasks.data.dataset import Dataset, Format
from facetasks.data.ingest.files import subfolders
from facetasks.errors import UnheededOption, UserError

log = logging.getLogger(__name__)
LEVELS_DOWN = 2  # an archive often unpacks into a folder of its own name
MAX_FOLDERS_A_LEVEL = 200


def find_dataset(place: Path, formats: Sequence[Format], settings: ReadSettings) -> Dataset | None:
    """The dataset at `place`, else the one inside it, else the one that it is a part of."""
    level = [place]
    for _ in range(LEVELS_DOWN + 1):
        if found := [(format, folder) for folder in level for format in _formats_at(folder, formats)]:
            return _read(place, found, settings)
        level = [inner for folder in level for inner in subfolders(folder)]
        if len(level) > MAX_FOLDERS_A_LEVEL:
            break
    if not place.is_dir():
        return None
    if found := [(f, place.parent) for f in formats if place.name.lower() in f.parts and f.detect(place.parent)]:
        return _read(place, found, settings)
    # A table beside an unrelated folder must not pass for its labels.
    for format in _formats_at(place.parent, [format for format in formats if format.general]):
        dataset = _read(place, [(format, place.parent)], settings)
        if any(sample.image.is_relative_to(place) for sample in dataset.samples):
            return dataset
    return None


def _formats_at(place: Path, formats: Sequence[Format]) -> list[Format]:
    particular = [format for format in formats if not format.general and format.detect(place)]
    return particular or [format for format in formats if format.general and format.detect(place)]


def _read(place: Path, found: list[tuple[Format, Path]], settings: ReadSettings) -> Dataset:
    if len(found) > 1:
        listing = "".join(f"\n  {format.name} in {folder}" for format, folder in found[:20])
        raise UserError(f"{place} holds several datasets. Name one's folder or file, or its --format:{listing}")
    ((format, root),) = found
    if unheeded := settings.given().keys() - {"format", "skip_bad", *format.options}:
        raise UnheededOption(
            f"{root} is {format.name} data, which takes no {settings.spelling(min(unheeded))}.", unheeded
        )
    if root != place:
        log.info("Found %s data in %s.", format.name, root)
    return format.read(root, settings)
