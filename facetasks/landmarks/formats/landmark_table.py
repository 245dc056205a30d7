"""A user's own landmark table: image, then x0, y0, x1, y1 and so on, in stated units."""

import re
from dataclasses import replace
from pathlib import Path

from facetasks.data.dataset import Dataset, Format, Sample
from facetasks.data.ingest.label_table import LabelTable, table_files, tables_at
from facetasks.errors import UserError
from facetasks.landmarks.formats.annotations import LandmarkFindings
from facetasks.landmarks.formats.scheme_file import choose_scheme
from facetasks.landmarks.settings import LandmarkRead

COORDINATE = re.compile(r"([xy])(\d{1,4})")
COLUMNS = "image, x0, y0, x1, y1 and so on"
UNITS = {"pixels": "counted from 0", "pixels-from-1": "as in 300W and MATLAB", "fractions": "0 to 1 across the image"}
FRACTION_RANGE = (-1, 2)


def has_labels(columns: list[str]) -> bool:
    return sum(map(bool, map(COORDINATE.fullmatch, columns))) >= 4


def read(root: Path, settings: LandmarkRead) -> Dataset:
    found, scheme = LandmarkFindings(), None
    people: dict[str, str] = {}
    for table in tables_at(root, has_labels, COLUMNS, found):
        file, columns = table.path, _coordinates(table)
        if settings.units not in UNITS:
            choices = "; ".join(f"{name} ({meaning})" for name, meaning in UNITS.items())
            raise UserError(f"{file}: state the points' units with {LandmarkRead.spelling('units')}: {choices}.")
        scheme = scheme or choose_scheme(settings.scheme, file, len(columns) // 2)
        if scheme.count != len(columns) // 2:
            raise UserError(f"{file} has {len(columns) // 2} points, and the scheme {scheme.name} has {scheme.count}.")
        for sample in table.samples(columns, found, people):
            with found.at(sample.origin):
                found.add_face(_in_pixels(sample, settings.units), scheme)
    assert scheme
    return found.landmark_dataset(scheme, grouped_by="person" if people else "photo", format=FORMAT.name)


def _coordinates(table: LabelTable) -> list[str]:
    """The columns in the order x, y of each point. Their numbers may count from 0 or from 1."""
    named = {(int(match[2]), match[1]): match[0] for match in map(COORDINATE.fullmatch, table.columns) if match}
    numbers = range(min(1, min(named)[0]), max(named)[0] + 1)
    wanted = [(number, axis) for number in numbers for axis in "xy"]
    if missing := [f"{axis}{number}" for number, axis in wanted if (number, axis) not in named]:
        raise UserError(f"{table.path} lacks the column {', '.join(missing[:8])}.")
    return [named[key] for key in wanted]


def _in_pixels(sample: Sample, units: str) -> Sample:
    points, box = sample.label.reshape(-1, 2), sample.box
    scale, offset = (1, 1), float(units == "pixels-from-1")
    if units == "fractions":
        from facetasks.data.images import ImageFile

        if points.min() < FRACTION_RANGE[0] or points.max() > FRACTION_RANGE[1]:
            raise ValueError(f"the points span {points.min():g} to {points.max():g}. Are they pixels, not fractions?")
        try:
            scale, offset = ImageFile(sample.image).size, 0.5
        except ValueError as error:
            raise ValueError(f"{sample.image}: {error}") from None
    return replace(sample, label=points * scale - offset, box=None if box is None else box * (2 * scale) - offset)


FORMAT = Format(
    name="landmark-table",
    layout=f"a CSV or Parquet table with the columns {COLUMNS}",
    detect=lambda root: bool(table_files(root, has_labels)),
    read=read,
    options=("scheme", "units"),
    general=True,
)
