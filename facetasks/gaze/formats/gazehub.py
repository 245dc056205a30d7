"""GazeHub: `Label/<person>.label` names images under `Image/`. Its 2D gaze is yaw, then pitch."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Format, Sample, child, visible_entries
from facetasks.data.text import numbers, read_lines
from facetasks.errors import UserError
from facetasks.gaze.geometry import ROTATION_ONLY, SCALED, degrees_between, to_vector
from facetasks.task import UNKNOWN_CONVENTION

COLUMN_NAMES = {"gaze2d": "2dgaze", "gaze3d": "3dgaze", "metapath": "origin"}
EYEDIAP_SESSION = re.compile(r"\d+_[AB]_(DS|CS|FT)_[SM]")
# The header does not give MPIIFaceGaze's convention, but this sample's yaw does.
TELLTALE_SAMPLE, TELLTALE_YAW = ("p00", "day08/0069.jpg"), {SCALED: 0.2558, ROTATION_ONLY: 0.3137}
MAX_DISAGREEMENT_DEGREES = 1.0

Row = dict[str, str]


def label_files(root: Path) -> list[Path]:
    for folder in (child(root, "Label"), child(root, "ClusterLabel"), root):
        if files := [path for path in visible_entries(folder) if path.suffix.lower() == ".label"]:
            return files
    return []


def read(root: Path) -> Dataset:
    images = child(root, "Image")
    images = images if images.is_dir() else root
    samples: dict[str, Sample] = {}
    problems: list[str] = []
    vectors = {}
    convention = UNKNOWN_CONVENTION
    for origin, row in (row for file in label_files(root) for row in _rows(file, problems)):
        try:
            sample = _sample(row, origin, images)
            if sample.name in samples:
                raise ValueError(f"{sample.name} is already in {samples[sample.name].origin}")
            if "3dgaze" in row:
                vectors[sample.name] = numbers(row["3dgaze"].split(","), 3, "3DGaze")
        except ValueError as error:
            problems.append(f"{origin}: {error}")
            continue
        samples[sample.name] = sample
        if convention == UNKNOWN_CONVENTION:
            convention = _convention(sample, row.get("origin", ""))
    problems += _disagreements([samples[name] for name in vectors], list(vectors.values()))
    return Dataset(
        task="gaze",
        format=FORMAT.name,
        samples=list(samples.values()),
        convention=convention,
        crop_rule="the whole normalised face image",
        size=224,
        problems=problems,
    )


def _rows(file: Path, problems: list[str]) -> Iterator[tuple[str, Row]]:
    lines = [(number, re.sub(r",\s+", ",", line).split()) for number, line in read_lines(file)]
    start = next((i for i, (_, words) in enumerate(lines) if {"face", "2dgaze"} <= set(_columns(words))), None)
    if start is None or file.stem.lower() in ("train", "val", "test", "unused"):
        raise UserError(f"{file}: {_why_not_gazehub(_columns(lines[0][1]) if lines else [], start is not None)}")
    columns = _columns(lines[start][1])
    if len(lines) == start + 1:
        problems.append(f"{file}: has no samples")
    # One revision appends a second set of names to the header, with no values under them.
    width = columns.index("face", 1) if "face" in columns[1:] and columns[0] == "face" else len(columns)
    for number, values in lines[start + 1 :]:
        if len(values) in (width, len(columns)):
            yield f"{file}:{number}", dict(zip(columns[:width], values, strict=False))
        elif _columns(values) != columns:
            problems.append(f"{file}:{number}: has {len(values)} fields, and the header has {width}")


def _columns(words: list[str]) -> list[str]:
    return [COLUMN_NAMES.get(word.lower(), word.lower()) for word in words]


def _why_not_gazehub(columns: list[str], has_header: bool) -> str:
    if has_header:
        return "this looks like Gaze360, which names no people and uses other axes."
    if "2dpoint" in columns or "grid" in columns:
        return "these labels are points on a screen, not gaze directions (there is no 2DGaze column)."
    if "2dgaze" in columns:
        return "these are eye crops, and the models need faces (there is no Face column)."
    if "gaze" in columns:
        return "this looks like the ETH-XGaze export, whose angles are in the other order."
    return "needs a header with the columns Face and 2DGaze, parted by spaces."


def _sample(row: Row, origin: str, images: Path) -> Sample:
    name = row["face"].replace("\\", "/").removeprefix("./")
    person, _, rest = name.partition("/")
    if not person or not rest or ".." in name.split("/"):
        raise ValueError(f"the image path {name} should be <person>/face/<file>, relative to Image/")
    yaw, pitch = numbers(row["2dgaze"].split(","), 2, "2DGaze")
    if abs(pitch) > math.pi / 2 or abs(yaw) > math.pi:
        raise ValueError(f"2DGaze {row['2dgaze']} is not yaw,pitch in radians")
    return Sample(image=images / name, name=name, origin=origin, group=person, label=np.array([pitch, yaw]))


def _convention(sample: Sample, source: str) -> str:
    if EYEDIAP_SESSION.match(source):
        return ROTATION_ONLY
    if (sample.group, source.replace("\\", "/")) != TELLTALE_SAMPLE:
        return UNKNOWN_CONVENTION
    yaw = abs(sample.label[1])  # the row may be mirrored
    return next((name for name, known in TELLTALE_YAW.items() if abs(yaw - known) < 0.005), UNKNOWN_CONVENTION)


def _disagreements(samples: list[Sample], vectors: list[list[float]]) -> list[str]:
    """Rows whose two gaze columns differ, as they do when yaw and pitch are swapped."""
    if not samples:
        return []
    apart = degrees_between(to_vector(np.array([sample.label for sample in samples])), np.array(vectors))
    return [
        f"{sample.origin}: 2DGaze, read as yaw,pitch, is {degrees:.1f} degrees from 3DGaze"
        for sample, degrees in zip(samples, apart, strict=True)
        if degrees > MAX_DISAGREEMENT_DEGREES
    ]


FORMAT = Format(
    name="gazehub",
    layout="Label/<person>.label and Image/<person>/face/",
    detect=lambda root: bool(label_files(root)),
    read=read,
)
