"""COFW: MATLAB v7.3 files that hold the images too. Pixels count from 1, and arrays are stored transposed."""

from pathlib import Path
from typing import Any

import numpy as np

from facetasks.data.dataset import Dataset, Format, Image, Sample, Split
from facetasks.data.ingest.files import files_at
from facetasks.data.ingest.hdf5 import open_hdf5, read_array, read_pixels, unpacker
from facetasks.landmarks.formats.annotations import LandmarkFindings, box_at
from facetasks.landmarks.schemes import COFW_29
from facetasks.landmarks.settings import LandmarkRead

KEY_ENDINGS: dict[Split, str] = {"train": "Tr", "test": "T"}


def label_files(root: Path) -> dict[Split, Path]:
    """The colour files where they are, else the grey ones."""
    found = {s: files_at(root, rf"COFW_{s}_color\.mat") or files_at(root, rf"COFW_{s}\.mat") for s in KEY_ENDINGS}
    return {split: files[0] for split, files in found.items() if files}


def read(root: Path, settings: LandmarkRead) -> Dataset:
    found, count = LandmarkFindings(), COFW_29.count
    for split, path in label_files(root).items():
        ending = KEY_ENDINGS[split]
        with open_hdf5(path) as file:
            faces = file[f"Is{ending}"].shape[1]
            points = read_array(file, f"phis{ending}", (3 * count, faces))[: 2 * count].T.reshape(faces, 2, count)
            boxes = read_array(file, f"bboxes{ending}", (4, faces)).T
        for row in range(faces):
            with found.at(origin := f"{path}, face {row + 1}"):
                name = f"{split}/{row + 1}"
                sample = Sample(
                    image=path,
                    frame=row,
                    name=name,
                    origin=origin,
                    group=name,
                    label=points[row].T - 1,
                    box=box_at(*boxes[row]) - 1,
                    split=split,
                )
                found.add_face(sample, COFW_29)
    official = {"train": 1345, "test": 507}
    return found.landmark_dataset(COFW_29, format=FORMAT.name, unpack=unpacker(_picture), official=official)


def _picture(file: Any, row: int) -> Image:
    split = "test" if "test" in Path(file.filename).name.lower() else "train"
    pixels = read_pixels(file[file[f"Is{KEY_ENDINGS[split]}"][0, row]]).T  # type: ignore[index]
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels


FORMAT = Format(
    name="cofw",
    layout="COFW_train_color.mat and COFW_test_color.mat",
    detect=lambda root: bool(label_files(root)),
    read=read,
)
