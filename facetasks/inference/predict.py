"""A model's predictions for photos or crops, in batches, while other threads decode the next photos."""

import logging
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from facetasks.data.crop import crop, lies_outside, whole_box
from facetasks.data.dataset import Image
from facetasks.data.images import DecodedImage, ImageFile
from facetasks.data.store import Images, Labels, Manifest
from facetasks.data.threads import cores, in_order
from facetasks.inference.photos import Box, Photo, count_faces
from facetasks.inference.runner import Runner, running
from facetasks.task import Floats
from facetasks.training.saved_model import SavedModel

PHOTOS_AHEAD = 64
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FaceCrop:
    """One face cut from a photo, ready for the network."""

    path: Path
    box: Box
    pixels: Image


def predict_photos(model: SavedModel, photos: list[Photo]) -> Generator[Labels, None, None]:
    """A batch at a time, with each photo's path as `name` and the prediction as `label`."""
    with running(model, count_faces(photos)) as runner:
        cut = in_order(partial(_cut, data=model.data), photos, cores(), PHOTOS_AHEAD)  # OpenCV releases the GIL
        yield from runner.map(partial(_predict, model, runner), _batches(cut, runner.batch_size))


def predict_crops(model: SavedModel, crops: Images) -> Floats:
    """From square uint8 crops to predictions in the form of the task's targets."""
    with running(model, len(crops)) as runner:
        return np.concatenate(list(runner.map(runner.predict, runner.batches(crops))))


def as_labels(model: SavedModel, predictions: Floats, boxes: Floats, names: list[str] | None = None) -> Labels:
    blank = np.full(len(boxes), "")
    columns = {"name": blank if names is None else np.array(names), "group": blank, "split": blank, "subset": blank}
    frames = Labels(
        **columns,
        label=predictions.astype(float),
        box=boxes.astype(float),
        image_hash=np.zeros(len(boxes), np.int64),
        scheme=model.data.scheme,
    )
    return replace(frames, label=model.task.to_labels(predictions, frames).astype(float))


def _predict(model: SavedModel, runner: Runner, faces: list[FaceCrop]) -> Labels:
    predictions = runner.predict(np.stack([face.pixels for face in faces]), model.data.size / len(faces[0].pixels))
    return as_labels(model, predictions, np.array([face.box for face in faces]), [str(face.path) for face in faces])


def _batches(photos: Iterable[list[FaceCrop]], size: int) -> Iterator[list[FaceCrop]]:
    """A photo's faces stay together."""
    batch: list[FaceCrop] = []
    for faces in photos:
        batch += faces
        if len(batch) >= size:
            yield batch
            batch = []
    if batch:
        yield batch


def _decoded(photo: Photo, size: int) -> DecodedImage:
    if photo.pixels is not None:
        return DecodedImage.of(photo.pixels)
    file = ImageFile(photo.path)
    return file.decode(min(file.spare(box, size) for box in photo.boxes or [None]))  # type: ignore[list-item]


def _cut(photo: Photo, data: Manifest) -> list[FaceCrop]:
    """Cut as the model's store was, so that the network sees what `evaluate` shows it."""
    try:
        picture = _decoded(photo, data.size)
    except ValueError as error:
        log.warning("Skipped %s: %s.", photo.path, error)
        return []
    side = data.side if photo.boxes else data.size  # a bare crop has no surroundings to give a margin
    frame, faces = whole_box(*picture.size), []
    for box in photo.boxes or [frame]:
        if lies_outside(box, frame):
            log.warning("Skipped a box of %s: it lies outside the image.", photo.path)
        else:
            faces.append(FaceCrop(photo.path, box, crop(picture.pixels, picture.reduce(box), data.size, side)))
    return faces
