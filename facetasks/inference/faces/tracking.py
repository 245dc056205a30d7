"""Follow faces through a few frames of a video, so that the detector need not see each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from facetasks.data.crop import crop
from facetasks.data.images import DecodedImage
from facetasks.inference.faces.detectors import overlap
from facetasks.task import Floats

SAME_PLACE = 0.5  # the overlap of a face's boxes in two frames
LOOK_SIDE, SAME_LOOK = 16, 0.8  # the correlation of its thumbnails
CHANGE = 16  # grey levels, as the mean over a part of a frame


@dataclass(eq=False)
class Scene:
    """A photo or a video's frame, and where its faces are."""

    path: Path
    frame: int | None
    picture: DecodedImage
    boxes: Floats = field(default_factory=lambda: np.empty((0, 4)))
    is_given: bool = False  # the user gave the boxes
    is_crop: bool = False  # the one box is the whole image
    is_doubtful: bool = False  # it is taken for a crop, though no face was found in it
    between: tuple["Scene", "Scene"] | None = None  # the boxes lie on the way between those of these frames
    points: Floats = field(default_factory=lambda: np.empty((0, 0, 2)))  # each face's landmarks, once they are found

    def on_the_way(self, first: "Scene", last: "Scene") -> Floats:
        start, here, end = (scene.frame or 0 for scene in (first, self, last))
        return first.boxes + (last.boxes - first.boxes) * (here - start) / (end - start)


def track(clip: list[Scene], find_faces: Callable[[Scene], None]) -> None:
    """Give each frame its boxes. Where the ends differ, or a face between looks unlike both, the clip is halved."""
    for end in {0, len(clip) - 1}:
        find_faces(clip[end])
    spans = [(0, len(clip) - 1)]
    while spans:
        first, last = spans.pop()
        if last - first > 1 and not _follow(clip[first], clip[first + 1 : last], clip[last]):
            find_faces(clip[middle := (first + last) // 2])
            spans += [(first, middle), (middle, last)]


def _follow(first: Scene, between: list[Scene], last: Scene) -> bool:
    if (len(first.boxes), first.is_crop) != (len(last.boxes), last.is_crop):
        return False
    if (overlap(first.boxes, last.boxes) < SAME_PLACE).any():
        return False
    if not len(first.boxes):
        return not any(_has_changed(scene, first) and _has_changed(scene, last) for scene in between)
    ends = np.array([_looks(end, end.boxes) for end in (first, last)])
    for scene in between:
        if ((ends * _looks(scene, scene.on_the_way(first, last))).sum(axis=2).max(axis=0) < SAME_LOOK).any():
            return False
    for scene in between:
        scene.boxes, scene.is_crop, scene.between = scene.on_the_way(first, last), first.is_crop, (first, last)
    return True


def _has_changed(scene: Scene, other: Scene) -> bool:
    """Enough, anywhere, for a face to have come."""
    first, second = (cv2.resize(each.picture.pixels, (8 * LOOK_SIDE,) * 2) for each in (scene, other))
    return bool(cv2.resize(cv2.absdiff(first, second), (LOOK_SIDE,) * 2, interpolation=cv2.INTER_AREA).max() > CHANGE)


def _looks(scene: Scene, boxes: Floats) -> Floats:
    """A unit vector for each box, which ignores its brightness and contrast."""
    small = [cv2.cvtColor(crop(scene.picture.pixels, box, LOOK_SIDE, LOOK_SIDE), cv2.COLOR_RGB2GRAY) for box in boxes]
    looks = np.array(small, float).reshape(len(boxes), LOOK_SIDE**2)
    looks -= looks.mean(axis=1, keepdims=True)
    return looks / (np.linalg.norm(looks, axis=1, keepdims=True) + 1e-9)
