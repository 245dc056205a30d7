"""A model's answers for photos, in batches, while other threads decode the next ones."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from facetasks.data.augment import plain_view
from facetasks.data.crop import crop, whole_box
from facetasks.data.dataset import Image
from facetasks.data.images import ImageFile
from facetasks.data.store import Images, Labels, Manifest
from facetasks.errors import UserError
from facetasks.inference.faces import Box, Photo
from facetasks.task import Floats
from facetasks.training.saved_model import SavedModel

BATCH_SIZE, PHOTOS_AHEAD = 32, 64
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Face:
    path: Path
    box: Box
    pixels: Image


def predict_photos(model: SavedModel, photos: Iterable[Photo]) -> Iterator[Labels]:
    """A batch at a time, with each photo's path as `name` and the prediction as `label`."""
    batch: list[Face] = []
    any_read = False
    for faces in _faces(photos, model.data):
        batch, any_read = batch + faces, True
        if len(batch) >= BATCH_SIZE:  # a photo's faces stay together
            yield _predict(model, batch)
            batch = []
    if batch:
        yield _predict(model, batch)
    if not any_read:
        raise UserError("None of the images could be read.")


@torch.no_grad()
def predict_crops(model: SavedModel, crops: Images, box_share: float = 1) -> Floats:
    """From square uint8 crops whose middle is the box, to predictions in the form of the task's targets."""
    device, size = model.network.pixel_mean.device, model.recipe.model.image_size
    batches = (
        torch.tensor(crops[start : start + BATCH_SIZE], device=device) for start in range(0, len(crops), BATCH_SIZE)
    )
    return (
        torch.cat([model.network.decode(model.network(plain_view(batch, box_share, size))) for batch in batches])
        .cpu()
        .numpy()
    )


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


def _predict(model: SavedModel, faces: list[Face]) -> Labels:
    predictions = predict_crops(
        model, np.stack([face.pixels for face in faces]), model.data.size / len(faces[0].pixels)
    )
    return as_labels(model, predictions, np.array([face.box for face in faces]), [str(face.path) for face in faces])


def _faces(photos: Iterable[Photo], data: Manifest) -> Iterator[list[Face]]:
    """The faces of each photo that can be read, in order."""
    waiting: deque[Future[list[Face]]] = deque()
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # OpenCV releases the GIL
        for photo in photos:
            waiting.append(pool.submit(_cut, photo, data))
            if len(waiting) > PHOTOS_AHEAD and (faces := waiting.popleft().result()):
                yield faces
        yield from filter(None, (future.result() for future in waiting))


def _cut(photo: Photo, data: Manifest) -> list[Face]:
    """Cut as the model's store was, so that the network sees what `evaluate` shows it."""
    try:
        file = ImageFile(photo.path)
        picture = file.decode(min(file.spare(box, data.size) for box in photo.boxes or [None]))  # type: ignore[list-item]
    except ValueError as error:
        log.warning("Skipped %s: %s.", photo.path, error)
        return []
    side = data.side if photo.boxes else data.size  # a bare crop has no surroundings to give a margin
    frame, faces = whole_box(*picture.size), []
    for box in photo.boxes or [frame]:
        if (box[:2] >= frame[2:]).any() or (box[2:] <= frame[:2]).any():
            log.warning("Skipped a box of %s: it lies outside the image.", photo.path)
        else:
            faces.append(Face(photo.path, box, crop(picture.pixels, picture.reduce(box), data.size, side)))
    return faces
