"""WFLW: a line a face, with 98 points, a rectangle, six flags and the path under `WFLW_images/`."""

from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Format, Sample
from facetasks.data.ingest.files import Finder, child, entries, files_at, folded, portable
from facetasks.data.ingest.text import numbers, read_lines
from facetasks.errors import UserError
from facetasks.landmarks.formats.annotations import (
    LandmarkFindings,
    misses_its_face,
    scaled_box,
    split_and_subset,
    tight_box,
)
from facetasks.landmarks.schemes import WFLW_98
from facetasks.landmarks.settings import LandmarkRead

SUBSETS = {"pose": 326, "expression": 314, "illumination": 698, "makeup": 206, "occlusion": 736, "blur": 773}
COORDINATES, BOX_SCALE = 2 * WFLW_98.count, 1.2
FEW, MOST_MENDED = 2, 0.005  # with more rectangles astray, the list is of another form
# The files of `list_98pt_test/` repeat the test faces with no rectangle or flags, so they are the second choice.
LISTS = {
    r"list_98pt_rect_attr_(train|test)\.txt": COORDINATES + 4 + len(SUBSETS),
    r"list_98pt_test\w*\.txt": COORDINATES,
}


def label_files(root: Path) -> tuple[list[Path], int]:
    """And how many numbers their lines hold."""
    annotations = [root, *entries(root, "WFLW_annotations")]
    places = annotations + [folder for above in annotations for folder in entries(above, r"list_98pt\w*")]
    found = ((files_at(place, name), width) for name, width in LISTS.items() for place in places)
    return next(((files, width) for files, width in found if files), ([], 0))


def read(root: Path, settings: LandmarkRead) -> Dataset:
    (files, width), found = label_files(root), LandmarkFindings()
    folders = (child(above, "WFLW_images") for above in files[0].parents[:3])
    if (images := next(filter(Path.is_dir, folders), None)) is None:
        raise UserError(f"{files[0]} has no WFLW_images folder beside it or above it.")
    finder = Finder(next(iter(entries(images, "WFLW_images")), images))
    mended: list[str] = []
    for file in sorted(found.files_to_read(root, files), key=lambda file: "train" not in file.name.lower()):
        place = split_and_subset(file, files)
        for number, line in found.each(file, read_lines(file)):
            with found.at(origin := f"{file}:{number}"):
                *fields, path = line.split(None, width)
                if len(fields) < width:
                    raise ValueError(f"has {len(fields) + 1} fields, and should have {width + 1}, parted by spaces")
                values, name = np.array(numbers(fields, width, "the line")), portable(path)
                flat, rectangle, flags = np.split(values, [COORDINATES, COORDINATES + 4])
                if not set(flags) <= {0, 1}:
                    raise ValueError(f"the six flags should each be 0 or 1, not {' '.join(fields[-6:])}")
                subsets = [subset for subset, flag in zip(SUBSETS, flags, strict=False) if flag]
                points = flat.reshape(-1, 2)
                box = scaled_box(rectangle[:2], rectangle[2:], BOX_SCALE) if len(rectangle) else None
                if box is not None and misses_its_face(box, points):  # as in a few rows of the official list
                    box = tight_box(points)
                    mended.append(f"{file.name}:{number}")
                sample = Sample(
                    image=finder.find(name),
                    name=name,
                    origin=origin,
                    group=folded(name),
                    label=points,
                    box=box,
                    split=place["split"],
                    subset="+".join(subsets) or place["subset"].replace("largepose", "pose"),
                )
                found.add_face(sample, WFLW_98, f"the given rectangle x{BOX_SCALE}")
    if len(mended) > max(FEW, MOST_MENDED * len(found.samples)):
        raise UserError(f"{mended[0]}: the rectangle misses its face, as do {len(mended) - 1} more. Are they corners?")
    found.notes += [f"{origin}: the rectangle misses its face, which gets its points' tight box." for origin in mended]
    return found.landmark_dataset(WFLW_98, format=FORMAT.name, official={"train": 7500, "test": 2500} | SUBSETS)


FORMAT = Format(
    name="wflw",
    layout="WFLW_images/ and WFLW_annotations/list_98pt_rect_attr_train_test/",
    detect=lambda root: bool(label_files(root)[0]),
    read=read,
    parts=("wflw_images",),
)
