"""Face detectors. Each gives boxes that lie about tightly round brows, cheeks and chin, from left to right."""

import logging
import os
import threading
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from facetasks.data.dataset import Image
from facetasks.errors import UserError
from facetasks.models.hub import hub_file
from facetasks.task import Floats

YUNET = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
YUNET_REVISION = "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310"
MAX_WEIGHTS_BYTES = 2**26
FRAME_SIDE = 640  # a video has too many frames to search each for tiny faces
SMALLEST_FACE = 16  # pixels. Landmarks mean nothing on a smaller one
SAME_FACE = 0.5  # of the smaller box, shared
log = logging.getLogger(__name__)


class Detector(ABC):
    """Finds faces in an RGB image. Several threads may use it at once."""

    name: str
    longest_side: int  # a larger image is reduced to this
    to_tight: tuple[float, float, float, float]  # where the tight box's edges lie, in 0-1 across this detector's
    finds_false_faces = False  # so often that a landmark model should check each

    def __init__(self) -> None:
        self._of_thread = threading.local()

    def find(self, image: Image, is_frame: bool = False) -> Floats:
        found = self._find(image, min(self.longest_side, FRAME_SIDE) if is_frame else self.longest_side)
        corner, extent = np.tile(found[:, :2], 2), np.tile(found[:, 2:] - found[:, :2], 2)
        boxes = distinct(corner + extent * self.to_tight)
        return boxes[np.argsort(boxes[:, 0] + boxes[:, 2])]

    def _scaled(self, image: Image, side: int, border: int = 0) -> Floats:
        """The boxes that are found at this size, or at its own if that is smaller, in the image's pixels."""
        size = np.array(image.shape[1::-1])
        smaller = np.maximum(np.round(size * min(1, side / size.max())), 1).astype(int)
        picture = cv2.copyMakeBorder(
            _reduced(image, smaller.tolist()), border, border, border, border, cv2.BORDER_CONSTANT
        )
        if not hasattr(self._of_thread, "engine"):
            self._of_thread.engine = self._engine()
        corner, extent = np.hsplit(np.reshape(self._run(self._of_thread.engine, picture), (-1, 4)).astype(float), 2)
        return (np.hstack([corner, corner + extent]) - border) * np.tile(size / smaller, 2) - 0.5

    @abstractmethod
    def _find(self, image: Image, longest_side: int) -> Floats:
        """The likeliest first."""

    @abstractmethod
    def _engine(self) -> Any: ...

    @abstractmethod
    def _run(self, engine: Any, picture: Any) -> Any:
        """Each face's left, top, width and height."""


class YuNet(Detector):
    """Wu, Peng and Yu (2023), run by OpenCV. It learnt faces of 10 to 300 px, so it also sees a small copy."""

    name, longest_side, to_tight = "yunet", 1024, (-0.04, 0.21, 1.06, 1.05)
    SMALL_SIDE, BORDER, LARGE, LEAST_SCORE = 192, 32, 0.15, 0.7

    def __init__(self, weights: Path) -> None:
        super().__init__()
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # it warns of a setting of its own
        try:
            if not weights.is_file() or weights.stat().st_size > MAX_WEIGHTS_BYTES:
                raise ValueError
            self.weights = np.fromfile(weights, np.uint8)
            self._scaled(np.zeros((64, 64, 3), np.uint8), 64)
        except (cv2.error, OSError, ValueError):
            raise UserError(f"--detector {weights} is not yunet, cascade, or a copy of {YUNET[1]}.") from None

    def _find(self, image: Image, longest_side: int) -> Floats:
        coarse = self._scaled(image, self.SMALL_SIDE, self.BORDER)
        if (side := max(image.shape[:2])) <= self.SMALL_SIDE + self.BORDER:
            return coarse
        is_large = area(coarse) >= (self.LARGE * side) ** 2  # there, small neighbours run together
        return np.concatenate([coarse[is_large], self._scaled(image, longest_side)])

    def _engine(self) -> Any:
        return cv2.FaceDetectorYN.create("onnx", self.weights, np.empty(0, np.uint8), (64, 64), self.LEAST_SCORE)

    def _run(self, engine: Any, picture: Any) -> Any:
        engine.setInputSize(picture.shape[1::-1])
        faces = engine.detect(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1]
        return [] if faces is None else faces[:, :4]


class Cascade(Detector):
    """OpenCV's LBP cascade, as scikit-image carries it. It needs no download, and finds only upright, frontal faces."""

    name, longest_side, to_tight = "cascade", 512, (0.06, 0.19, 1.02, 1.13)
    finds_false_faces = True
    WINDOW, STEP, NEIGHBOURS, SMALLEST = 24, 1.12, 3, 0.06

    def _find(self, image: Image, longest_side: int) -> Floats:
        boxes = self._scaled(image, longest_side, min(*image.shape[:2], longest_side) // 5)
        return boxes[np.argsort(boxes[:, 0] - boxes[:, 2])]

    def _engine(self) -> Any:
        from skimage import data, feature

        return feature.Cascade(data.lbp_frontal_face_cascade_filename())

    def _run(self, engine: Any, picture: Any) -> Any:
        if (side := min(picture.shape[:2])) <= self.WINDOW:
            return []
        grey, sizes = (
            cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY),
            ((max(self.WINDOW, int(side * self.SMALLEST)),) * 2, (side, side)),
        )
        faces = engine.detect_multi_scale(grey, self.STEP, 1, *sizes, self.NEIGHBOURS)
        return [(face["c"], face["r"], face["width"], face["height"]) for face in faces]


def open_detector(choice: str | Path | None) -> Detector:
    """By its name, or YuNet from a file or folder. With no choice, the best that can be had."""
    choice = str(choice or os.environ.get("FACETASKS_DETECTOR", ""))
    if choice.lower() == Cascade.name:
        return Cascade()
    if choice.lower() not in ("", YuNet.name):
        path = Path(choice).expanduser()
        return YuNet(path / YUNET[1] if path.is_dir() else path)
    if isinstance(weights := _downloaded(), Path):
        return YuNet(weights)
    trouble = f"Cannot download the face detector {'/'.join(YUNET)} ({weights})"
    if choice:
        raise UserError(f"{trouble}. Name a copy of it with --detector.")
    log.warning("%s, so the cascade is used, which makes more mistakes. Name a copy with --detector.", trouble)
    return Cascade()


@cache
def _downloaded() -> Path | str:
    try:
        return hub_file(*YUNET, YUNET_REVISION, patient=False)
    except OSError as error:
        return str(error)


def shared_area(first: Floats, second: Floats) -> Floats:
    extent = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return extent.clip(0).prod(axis=-1)


def area(boxes: Floats) -> Floats:
    return shared_area(boxes, boxes)


def overlap(first: Floats, second: Floats) -> Floats:
    """Intersection over union."""
    shared = shared_area(first, second)
    return shared / (area(first) + area(second) - shared)


def distinct(boxes: Floats) -> Floats:
    """The first box of each face."""
    kept = np.empty((0, 4))
    for box in boxes[area(boxes) >= SMALLEST_FACE**2]:
        if not (shared_area(kept, box) > SAME_FACE * np.minimum(area(kept), area(box))).any():
            kept = np.vstack([kept, box])
    return kept


def _reduced(image: Any, size: list[int]) -> Any:
    """By halves, which is several times faster than averaging by any other factor."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)
