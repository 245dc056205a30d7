"""What a format's reader hands to `prepare`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Split = Literal["train", "test"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample:
    image: Path
    name: str  # unique in its dataset, and the same wherever the dataset lies
    origin: str  # the file and line to name in an error
    group: str  # the person or photo: a group is never on both sides of a fold
    label: NDArray[np.floating[Any]]  # gaze: pitch, yaw in radians. Landmarks: (points, 2) in the image's pixels
    box: NDArray[np.float64] | None = None  # left, top, right, bottom; None for the whole image
    split: Split = "train"
    subset: str = ""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Labels, and where their images lie. Pixel (0, 0) is the centre of an image's first pixel."""

    task: str
    format: str
    samples: list[Sample]
    convention: str  # what the labels mean: scores under two conventions cannot be compared
    crop_rule: str
    size: int  # the side of the box in the store, unless the user asks for another
    margin: float = 1.0  # the stored crop is this many times the box
    join_twins: bool = False  # whether near-identical images may hide under two groups' names
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    layout: str  # told to a user whose folder matches no format
    detect: Callable[[Path], bool]
    read: Callable[[Path], Dataset]


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts p2 before p10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries in natural order, less the hidden ones that file managers leave."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted((p for p in entries if not p.name.startswith(".")), key=lambda p: natural_order(p.name))


def child(folder: Path, name: str) -> Path:
    """The entry of that name, in whichever letter case it has."""
    return next((p for p in visible_entries(folder) if p.name.lower() == name.lower()), folder / name)
