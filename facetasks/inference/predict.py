"""A model's predictions for photos, videos or crops, in batches, while other threads decode the next ones."""

import logging
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facetasks.catalog import runs_own_code
from facetasks.data.crop import crop, crop_faces, render, whole_box
from facetasks.data.ingest.video import is_video
from facetasks.data.store import Images, Labels
from facetasks.errors import UserError
from facetasks.inference.cropping import Cropping
from facetasks.inference.faces.refining import PASSES_A_FACE, Refiner
from facetasks.inference.faces.scenes import Clip, Scenes, batches
from facetasks.inference.faces.tracking import Scene
from facetasks.inference.photos import Photo
from facetasks.inference.pictures import Pictures
from facetasks.inference.runner import Runner, running
from facetasks.task import Floats, Normaliser
from facetasks.training.saved_model import SavedModel

FACES_A_VIDEO = 1000  # a guess, which only tells a large job from a small one
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    """The rows of `predict` for a few images."""

    images: int
    places: list[tuple[str, int | None]]  # each face's file and frame
    values: Floats  # its box, the task's answers, and the head's pose if that was found


def predict_photos(
    model: SavedModel, photos: list[Photo], cropping: Cropping, pictures: Pictures | None
) -> Generator[Answers, None, None]:
    faces = sum(FACES_A_VIDEO if is_video(photo.path) else len(photo.boxes or [None]) for photo in photos)
    shares_threads = not (cropping.landmarks and runs_own_code(cropping.landmarks[0].recipe))
    faces *= (PASSES_A_FACE if cropping.landmarks else 1) if shares_threads else 0
    scenes = Scenes(cropping.search, None if cropping.normaliser else model.data.size, _name_unreadable)
    with ExitStack() as stack:
        runner, refiner = stack.enter_context(running(model, faces)), None
        if cropping.landmarks:
            finder, rule = cropping.landmarks
            own = runner if finder is model else stack.enter_context(running(finder, faces))
            refiner = Refiner(own, rule, finder.data.size)
            scenes.drop_false_faces = refiner.drop_false_faces if shares_threads else None
        clips = stack.enter_context(closing(scenes.clips(photos)))
        predictor = _Predictor(model, runner, refiner, cropping, pictures)
        yield from runner.map(predictor.answers, batches(clips, runner.batch_size))
    if not scenes.tally.total():
        raise UserError("None of the images could be read, or has a box inside it.")
    if doubtful := scenes.tally["doubtful crops"]:
        log.warning("No face was found in %d small images, so each was taken for one face's crop.", doubtful)
    for kind in ("photos", "frames"):
        if empty := scenes.tally[f"{kind} with no face"]:
            advice = " If each is one face's crop, add --crop image." if empty == scenes.tally[kind] else ""
            log.warning("No face was found in %d of %d %s.%s", empty, scenes.tally[kind], kind, advice)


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


def _name_unreadable(path: Path, trouble: str) -> None:
    log.warning("%s%s: %s.", "" if is_video(path) else "Skipped ", path, trouble)


_Predicted = tuple[list[Scene], Labels, Floats]  # for each face: its scene, its prediction, and its head's pose


@dataclass(frozen=True)
class _Predictor:
    model: SavedModel
    runner: Runner
    refiner: Refiner | None
    cropping: Cropping
    pictures: Pictures | None

    def answers(self, scenes: Clip) -> Answers:
        photos = (scene for scene in scenes if len(scene.boxes) and not (scene.is_crop or scene.is_given))
        if self.cropping.refusal and (photo := next(photos, None)):
            raise UserError(
                f"{photo.path} is a whole photo, and {self.cropping.refusal}. "
                "If the training images were like this one, add --crop image."
            )
        if not (found := self._predict(scenes)):
            return Answers(len(scenes), [], np.empty((0, 0)))
        owners, faces, heads = found
        if self.pictures:
            for scene in dict.fromkeys(owners):
                self.pictures.draw(scene, faces[np.flatnonzero([owner is scene for owner in owners])])
        values = np.column_stack([faces.box, self.model.task.answers(faces).reshape(len(faces), -1), heads])
        return Answers(len(scenes), [(str(scene.path), scene.frame) for scene in owners], values)

    def _predict(self, scenes: Clip) -> _Predicted | None:
        if not (owners := [scene for scene in scenes for _ in scene.boxes]):
            return None
        if self.refiner:
            self.refiner.refine(scenes)
        if self.cropping.normaliser:
            return self._normalised(scenes, self.cropping.normaliser)
        boxes, names = np.concatenate([scene.boxes for scene in scenes]), [str(scene.path) for scene in owners]
        if self.refiner:
            points = np.concatenate([scene.points for scene in scenes if len(scene.boxes)])
            faces = replace(as_labels(self.model, points, boxes, names), label=points)
        else:
            faces = as_labels(self.model, self._as_boxed(owners, boxes), boxes, names)
        return owners, faces, np.empty((len(owners), 0))

    def _as_boxed(self, owners: list[Scene], boxes: Floats) -> Floats:
        """Cut as the model's store was, so that the network sees what `evaluate` shows it."""
        data = self.model.data
        side = data.size if owners[0].is_crop else data.side  # a bare crop has no surroundings to give a margin
        crops = crop_faces((scene.picture for scene in owners), boxes, data.size, side)
        return self.runner.predict(crops, data.size / side)

    def _normalised(self, scenes: Clip, normaliser: Normaliser) -> _Predicted | None:
        size, posed = self.model.data.size, []
        for scene in scenes:
            for box, points in zip(scene.boxes, scene.points, strict=True):
                try:
                    posed.append((scene, box, normaliser.face(points, scene.picture.size)))
                except ValueError as error:
                    log.warning("Skipped a face of %s: %s.", scene.path, error)
        if not posed:
            return None
        owners, boxes, faces = map(list, zip(*posed, strict=True))
        views = (render(scene.picture.pixels, face.view, size) for scene, _, face in posed)
        crops = np.stack([crop(view, whole_box(*view.shape[:2]), size, size) for view in views])
        labels = as_labels(self.model, self.runner.predict(crops), np.array(boxes))
        gaze = np.array([face.in_camera_frame(label) for face, label in zip(faces, labels.label, strict=True)])
        return owners, replace(labels, label=gaze), np.array([face.head for face in faces])
