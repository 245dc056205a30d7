"""GazeHub: `Label/<person>.label` names images under `Image/`. Its 2D gaze is yaw, then pitch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Findings, Format, Sample
from facetasks.data.ingest.files import Finder, child, files_at, folded, portable
from facetasks.data.ingest.splits import here_or_by_split, split_of_file, split_of_folder
from facetasks.data.ingest.tables.csv_file import MAX_TITLE_ROWS
from facetasks.data.ingest.text import numbers, read_lines
from facetasks.errors import UserError
from facetasks.gaze.formats import eyediap, mpiifacegaze
from facetasks.gaze.formats.checks import SYSTEMATIC_SHARE, gaze_dataset
from facetasks.gaze.geometry import ROTATION_ONLY, SCALED, degrees_between, to_angles, to_vector
from facetasks.gaze.settings import GazeRead
from facetasks.task import UNKNOWN_CONVENTION

COLUMN_NAMES = {"gaze2d": "2dgaze", "gaze3d": "3dgaze", "metapath": "origin", "svec": "smat"}
LABEL_FOLDERS = ("Label", "ClusterLabel")
GAZE360_PARTS = ("train", "val", "test", "unused")
# The header does not give MPIIFaceGaze's convention, but this sample's yaw does.
TELLTALE_SAMPLE, TELLTALE_YAW = ("p00", "day08/0069.jpg"), {SCALED: 0.2558, ROTATION_ONLY: 0.3137}
MAX_DISAGREEMENT_DEGREES = 1.0


@dataclass(frozen=True, slots=True)
class _Row:
    sample: Sample
    source: str  # the raw dataset's name for the image
    vector: list[float] | None
    scaling: str | None


def label_files(root: Path) -> list[Path]:
    def own(folder: Path) -> list[Path]:
        places = (*(child(folder, name) for name in LABEL_FOLDERS), folder)
        found = (here_or_by_split(place, lambda at: files_at(at, r".*\.label")) for place in places)
        return next(filter(None, found), [])

    return here_or_by_split(root, own)


def read(root: Path, settings: GazeRead) -> Dataset:
    files, found = label_files(root), Findings()
    rows: dict[str, _Row] = {}
    listed_in: dict[str, Path] = {}
    for file in files:
        finder = Finder(_image_folder(file.parent))
        of_file, of_folder = split_of_file(file), split_of_folder(file.parent)
        for origin, fields in _lines(file, found):
            with found.at(origin):
                row = _row(fields, origin, finder)
                is_its_own_file = row.sample.group == file.stem.lower()  # a person may be called test1
                split = (of_folder if is_its_own_file else of_file) or "train"
                row = replace(row, sample=replace(row.sample, split=split))
                key = folded(str(row.sample.image))
                earlier, first = rows.setdefault(key, row), listed_in.setdefault(key, file)
                # RT-GENE has the same files in `train/` and `test/`.
                is_a_copy = (
                    first != file and first.name == file.name and (earlier.sample.label == row.sample.label).all()
                )
                if earlier is not row and not is_a_copy:
                    raise ValueError(f"{row.sample.name} is already in {earlier.sample.origin}")
    good = _consistent(list(rows.values()), found)
    written = next(filter(None, map(_convention, good)), None)
    if settings.convention and not written:
        found.notes.append(f"The files do not show their convention. They are taken to be {settings.convention}.")
    convention = settings.convention or written or UNKNOWN_CONVENTION
    for row in good:
        with found.at(row.sample.origin):
            found.add(row.sample if written in (None, convention) else _converted(row, convention))
    return gaze_dataset(found, format=FORMAT.name, convention=convention, official=_official_counts(good))


def _image_folder(labels: Path) -> Path:
    above = (
        folder.parent for folder in (labels, labels.parent) if folder.name.lower() in map(str.lower, LABEL_FOLDERS)
    )
    root = next(above, labels)
    return next(filter(Path.is_dir, (child(root, "Image"), child(labels.parent, "Image"))), root)


def _lines(file: Path, found: Findings) -> Iterator[tuple[str, dict[str, str]]]:
    lines = ((number, re.sub(r",\s+", ",", line).split()) for number, line in read_lines(file))
    first = None
    for _, words in islice(lines, MAX_TITLE_ROWS):
        columns = _columns(words)
        first = first or columns
        if {"face", "2dgaze"} <= set(columns):
            break
    else:
        raise UserError(f"{file}: {_why_not_gazehub(first or [])}")
    # One revision appends a second set of names to the header, with no values under them.
    width = columns.index("face", 1) if "face" in columns[1:] and columns[0] == "face" else len(columns)
    for number, values in found.each(file, lines):
        if _columns(values[:1]) == columns[:1]:  # files joined end to end repeat the header
            continue
        if len(values) > width and len(values) != len(columns):
            values = _paths_rejoined(values)
        if len(values) in (width, len(columns)):
            yield f"{file}:{number}", dict(zip(columns[:width], values, strict=False))
        else:
            found.problems.append(f"{file}:{number}: has {len(values)} fields, and the header has {width}")


def _paths_rejoined(values: list[str]) -> list[str]:
    """A line starts with image paths, which may hold spaces, and each of which ends with its extension."""
    return re.findall(r"(?i)[^\s,][^,]*?\.(?:jpe?g|png|bmp)(?= |$)|\S+", " ".join(values[:64])) + values[64:]


def _columns(words: list[str]) -> list[str]:
    return [COLUMN_NAMES.get(word.lower(), word.lower()) for word in words]


def _why_not_gazehub(columns: list[str]) -> str:
    if "2dpoint" in columns or "grid" in columns:
        return "these labels are points on a screen, not gaze directions (there is no 2DGaze column)."
    if "2dgaze" in columns:
        return "these are eye crops, and the models need faces (there is no Face column)."
    if "gaze" in columns:
        return "this looks like the ETH-XGaze export, whose angles are in the other order. Use its .h5 files."
    return "needs a header with the columns Face and 2DGaze, parted by spaces."


def _row(fields: dict[str, str], origin: str, finder: Finder) -> _Row:
    name = portable(fields["face"])
    person, _, rest = name.lower().partition("/")
    if not person or not rest or ".." in name.split("/") or ":" in person:
        raise ValueError(f"the image path {name} should be <person>/face/<file>, relative to Image/")
    if person in GAZE360_PARTS:
        raise UserError(f"{origin}: this looks like Gaze360, which names no people and uses other axes.")
    yaw, pitch = numbers(fields["2dgaze"].split(","), 2, "2DGaze")
    return _Row(
        Sample(image=finder.find(name), name=name, origin=origin, group=person, label=np.array([pitch, yaw])),
        portable(fields.get("origin", "")),
        numbers(fields["3dgaze"].split(","), 3, "3DGaze") if "3dgaze" in fields else None,
        fields.get("smat"),
    )


def _consistent(rows: list[_Row], found: Findings) -> list[_Row]:
    """Less the rows whose two gaze columns differ, as they do when yaw and pitch are swapped."""
    both = [row for row in rows if row.vector]
    if not both:
        return rows
    apart = degrees_between(to_vector(np.array([r.sample.label for r in both])), np.array([r.vector for r in both]))
    wrong = {
        row.sample.origin: f"{row.sample.origin}: 2DGaze, read as yaw,pitch in radians, is {by:.1f} degrees from 3DGaze"
        for row, by in zip(both, apart, strict=True)
        if not by <= MAX_DISAGREEMENT_DEGREES
    }
    if len(wrong) > max(1, SYSTEMATIC_SHARE * len(both)):
        raise UserError(f"{next(iter(wrong.values()))}, and {len(wrong) - 1} more differ. Are the angles swapped?")
    found.problems += wrong.values()
    return [row for row in rows if row.sample.origin not in wrong]


def _convention(row: _Row) -> str | None:
    if re.match(eyediap.SESSION, row.source):
        return ROTATION_ONLY
    if (row.sample.group, row.source) != TELLTALE_SAMPLE:
        return None
    yaw = abs(row.sample.label[1])  # the row may be mirrored
    return next((name for name, known in TELLTALE_YAW.items() if abs(yaw - known) < 0.005), None)


def _converted(row: _Row, convention: str) -> Sample:
    if row.scaling is None:
        raise UserError(f"{row.sample.origin}: {convention} labels cannot be made from these without a Smat column.")
    scale = numbers(row.scaling.split(","), 3, "Smat")[2]
    if not 1e-3 < scale < 1e3:
        raise ValueError(f"Smat {row.scaling} is no scaling")
    vector = to_vector(row.sample.label) * [1, 1, scale if convention == SCALED else 1 / scale]
    return replace(row.sample, label=to_angles(vector))


def _official_counts(rows: list[_Row]) -> dict[str, int]:
    source = rows[0].source if rows else ""
    if re.match(r"day\d\d/", source):
        return mpiifacegaze.LISTED_COUNTS
    return eyediap.COUNTS if re.match(eyediap.SESSION, source) else {}


FORMAT = Format(
    name="gazehub",
    layout="Label/<person>.label or ClusterLabel/*.label, and Image/<person>/face/",
    detect=lambda root: bool(label_files(root)),
    read=read,
    options=("convention",),
    parts=("image",),
)
