"""300W: each image has a `.pts` file of the same stem, whose pixels count from 1."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Format, Sample, Split
from facetasks.data.ingest.files import entries, folded, portable, subfolders
from facetasks.data.ingest.text import numbers, read_lines
from facetasks.errors import UserError
from facetasks.landmarks.formats.annotations import LandmarkFindings
from facetasks.landmarks.formats.scheme_file import choose_scheme
from facetasks.landmarks.schemes import IBUG_68, Scheme
from facetasks.landmarks.settings import LandmarkRead
from facetasks.task import Floats

# The folder that holds the files decides their split and subset.
FOLDERS: dict[str, tuple[Split, str]] = {
    "afw": ("train", ""),
    "trainset": ("train", ""),
    "train": ("train", ""),
    "testset": ("test", "common"),
    "test": ("test", ""),
    "ibug": ("test", "challenge"),
    "01_indoor": ("test", "indoor"),
    "02_outdoor": ("test", "outdoor"),
}
TOP_FOLDERS = "|".join([*FOLDERS, "helen", "lfpw"])
POINTS_NAME, IMAGE_NAME = r".*\.pts", r".*\.(jpe?g|png)"
MAX_DEPTH, PROBES = 3, 5
BENCHMARK = {"train": 3148, "test": 689, "common": 554, "challenge": 135}
PRIVATE_SET = {"test": 600, "indoor": 300, "outdoor": 300}


def annotated_folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    if entries(folder, POINTS_NAME):
        yield folder
    if depth < MAX_DEPTH:
        for path in subfolders(folder):
            yield from annotated_folders(path, depth + 1)


def detect(root: Path) -> bool:
    return bool(entries(root, POINTS_NAME)) or any(any(annotated_folders(top, 1)) for top in entries(root, TOP_FOLDERS))


def read(root: Path, settings: LandmarkRead) -> Dataset:
    found, folders = LandmarkFindings(), list(annotated_folders(root))
    scheme = _scheme(settings.scheme, root, folders)
    for folder in folders:
        if folder.name.lower() in FOLDERS:
            _read_folder(folder, root, scheme, found)
        else:
            names = ", ".join(FOLDERS)
            found.problems.append(f"{folder}: cannot tell training from test faces. Name it one of {names}")
    subsets = {sample.subset for sample in found.samples}
    if subsets & {"common", "challenge"}:  # the download named 300W is another test set, with other scores
        benchmark = [sample for sample in found.samples if sample.subset not in PRIVATE_SET]
        found.skipped["faces of 01_Indoor and 02_Outdoor: evaluate those apart"] += len(found.samples) - len(benchmark)
        found.samples = benchmark
    if subsets >= {"common", "challenge"}:
        found.samples = [replace(s, subset=f"{s.subset}+full") if s.subset else s for s in found.samples]
    official = PRIVATE_SET if subsets <= PRIVATE_SET.keys() else BENCHMARK
    return found.landmark_dataset(scheme, format=FORMAT.name, official=official if scheme == IBUG_68 else {})


def _scheme(given: str | None, root: Path, folders: list[Path]) -> Scheme:
    files, counts = [file for folder in folders for file in entries(folder, POINTS_NAME)[:PROBES]], []
    for file in files:
        with suppress(UserError):  # it is named when it is read
            counts.append(len(read_points(file)))
    count = IBUG_68.count if IBUG_68.count in counts or not any(counts) else max(counts)
    return choose_scheme(given, files[0], count, root)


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
            try:
                points.append(numbers(words, 2, "a point"))
            except ValueError as error:
                raise UserError(f"{file}:{number}: {error}") from None
    return np.array(points) - 1


def _stem(path: Path) -> str:
    return folded(path.stem.replace(" ", ""))  # the download has "image_092 _01"


def _read_folder(folder: Path, root: Path, scheme: Scheme, found: LandmarkFindings) -> None:
    images = {_stem(path): path for path in entries(folder, IMAGE_NAME)}
    annotations = entries(folder, POINTS_NAME)
    place = "".join(f"{part}/" for part, _ in groupby(map(folded, folder.relative_to(root).parts)))  # afw/afw is afw
    split, subset = FOLDERS[folder.name.lower()]
    for file in annotations:
        try:
            with found.at(file):
                if (image := images.get(_stem(file))) is None:
                    raise ValueError("has no image of the same name")
                # AFW and HELEN name a file <photo>_<face>; LFPW's image_0001 is a photo of its own.
                photo = re.sub(r"^(\d+|image_\d+)_\d+$", r"\1", _stem(file).removesuffix("_mirror"))
                sample = Sample(
                    image=image,
                    name=place + portable(image.name),
                    origin=str(file),
                    group=place + photo,
                    label=read_points(file),
                    split=split,
                    subset=subset,
                )
                found.add_face(sample, scheme)
        except UserError as error:
            found.problems.append(str(error))
    labelled = set(map(_stem, annotations))
    for stem, path in images.items():
        if stem not in labelled and stem.endswith("_mirror"):
            found.skipped["mirrored copies with no .pts file"] += 1
        elif stem not in labelled:
            found.problems.append(f"{path}: has no .pts file")


FORMAT = Format(
    name="300w",
    layout="afw/, helen/trainset/, lfpw/testset/, ibug/ and so on, with a .pts file beside each image",
    detect=detect,
    read=read,
    options=("scheme",),
)
