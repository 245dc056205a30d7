"""300W: each image has a `.pts` file of the same stem, whose pixels count from 1."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Format, Sample, Split, visible_entries
from facetasks.data.text import numbers, read_lines
from facetasks.errors import UserError
from facetasks.landmarks.schemes import IBUG_68
from facetasks.task import Floats

# The folder that holds the files decides their split and subset.
FOLDERS: dict[str, tuple[Split, str]] = {
    "afw": ("train", ""),
    "trainset": ("train", ""),
    "testset": ("test", "common"),
    "ibug": ("test", "challenge"),
    "01_indoor": ("test", "indoor"),
    "02_outdoor": ("test", "outdoor"),
}
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
MAX_DEPTH = 3
BOX_SCALE, MARGIN = 1.1, 1.5


def annotated_folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    entries = visible_entries(folder)
    if any(path.suffix.lower() == ".pts" for path in entries):
        yield folder
    if depth < MAX_DEPTH:
        for path in entries:
            if path.suffix.lower() not in (".pts", *IMAGE_SUFFIXES) and path.is_dir():
                yield from annotated_folders(path, depth + 1)


def read(root: Path) -> Dataset:
    samples: list[Sample] = []
    problems: list[str] = []
    for folder in annotated_folders(root):
        if folder.name.lower() not in FOLDERS:
            problems.append(f"{folder}: cannot tell training from test faces. Name it one of {', '.join(FOLDERS)}")
            continue
        entries = visible_entries(folder)
        images = {_stem(path): path for path in entries if path.suffix.lower() in IMAGE_SUFFIXES}
        annotations = [path for path in entries if path.suffix.lower() == ".pts"]
        for file in annotations:
            try:
                samples.append(_sample(file, images.get(_stem(file)), root))
            except (ValueError, UserError) as error:
                problems.append(str(error))
        labelled = {_stem(file) for file in annotations}
        unlabelled = (path for stem, path in images.items() if stem not in labelled)
        problems += [f"{path}: has no .pts file" for path in unlabelled if not path.stem.endswith("_mirror")]
    return Dataset(
        task="landmarks",
        format=FORMAT.name,
        samples=samples,
        convention=IBUG_68.name,
        crop_rule=f"the tight box of the true points x{BOX_SCALE}, stretched to a square",
        size=256,
        margin=MARGIN,
        join_twins=True,
        problems=problems,
    )


def read_points(file: Path) -> Floats:
    """The points, counted from 0."""
    points = []
    for number, line in read_lines(file):
        line = line.strip("{} \t")
        if line and not re.match(r"(?i)(version|n_points)\s*:", line):
            words = line.replace(";", " ").split()
            # "1,5 2,5" has decimal commas; in "1.5,2.5" and "1, 2" the comma parts the two.
            decimal_commas = len(words) == 2 and not words[0].endswith(",")
            words = [w.replace(",", ".") for w in words] if decimal_commas else line.replace(",", " ").split()
            points.append(numbers(words, 2, f"{file}:{number}: a point"))
    if len(points) != IBUG_68.count:
        raise ValueError(f"{file}: has {len(points)} points, and 300W has {IBUG_68.count}")
    return np.array(points) - 1


def _stem(path: Path) -> str:
    return path.stem.replace(" ", "").lower()  # the download has "image_092 _01"


def _sample(file: Path, image: Path | None, root: Path) -> Sample:
    if image is None:
        raise ValueError(f"{file}: has no image of the same name")
    points = read_points(file)
    low, high = points.min(axis=0), points.max(axis=0)
    left_corner, right_corner = (points[end] for end in IBUG_68.outer_eye_corners)
    if (high - low).min() < 1 or (left_corner == right_corner).all():
        raise ValueError(f"{file}: the points do not span a face")
    reach = (high - low) * BOX_SCALE / 2
    folder = file.parent.relative_to(root)
    # AFW and HELEN name a file <photo>_<face>; LFPW's image_0001 is a photo of its own.
    photo = re.sub(r"^(\d+|image_\d+)_\d+$", r"\1", _stem(file))
    split, subset = FOLDERS[file.parent.name.lower()]
    return Sample(
        image=image,
        name=(folder / image.name).as_posix(),
        origin=str(file),
        group=(folder / photo).as_posix(),
        label=points,
        box=np.concatenate([(low + high) / 2 - reach, (low + high) / 2 + reach]),
        split=split,
        subset=subset,
    )


FORMAT = Format(
    name="300w",
    layout="afw/, helen/trainset/, lfpw/testset/, ibug/ and so on, with a .pts file beside each image",
    detect=lambda root: any(annotated_folders(root)),
    read=read,
)
