"""COCO-style JSON, as MMPose writes it. Coordinates are used as given."""

import json
import re
from array import array
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetasks.data.dataset import Dataset, Format, Sample
from facetasks.data.ingest.files import Finder, child, files_at, folded, mentions, portable
from facetasks.data.ingest.splits import here_or_by_split, split_in_name
from facetasks.data.ingest.text import numbers, read_text
from facetasks.errors import UserError
from facetasks.landmarks.formats.annotations import GIVEN_RULE, LandmarkFindings, box_at, scaled_box, split_and_subset
from facetasks.landmarks.formats.scheme_file import choose_scheme
from facetasks.landmarks.schemes import Scheme
from facetasks.landmarks.settings import LandmarkRead

MAX_BYTES = 256 * 2**20  # JSON is parsed whole, at several times its size
SCALE_PIXELS, SQUARE_SCALE = 200, 1.25
FACE = re.compile("(?<!sur)fac(e|ial)", re.IGNORECASE)

Entry = dict[str, Any]


def label_files(root: Path) -> list[Path]:
    def with_keypoints(place: Path) -> list[Path]:
        return [file for file in files_at(place, r".*\.json") if mentions(file, b'"keypoints"')]

    return here_or_by_split(root, lambda place: with_keypoints(place) or with_keypoints(child(place, "annotations")))


def read(root: Path, settings: LandmarkRead) -> Dataset:
    found, scheme = LandmarkFindings(), None
    files = _less_private_set(found.files_to_read(root, label_files(root)), found)
    for file in files:
        images, annotations, categories = _load(file)
        others = _other_categories(file, annotations, categories)
        faces = (entry.get("keypoints") for entry in annotations if _id(entry.get("category_id")) not in others)
        counts = [len(flat) // 3 for flat in faces if isinstance(flat, list | array)]
        scheme = scheme or choose_scheme(settings.scheme, file, mode([c for c in counts if c] or [0]))
        names = [portable(str(image.get("file_name"))) for image in images.values()]
        near = [file.parent, file.parent.parent]
        finder = Finder.near(
            file, [*near, *(child(folder, name) for folder in near for name in ("images", file.stem))], names
        )
        place = split_and_subset(file, files)
        for index, entry in enumerate(found.each(file, annotations), 1):
            if category := others.get(_id(entry.get("category_id"))):
                found.skipped[f"annotations of the category {category}"] += 1
                continue
            with found.at(origin := f"{file}, annotation {index} (id {str(entry.get('id'))[:40]})"):
                _add(entry, images, origin, finder, place, scheme, found)
    assert scheme
    return found.landmark_dataset(scheme, format=FORMAT.name)


def _less_private_set(files: list[Path], found: LandmarkFindings) -> list[Path]:
    """In MMPose's 300W, `valid` is the benchmark and `test` another set."""
    of_300w = {file: split_in_name(file)[0] for file in files if "300w" in file.name.lower()}
    private = [file for file, split in of_300w.items() if split == "test" and "val" in of_300w.values()]
    found.notes += [f"{file.name} was not read: it is 300W's private set. Evaluate it apart." for file in private]
    return [file for file in files if file not in private]


def _load(file: Path) -> tuple[dict[str, Entry], list[Entry], list[Entry]]:
    """Its images by id, its annotations and its categories."""
    try:
        content = json.loads(read_text(file, MAX_BYTES), object_hook=_packed)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON: {error}") from None
    images, annotations = (content.get(key) if isinstance(content, dict) else None for key in ("images", "annotations"))
    if not (isinstance(images, list) and isinstance(annotations, list)):
        raise UserError(f"{file} needs the lists images and annotations.")
    if not all(isinstance(entry, dict) for entry in images + annotations):
        raise UserError(f"{file}: each of its images and annotations should be an object.")
    by_id: dict[str, Entry] = {}
    for image in images:
        if by_id.setdefault(_id(image.get("id")), image).get("file_name") != image.get("file_name"):
            raise UserError(f"{file}: two images have the id {image.get('id')}.")
    categories = content.get("categories")
    return by_id, annotations, [c for c in categories if isinstance(c, dict)] if isinstance(categories, list) else []


def _other_categories(file: Path, annotations: list[Entry], categories: list[Entry]) -> dict[str, str]:
    """The name of each category that is not of faces, by its id."""
    used = {_id(entry.get("category_id")) for entry in annotations if entry.get("keypoints")}
    names = {_id(category.get("id")): str(category.get("name"))[:40] or "with no name" for category in categories}
    points = {
        _id(c.get("id")): c.get("keypoints") for c in categories if c.get("keypoints") or _id(c.get("id")) in used
    }
    faces = [id for id in points if FACE.search(names[id])]
    if not faces and len({repr(points[id]) for id in points if id in used}) > 1:
        listed = ", ".join(names[id] for id in list(points)[:10])
        raise UserError(f"{file} has the categories {listed}, with different points. Put face in the name of one.")
    return {id: name for id, name in names.items() if points and id not in (faces or points)}


def _packed(entry: Entry) -> Entry:
    """Points as an array take a quarter of a list's memory. What is not numbers is left for its check to name."""
    if isinstance(entry.get("keypoints"), list):
        with suppress(TypeError, OverflowError):
            entry["keypoints"] = array("d", entry["keypoints"])
    return entry


def _id(value: Any) -> str:
    return str(value).removesuffix(".0")


def _numbers(entry: Entry, key: str, count: int) -> NDArray[np.float64]:
    value = entry.get(key)
    return np.array(numbers(value if isinstance(value, list | array) else [value], count, key))


def _add(
    entry: Entry,
    images: dict[str, Entry],
    origin: str,
    finder: Finder,
    place: Entry,
    scheme: Scheme,
    found: LandmarkFindings,
) -> None:
    flat = entry.get("keypoints")
    if entry.get("iscrowd") in (1, "1") or (isinstance(flat, array) and not any(flat)):
        found.skipped["annotations of a crowd, or with no points"] += 1
        return
    image = images.get(_id(entry.get("image_id")), {})
    if not isinstance(image.get("file_name"), str):
        raise ValueError(f"no image has the id {_id(entry.get('image_id'))[:40]} and a file_name")
    points = _numbers(entry, "keypoints", 3 * scheme.count).reshape(-1, 3)
    name, (box, rule) = portable(image["file_name"]), _box(entry)
    size = [int(_numbers(image, key, 1)[0]) for key in ("width", "height") if image.get(key)]
    sample = Sample(
        image=finder.find(name),
        name=name,
        origin=origin,
        group=folded(name),
        label=np.where(points[:, 2:] == 0, np.nan, points[:, :2]),  # v = 0 is unlabelled
        box=box,
        stated_size=(size[0], size[1]) if len(size) == 2 else None,
        **place,
    )
    found.add_face(sample, scheme, rule)


def _box(entry: Entry) -> tuple[NDArray[np.float64] | None, str]:
    if entry.get("center") and (scale := entry.get("scale")):  # preferred, as some real bboxes are wrong
        centre = _numbers(entry, "center", 2)
        reach = _numbers(entry, "scale", 2 if isinstance(scale, list) else 1) * SCALE_PIXELS / 2
        return scaled_box(centre - reach, centre + reach, SQUARE_SCALE), f"the given square x{SQUARE_SCALE}"
    return box_at(*_numbers(entry, "bbox", 4)) if entry.get("bbox") else None, GIVEN_RULE


FORMAT = Format(
    name="coco",
    layout="COCO-style .json with keypoints, beside the images or in annotations/",
    detect=lambda root: bool(label_files(root)),
    read=read,
    options=("scheme",),
    general=True,
)
