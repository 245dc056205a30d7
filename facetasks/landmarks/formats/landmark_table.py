"""A user's own landmark table: image, then x0, y0, x1, y1 and so on, in stated units."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facetasks.data.dataset import Dataset, Format, Sample
from facetasks.data.ingest.tables.columns import quoted
from facetasks.data.ingest.tables.label_table import LabelTable, table_files, tables_at
from facetasks.errors import UserError
from facetasks.landmarks.formats.annotations import LandmarkFindings, without_placeholders
from facetasks.landmarks.formats.scheme_file import choose_scheme
from facetasks.landmarks.settings import LandmarkRead

POINT = "(?:part|point|pt|p|keypoint|kp|landmarks?|lmk?)?"
NUMBERED = (
    re.compile(rf"{POINT}(?P<axis>[xy])(?P<number>\d{{1,4}})"),
    re.compile(rf"{POINT}(?P<number>\d{{1,4}})(?P<axis>[xy])"),
)
NAMED = re.compile("(?P<name>.*(?:eye|pupil|brow|nose|mouth|lip|chin|jaw|ear).*)(?P<axis>[xy])")
BARE = re.compile(r"[xy]\d{1,4}")
COLUMNS = "image, x0, y0, x1, y1 and so on"
UNITS = {"pixels": "counted from 0", "pixels-from-1": "as in 300W and MATLAB", "fractions": "0 to 1 across the image"}
FRACTION_RANGE = (-1, 2)

Coordinate = tuple[Any, str, str]  # a column's point, by number or name, its axis, and its own name


def has_plain_labels(columns: list[str]) -> bool:
    return sum(map(bool, map(BARE.fullmatch, columns))) >= 4


def has_labels(columns: list[str]) -> bool:
    return len(_numbered(columns)) >= 4 or len(_named(columns)) >= 4


def is_of_gaze(columns: list[str]) -> bool:
    return "person" in columns and any("pitch" in column for column in columns)


def detect(root: Path) -> bool:
    """Points of another spelling, in or beside a table of people's gaze, are a tracker's."""
    return bool(
        table_files(root, has_plain_labels) or (table_files(root, has_labels) and not table_files(root, is_of_gaze))
    )


def read(root: Path, settings: LandmarkRead) -> Dataset:
    found, scheme = LandmarkFindings(), None
    people: dict[str, str] = {}
    orders: dict[frozenset[str], list[str]] = {}
    is_labels = has_plain_labels if table_files(root, has_plain_labels) else has_labels
    for table in tables_at(root, is_labels, COLUMNS, found):
        file, columns = table.path, _coordinates(table)
        columns = orders.setdefault(frozenset(columns), columns)  # named points keep the first table's order
        if settings.units not in UNITS:
            choices = "; ".join(f"{name} ({meaning})" for name, meaning in UNITS.items())
            raise UserError(f"{file}: state the points' units with {LandmarkRead.spelling('units')}: {choices}.")
        scheme = scheme or choose_scheme(settings.scheme, file, len(columns) // 2)
        if scheme.count != len(columns) // 2:
            raise UserError(f"{file} has {len(columns) // 2} points, and the scheme {scheme.name} has {scheme.count}.")
        for sample in table.samples(columns, found, people, may_be_empty=True):
            with found.at(sample.origin):
                found.add_face(_in_pixels(sample, settings.units), scheme)
    assert scheme
    return found.landmark_dataset(scheme, grouped_by="person" if people else "photo", format=FORMAT.name)


def _coordinates(table: LabelTable) -> list[str]:
    """The columns in the order x, y of each point: by numbers that count from 0 or from 1, or else as they stand."""
    _set_aside_3d(table)
    bare = [name for name in table.columns if BARE.fullmatch(name)]
    is_a_box = sorted(bare) == ["x1", "x2", "y1", "y2"]
    others = [name for name in table.columns if name not in bare]
    for names in [others, bare] if is_a_box else [bare, others]:
        if len(found := _numbered(names)) >= 4:
            numbers = [number for number, _, _ in found]
            return _in_order(table, list(range(min(1, *numbers), max(numbers) + 1)), found)
        if len(found := _named(names)) >= 4:
            return _in_order(table, list(dict.fromkeys(name for name, _, _ in found)), found)
    raise UserError(f"{table.path} needs the columns {COLUMNS}. It has {quoted(table.header)}.")


def _numbered(names: list[str]) -> list[Coordinate]:
    matches = (spelling.fullmatch(name) for name in names for spelling in NUMBERED)
    return [(int(match["number"]), match["axis"], match[0]) for match in matches if match]


def _named(names: list[str]) -> list[Coordinate]:
    """Only pairs count: `nose_visibility` ends in a y too."""
    matches, known = map(NAMED.fullmatch, names), set(names)
    return [(m["name"], m["axis"], m[0]) for m in matches if m and {f"{m['name']}x", f"{m['name']}y"} <= known]


def _set_aside_3d(table: LabelTable) -> None:
    """OpenFace has `x_0` in pixels, and `X_0`, `Y_0` and `Z_0` in millimetres."""
    header = set(table.header)
    for index, written in enumerate(table.header):
        if written.startswith(("X", "Y")) and {written.lower(), f"Z{written[1:]}"} <= header:
            table.columns[index] += "in3d"


def _in_order(table: LabelTable, points: list[Any], found: list[Coordinate]) -> list[str]:
    columns: dict[tuple[Any, str], str] = {}
    for point, axis, name in found:
        if (other := columns.setdefault((point, axis), name)) != name:
            both = " and ".join(table.header[table.columns.index(column)] for column in (other, name))
            raise UserError(f"{table.path} needs one column for the {axis} of point {point}, and has {both}.")
    wanted = [(point, axis) for point in points for axis in "xy"]
    if missing := [f"{axis}{point}" for point, axis in wanted if (point, axis) not in columns]:
        raise UserError(f"{table.path} lacks the column {', '.join(missing[:8])}. It has {quoted(table.header)}.")
    return [columns[key] for key in wanted]


def _in_pixels(sample: Sample, units: str) -> Sample:
    points, box = without_placeholders(sample.label.reshape(-1, 2)), sample.box
    scale, offset = (1, 1), float(units == "pixels-from-1")
    if units == "fractions":
        from facetasks.data.images import ImageFile

        if (points < FRACTION_RANGE[0]).any() or (points > FRACTION_RANGE[1]).any():
            span = f"{np.nanmin(points):g} to {np.nanmax(points):g}"
            raise ValueError(f"the points span {span}. Are they pixels, not fractions?")
        try:
            scale, offset = ImageFile(sample.image).size, 0.5
        except ValueError as error:
            raise ValueError(f"{sample.image}: {error}") from None
    return replace(sample, label=points * scale - offset, box=None if box is None else box * (2 * scale) - offset)


FORMAT = Format(
    name="landmark-table",
    layout=f"a CSV or Parquet table with the columns {COLUMNS}",
    detect=detect,
    read=read,
    options=("scheme", "units"),
    general=True,
)
