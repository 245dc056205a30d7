"""A user's own gaze table: image, person, pitch and yaw, in stated units."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Findings, Format, Sample, require_box
from facetasks.data.ingest.tables.label_table import LabelTable, table_files, tables_at
from facetasks.errors import UserError
from facetasks.gaze.formats.checks import gaze_dataset
from facetasks.gaze.settings import GazeRead
from facetasks.task import UNKNOWN_CONVENTION

ANGLE = re.compile("(?:gaze)?(pitch|yaw)(?:(deg)(?:rees?)?|(rad)(?:ians?)?)?")
COLUMNS = "image, person, pitch and yaw"


def has_labels(columns: list[str]) -> bool:
    return {match[1] for column in columns if (match := ANGLE.fullmatch(column))} == {"pitch", "yaw"}


def read(root: Path, settings: GazeRead) -> Dataset:
    found = Findings()
    people: dict[str, str] = {}
    for table in tables_at(root, has_labels, COLUMNS, found):
        if "person" not in table.columns:
            raise UserError(f"{table.path} needs the columns {COLUMNS}: folds hold out whole people.")
        columns, degrees = _angles(table, settings.units)
        if (box := table.box(columns)) and not box.is_certain:
            raise UserError(
                f"{table.path} has the columns {', '.join(box.names)}. If they are the face's box, put box_ before "
                "each name. If not, rename one of them."
            )
        samples = list(table.samples(columns, found, people))
        if degrees:
            _refuse_radians(table.path, samples)
        for sample in samples:
            with found.at(sample.origin):
                if sample.box is not None:
                    require_box(sample.box)
                found.add(replace(sample, label=np.radians(sample.label)) if degrees else sample)
    has_boxes = any(sample.box is not None for sample in found.samples)
    return gaze_dataset(
        found,
        format=FORMAT.name,
        convention=settings.convention or UNKNOWN_CONVENTION,
        crop_rule=f"{'the given box' if has_boxes else 'the whole image'}, stretched to a square",
    )


def _angles(table: LabelTable, units: str | None) -> tuple[list[str], bool]:
    """The pitch and yaw columns, and whether they hold degrees."""
    matches = sorted(filter(None, map(ANGLE.fullmatch, table.columns)), key=lambda match: match[1])
    columns = [match[0] for match in matches]
    if len(columns) != 2:
        raise UserError(f"{table.path} needs one column for pitch and one for yaw, and has {', '.join(columns)}.")
    stated = {"degrees" if match[2] else "radians" if match[3] else units for match in matches} | {units} - {None}
    if stated not in ({"degrees"}, {"radians"}):
        raise UserError(
            f"{table.path}: {'state' if None in stated else 'state only one of'} degrees or radians, with "
            f"{GazeRead.spelling('units')} or with column names such as pitch_deg and yaw_deg."
        )
    return columns, stated == {"degrees"}


def _refuse_radians(file: Path, samples: list[Sample]) -> None:
    largest = max((np.abs(sample.label).max() for sample in samples), default=0)
    if 0 < largest <= math.pi / 2:
        raise UserError(f"{file}: no angle is larger than {largest:.2f} degrees. Are radians given as degrees?")


FORMAT = Format(
    name="gaze-table",
    layout=f"a CSV or Parquet table with the columns {COLUMNS}",
    detect=lambda root: bool(table_files(root, has_labels)),
    read=read,
    options=("convention", "units"),
    general=True,
)
