"""Let a landmark model redo each box from its own points, until the box is like those that it was trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facetasks.data.crop import crop_faces
from facetasks.data.images import DecodedImage
from facetasks.errors import UserError
from facetasks.inference.faces.detectors import overlap
from facetasks.inference.faces.tracking import Scene
from facetasks.inference.runner import Runner
from facetasks.task import BoxRule, Floats, GivesBoxes
from facetasks.training.saved_model import SavedModel

MAX_PASSES, PASSES_A_FACE = 5, 2
SETTLED, UNSETTLED = 0.02, 0.06  # of the box: how far an edge would still move
NEAR_ENOUGH = 0.045  # in a frame between two whose boxes have settled
OUTWARD, OVERSHOOT = np.array([-1, -1, 1, 1]), 2  # points stay in their box, so they ask it to grow too little
NUDGE, FOLLOWING = 0.06, 0.55  # of a box, and of that. Faces' points moved by under 0.3 of it, and others' by about 1
# Past these, the points are of no face, or of another: the overlap with the first box, and the change of its shape.
LEAST_OVERLAP, MOST_STRETCH = 0.15, 1.6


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
        self._refine([scene for scene in scenes if scene.between], NEAR_ENOUGH)

    def drop_false_faces(self, scene: Scene) -> None:
        """When its box is nudged, a face's points stay on it. Where there is no face, they go with the box."""
        self._refine([scene])
        nudge = NUDGE * np.tile(scene.boxes[:, 2:] - scene.boxes[:, :2], 2)
        before, after = (self._points([scene.picture] * len(nudge), scene.boxes + way * nudge) for way in (-1, 1))
        followed = ((after - before).mean(axis=1) / (2 * nudge[:, :2])).mean(axis=1)
        scene.boxes, scene.points = scene.boxes[followed < FOLLOWING], scene.points[followed < FOLLOWING]

    def _refine(self, scenes: list[Scene], settled: float = SETTLED) -> None:
        if not (faces := [scene for scene in scenes for _ in scene.boxes]):
            return
        boxes = np.concatenate([scene.boxes for scene in scenes])
        points = self._settled(
            [scene.picture for scene in faces], boxes, [not scene.is_crop for scene in faces], settled
        )
        ends = np.cumsum([len(scene.boxes) for scene in scenes])
        for scene, own in zip(scenes, np.split(points, ends[:-1]), strict=True):
            scene.points = own
            if len(own) and not (scene.is_given or scene.is_crop):
                redone = self.rule.boxes(own)
                scene.boxes = np.where(_is_near(redone, scene.boxes)[:, None], redone, scene.boxes)

    def _settled(self, pictures: list[DecodedImage], first: Floats, may_move: list[bool], settled: float) -> Floats:
        """A face whose box strays, or is far from settling, keeps the points of its first box."""
        first_points = self._points(pictures, first)
        boxes, points, moving = first.copy(), first_points.copy(), np.flatnonzero(may_move)
        for passes in range(1, MAX_PASSES + 1):
            if not len(moving):
                break
            move = self.rule.boxes(points[moving]) - boxes[moving]
            distance = np.abs(move / np.tile(boxes[moving, 2:] - boxes[moving, :2], 2)).max(axis=1)
            boxes[moving] += np.where(move * OUTWARD > 0, OVERSHOOT * move, move)
            is_last = passes == MAX_PASSES
            moving = moving[distance > (UNSETTLED if is_last else settled)]
            is_lost = is_last | ~_is_near(boxes[moving], first[moving])
            points[moving[is_lost]] = first_points[moving[is_lost]]
            if len(moving := moving[~is_lost]):
                points[moving] = self._points([pictures[face] for face in moving], boxes[moving])
        return points

    def _points(self, pictures: list[DecodedImage], boxes: Floats) -> Floats:
        crops = crop_faces(pictures, boxes, self.size, self.size)
        return boxes[:, None, :2] + self.runner.predict(crops) * (boxes[:, 2:] - boxes[:, :2])[:, None]


def _is_near(boxes: Floats, first: Floats) -> NDArray[np.bool_]:
    across, down = ((boxes[:, 2:] - boxes[:, :2]) / (first[:, 2:] - first[:, :2])).T
    return (overlap(boxes, first) > LEAST_OVERLAP) & (
        np.maximum(across, down) < MOST_STRETCH * np.minimum(across, down)
    )
