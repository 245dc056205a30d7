"""The three HDF5 layouts of normalised faces. All are BGR, with rotation-only pitch and yaw."""

from pathlib import Path
from typing import Any

import numpy as np

from facetasks.data.dataset import Dataset, Findings, Format, Image, Sample, Split, natural_order
from facetasks.data.ingest.files import entries, files_at
from facetasks.data.ingest.hdf5 import has_key, open_hdf5, read_array, read_pixels, unpacker
from facetasks.errors import UserError
from facetasks.gaze.formats.checks import fixed_convention, gaze_dataset
from facetasks.gaze.formats.mpiifacegaze import LISTED_COUNTS
from facetasks.gaze.settings import GazeRead
from facetasks.task import Floats

MAT_NAME, HDF5_NAME = r"p\d+\.mat", r".*\.(h5|hdf5)"


def _add_rows(found: Findings, file: Path, gazes: Floats, images: Any, split: Split = "train") -> None:
    """One person's file, with a row a face."""
    if len(images) != len(gazes) or not len(gazes):
        raise ValueError(f"it has {len(images)} images and {len(gazes)} labels")
    person = file.stem.lower()
    for row, gaze in enumerate(gazes):
        origin, name = f"{file}, row {row}", f"{person}/{row}"
        found.add(Sample(image=file, frame=row, name=name, origin=origin, group=person, label=gaze, split=split))


def read_mat(root: Path, settings: GazeRead) -> Dataset:
    found, convention = Findings(), fixed_convention(settings, root)
    for path in files_at(root, MAT_NAME):
        with open_hdf5(path) as file:
            _add_rows(found, path, read_array(file, "Data/label", (None, 16))[:, :2], file["Data/data"])

    def picture(file: Any, row: int) -> Image:
        return read_pixels(file["Data/data"], row).transpose(1, 2, 0)[..., ::-1]

    return gaze_dataset(found, format=MAT.name, convention=convention, unpack=unpacker(picture), official=LISTED_COUNTS)


def xgaze_files(root: Path) -> list[Path]:
    places = (root, *entries(root, "train|test"))
    return [path for place in places for path in files_at(place, HDF5_NAME) if has_key(path, "face_patch")]


def read_xgaze(root: Path, settings: GazeRead) -> Dataset:
    found, convention = Findings(), fixed_convention(settings, root)
    for path in xgaze_files(root):
        with open_hdf5(path) as file:
            if "face_gaze" in file:
                split: Split = "test" if path.parent.name.lower() == "test" else "train"
                _add_rows(found, path, read_array(file, "face_gaze", (None, 2)), file["face_patch"], split)
            else:
                found.skipped["faces in files that have no gaze labels"] += len(file["face_patch"])
    unpack = unpacker(lambda file, row: read_pixels(file["face_patch"], row)[..., ::-1])
    return gaze_dataset(found, format=XGAZE.name, convention=convention, unpack=unpack)


def _people_in(file: Any, having: str) -> list[str]:
    return sorted((name for name in file if f"{name}/{having}" in file), key=natural_order)


def person_group_files(root: Path) -> list[Path]:
    """The files of faces. Those of eyes alone count only when there are no others, to be refused by name."""
    faces: list[Path] = []
    eyes: list[Path] = []
    for path in files_at(root, HDF5_NAME):
        with open_hdf5(path) as file:
            if people := _people_in(file, "gaze"):
                is_faces = hasattr(file[f"{people[0]}/gaze"], "keys")
                (faces if is_faces else eyes).append(path)
    return faces or eyes


def read_person_groups(root: Path, settings: GazeRead) -> Dataset:
    found, convention = Findings(), fixed_convention(settings, root)
    for path in person_group_files(root):
        with open_hdf5(path) as file:
            for person in _people_in(file, "gaze"):
                gazes = file[f"{person}/gaze"]
                if not hasattr(gazes, "keys"):
                    raise UserError(f"{path} holds eye crops, and the models need faces. Use MPIIFaceGaze.h5.")
                for key in sorted({*gazes, *file[f"{person}/image"]}, key=natural_order):
                    with found.at(origin := f"{path}, {person}/gaze/{key}"):
                        if key not in gazes:
                            raise ValueError("the image has no label")
                        gaze, frame = read_array(gazes, key, (2,)), f"{person}/image/{key}"
                        name = f"{person}/{key}"
                        found.add(Sample(image=path, frame=frame, name=name, origin=origin, group=person, label=gaze))
    unpack = unpacker(lambda file, key: np.flip(read_pixels(file[key]), -1))
    return gaze_dataset(found, format=PERSON_GROUPS.name, convention=convention, unpack=unpack, official=LISTED_COUNTS)


MAT = Format(
    name="mpiifacegaze-mat",
    layout="p00.mat to p14.mat",
    detect=lambda root: bool(files_at(root, MAT_NAME)),
    read=read_mat,
    options=("convention",),
)
XGAZE = Format(
    name="eth-xgaze",
    layout="a .h5 file a person, with face_patch and face_gaze, perhaps in train/",
    detect=lambda root: bool(xgaze_files(root)),
    read=read_xgaze,
    options=("convention",),
)
PERSON_GROUPS = Format(
    name="pytorch-mpiigaze",
    layout="a .h5 file with /pXX/image/NNNN and /pXX/gaze/NNNN",
    detect=lambda root: bool(person_group_files(root)),
    read=read_person_groups,
    options=("convention",),
)
