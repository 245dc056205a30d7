"""Let a landmark model redo each box from its own points, until the box is like those that it was trained on."""

from dataclasses import dataclass

import numpy as np

from facetasks.data.crop import crop
from facetasks.data.images import DecodedImage
from facetasks.errors import UserError
from facetasks.inference.faces.detectors import overlap
from facetasks.inference.faces.tracking import Scene
from facetasks.inference.runner import Runner
from facetasks.task import BoxRule, Floats, GivesBoxes
from facetasks.training.saved_model import SavedModel

MAX_PASSES, PASSES_A_FACE = 5, 2
SETTLED = 0.025  # of the box: no edge would move further
# A network partly follows its box, so its points ask for too small a move.
OVERSHOOT = 1.4
STRAYED = 0.15  # the overlap with the first box, below which the points are of no face, or of another


def require_face_rule(model: SavedModel) -> BoxRule:
    """Of a model that was given as `--landmarks`."""
    if not isinstance(model.task, GivesBoxes):
        raise UserError(f"--landmarks needs a landmark model, and was given one of the task {model.task.name}.")
    return model.task.box_rule(model.data, model.constant)


@dataclass(frozen=True)
class Refiner:
    """Gives scenes their faces' landmarks. A box that was found is replaced by the one round those."""

    runner: Runner
    rule: BoxRule
    size: int  # of the crops in the model's store

    def refine(self, scenes: list[Scene]) -> None:
        """A frame between two others starts from their refined boxes, and so usually takes one pass."""
        self._refine([scene for scene in scenes if not scene.between])
        for scene in scenes:
            if scene.between:
                scene.boxes = scene.on_the_way(*scene.between)
        self._refine([scene for scene in scenes if scene.between])

    def _refine(self, scenes: list[Scene]) -> None:
        if not (faces := [scene for scene in scenes for _ in scene.boxes]):
            return
        first = np.concatenate([scene.boxes for scene in scenes])
        boxes, points = first.copy(), self._points([scene.picture for scene in faces], first)
        moving = np.flatnonzero([not scene.is_crop for scene in faces])
        for _ in range(MAX_PASSES - 1):
            if not len(moving):
                break
            move = self.rule.boxes(points[moving]) - boxes[moving]
            is_far = np.abs(move / np.tile(boxes[moving, 2:] - boxes[moving, :2], 2)).max(axis=1) > SETTLED
            boxes[moving] += OVERSHOOT * move
            if len(moving := moving[is_far & (overlap(boxes[moving], first[moving]) > STRAYED)]):
                points[moving] = self._points([faces[face].picture for face in moving], boxes[moving])
        ends = np.cumsum([len(scene.boxes) for scene in scenes])
        for scene, own in zip(scenes, np.split(points, ends[:-1]), strict=True):
            scene.points = own
            if len(own) and not (scene.is_given or scene.is_crop):
                redone = self.rule.boxes(own)
                scene.boxes = np.where((overlap(redone, scene.boxes) > STRAYED)[:, None], redone, scene.boxes)

    def _points(self, pictures: list[DecodedImage], boxes: Floats) -> Floats:
        pairs = zip(pictures, boxes, strict=True)
        crops = np.stack([crop(picture.pixels, picture.reduce(box), self.size, self.size) for picture, box in pairs])
        return boxes[:, None, :2] + self.runner.predict(crops) * (boxes[:, 2:] - boxes[:, :2])[:, None]
