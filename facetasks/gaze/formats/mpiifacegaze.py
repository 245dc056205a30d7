"""Raw MPIIFaceGaze: `pXX/pXX.txt` describes the webcam photos beside it, which are normalised here."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Findings, Format, Sample
from facetasks.data.ingest.files import Finder, child, entries, folded, portable
from facetasks.data.ingest.text import numbers, read_lines
from facetasks.gaze.formats.checks import gaze_dataset
from facetasks.gaze.geometry import ROTATION_ONLY, rotation_matrix
from facetasks.gaze.normalise import CROP_RULE, Camera, normalise
from facetasks.gaze.photos.rig import read_calibration
from facetasks.gaze.settings import GazeRead

NUMBERS = 26  # between the path and the side
HEAD, CENTRE, TARGET = slice(14, 17), slice(20, 23), slice(23, 26)
SIDES = ("left", "right")
COUNTS, LISTED_COUNTS = {"people": 15, "train": 37_667}, {"people": 15, "train": 45_000}


def person_folders(root: Path) -> list[Path]:
    """A sample list is also a `pXX.txt`, but lies in no folder of that name."""
    return [folder for folder in (root, *entries(root, r"p\d+")) if _labels_in(folder)]


def _labels_in(folder: Path) -> Path | None:
    return next((file for file in entries(folder, r"p\d+\.txt") if folded(file.stem) == folded(folder.name)), None)


def read(root: Path, settings: GazeRead) -> Dataset:
    found, convention = Findings(), settings.convention or ROTATION_ONLY
    for folder in person_folders(root):
        faces = _faces(folder, _camera(folder, settings.undistort), convention, found)
        if settings.sample_lists:
            _add_listed(child(Path(settings.sample_lists), f"{folder.name}.txt"), faces, found)
        else:
            for sample in filter(None, faces.values()):
                found.add(sample)
    return gaze_dataset(
        found,
        format=FORMAT.name,
        convention=convention,
        crop_rule=f"{CROP_RULE}, undistorted" if settings.undistort else CROP_RULE,
        official=LISTED_COUNTS if settings.sample_lists else COUNTS,
    )


def _camera(folder: Path, undistort: bool) -> Camera:
    camera = read_calibration(child(child(folder, "Calibration"), "Camera.mat")).camera
    return camera if undistort else replace(camera, distortion=None)


def _rows(file: Path, fields_after_path: int, found: Findings) -> Iterator[tuple[str, str, list[str]]]:
    """Each line's place, image path and other fields, the last of which is a side."""
    for number, line in found.each(file, read_lines(file)):
        path, *fields = line.rsplit(None, fields_after_path)
        if len(fields) == fields_after_path and fields[-1].lower() in SIDES:
            yield f"{file}:{number}", portable(path), fields
        else:
            found.problems.append(
                f"{file}:{number}: has {len(line.split())} fields, and should have {fields_after_path + 1}, "
                "parted by spaces: the image first, and left or right last"
            )


def _faces(folder: Path, camera: Camera, convention: str, found: Findings) -> dict[str, Sample | None]:
    """By image path. A bad row is None."""
    faces: dict[str, Sample | None] = {}
    finder, person = Finder(folder), folder.name.lower()
    for origin, path, fields in _rows(_labels_in(folder) or folder, NUMBERS + 1, found):
        with found.at(origin):
            if earlier := faces.setdefault(folded(path), None):
                raise ValueError(f"{path} is already in {earlier.origin}")
            values = np.array(numbers(fields[:-1], NUMBERS, "the line"))
            view, gaze = normalise(camera, rotation_matrix(values[HEAD]), values[CENTRE], values[TARGET], convention)
            faces[folded(path)] = Sample(
                image=finder.find(path), name=f"{person}/{path}", origin=origin, group=person, label=gaze, view=view
            )
    return faces


def _add_listed(file: Path, faces: dict[str, Sample | None], found: Findings) -> None:
    """MPIIGaze's lists repeat some images, and mirror the rows that say right."""
    unlisted = set(faces)
    for origin, path, (side,) in _rows(file, 1, found):
        unlisted.discard(folded(path))
        if folded(path) not in faces:
            found.problems.append(f"{origin}: {path} is not in the dataset's own {file.name}")
        elif (sample := faces[folded(path)]) and sample.view:
            mirror = replace(sample, view=replace(sample.view, mirrored=True), label=sample.label * [1, -1])
            found.add(mirror if side.lower() == "right" else sample)
    found.skipped["images that are in no sample list"] += len(unlisted)


FORMAT = Format(
    name="mpiifacegaze",
    layout="pXX/pXX.txt, pXX/dayNN/ and pXX/Calibration/Camera.mat",
    detect=lambda root: bool(person_folders(root)),
    read=read,
    options=("convention", "sample_lists", "undistort"),
)
