"""What a format's reader hands to `prepare`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from facetasks.errors import UserError

MAX_SAMPLES = 2_000_000
MAX_COORDINATE = 1_000_000

Split = Literal["train", "val", "test"]  # no "val" is left by the time of a Dataset
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
Image = NDArray[np.uint8]  # (height, width, RGB)
Unpack = Callable[[Path, Sequence[Any]], Iterator[Image | str]]  # each wanted frame of a file, or what is wrong with it
HaveOneShape = Callable[[NDArray[Any], NDArray[Any]], NDArray[np.bool_]]  # for each pair of labels


@dataclass(frozen=True, kw_only=True, slots=True)
class View:
    """A virtual camera's picture of an image."""

    matrix: NDArray[np.float64]  # from the image's pixels to those of a picture `side` across
    side: int
    lens: tuple[NDArray[Any], NDArray[Any]] | None = None  # intrinsics, and the distortion to remove
    mirrored: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample:
    """One labelled face of a raw dataset, before its image is read."""

    image: Path
    name: str  # unique in its dataset, and the same wherever the dataset lies
    origin: str  # the file and line to name in an error
    group: str  # the person or photo: a group is never on both sides of a fold
    label: NDArray[np.floating[Any]]  # in the task's own form, with at least one axis
    box: NDArray[np.float64] | None = None  # left, top, right, bottom; None for the whole image
    split: Split = "train"
    subset: str = ""  # several are joined by "+"
    frame: int | str | None = None  # which image, where the file holds many
    view: View | None = None
    stated_size: tuple[int, int] | None = None  # the width and height that the labels were made on
    upright: tuple[complex, complex] | None = None  # a square round the face, as x + iy: its top side, and its centre


@dataclass(frozen=True)
class Sighting:
    """The landmarks of the faces in one photo or frame."""

    size: tuple[int, int]  # its width and height
    points: NDArray[np.floating[Any]]  # (faces, points, x and y)


class FaceFinder(Protocol):
    """A landmark model and a face detector, lent to a reader whose dataset says nothing of where the faces are."""

    scheme: str
    identity: dict[str, Any]  # which they are, for the store to record
    notes: list[str]  # what the user should know of the last search

    def find(self, samples: Sequence[Sample]) -> list[Sighting | str]:
        """For each sample, what its image holds, or what is wrong with that image."""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Labels, and where their images lie. Pixel (0, 0) is the centre of an upright image's first pixel."""

    task: str
    format: str
    samples: list[Sample]
    convention: str  # what the labels mean: scores under two conventions cannot be compared
    crop_rule: str
    size: int  # the side of the box in the store, unless the user asks for another
    margin: float = 1.0  # the stored crop is this many times the box
    scheme: dict[str, Any] | None = None  # the task's own description of the labels
    grouped_by: Literal["person", "photo"] = "person"
    aligned: bool = False  # aligned faces look alike, so only very close ones are near-duplicates
    have_one_shape: HaveOneShape | None = None  # with `Sample.upright`, it finds turned copies of a face
    unpack: Unpack | None = None
    sequential: bool = False  # a file's frames can only be read from its start
    problems: list[str] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # what the format's protocol leaves out, by reason
    notes: list[str] = field(default_factory=list)
    official: dict[str, int] = field(default_factory=dict)  # published counts: of "train", "test", "people", a subset
    made_with: dict[str, Any] = field(default_factory=dict)  # what `predict` needs to crop a photo in the same way
    with_faces_found: "Callable[[FaceFinder], Dataset] | None" = None  # until then, the samples are whole photos


@dataclass(frozen=True, kw_only=True)
class Format:
    """One layout of a raw dataset: how to recognise it, and how to read its labels."""

    name: str
    layout: str  # told to a user whose folder matches no format
    detect: Callable[[Path], bool]  # given the dataset's own folder, or a label file
    read: Callable[[Path, Any], Dataset]  # given that place, and the task's `read_settings`
    options: tuple[str, ...] = ()  # the read options that it heeds
    parts: tuple[str, ...] = ()  # its folders, in lower case, that may stand for the whole
    general: bool = False  # such files also lie about in other datasets' folders


class Findings:
    """What a reader gathers. A bad row is noted, and the reading goes on."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.problems: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._names: Counter[str] = Counter()

    @contextmanager
    def at(self, origin: object) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.problems.append(f"{origin}: {error}")

    def each[Item](self, file: Path, rows: Iterable[Item]) -> Iterator[Item]:
        """A label file with no rows is a problem: an export has failed."""
        is_empty = True
        for row in rows:
            is_empty = False
            yield row
        if is_empty:
            self.problems.append(f"{file}: has no samples")

    def add(self, sample: Sample) -> None:
        """A second sample of one name becomes `name#2`."""
        require_few_enough(len(self.samples) + 1, sample.origin)
        self._names[sample.name] += 1
        number = self._names[sample.name]
        self.samples.append(sample if number == 1 else replace(sample, name=f"{sample.name}#{number}"))

    def dataset(self, **description: Any) -> Dataset:
        samples = self.samples
        if any(sample.split == "test" for sample in samples):
            samples = [sample for sample in samples if sample.split != "val"]
            self.skipped["validation faces, as there is a test split"] += len(self.samples) - len(samples)
        samples = [replace(sample, split="test") if sample.split == "val" else sample for sample in samples]
        return Dataset(
            samples=samples, problems=self.problems, skipped=dict(+self.skipped), notes=self.notes, **description
        )


def require_few_enough(count: int, subject: object) -> None:
    if count > MAX_SAMPLES:
        raise UserError(f"{subject}: the limit for a dataset is {MAX_SAMPLES:,} faces.")


def require_box(box: NDArray[np.float64]) -> None:
    if not (np.abs(box).max() < MAX_COORDINATE and (box[2:] - box[:2]).min() >= 1):
        raise ValueError(f"left, top, right, bottom come to {', '.join(f'{edge:g}' for edge in box)}, which is no box")


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts p2 before p10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,99})", name))]
