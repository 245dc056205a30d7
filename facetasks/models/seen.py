"""Which faces a model has trained on. A face is an image and a place in it: one photo may hold a test face too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetasks.data.store import Labels

IMAGES, BOXES = "facetasks.trained_on", "facetasks.trained_on_boxes"  # their names beside the weights
SAME_FACE = 0.6  # of the smaller box, so that another kind of box round the same face still counts
ANYWHERE = (-1e9, -1e9, 1e9, 1e9)


@dataclass(frozen=True)
class SeenFaces:
    """The hash of each face's image, and its box."""

    images: NDArray[np.int64]
    boxes: NDArray[np.float32]

    @classmethod
    def of(cls, labels: Labels) -> "SeenFaces":
        return cls(labels.image_hash, labels.box.astype(np.float32))

    @classmethod
    def taken_from(cls, tensors: dict[str, Any]) -> "SeenFaces":
        """Removes them from a MODEL's tensors. One from before format 3 has no boxes, and may have seen any."""
        images, boxes = np.asarray(tensors.pop(IMAGES)), tensors.pop(BOXES, None)
        return cls(images, np.full((len(images), 4), ANYWHERE, np.float32) if boxes is None else np.asarray(boxes))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {IMAGES: self.images, BOXES: self.boxes}

    def __add__(self, other: "SeenFaces") -> "SeenFaces":
        return SeenFaces(np.concatenate([self.images, other.images]), np.concatenate([self.boxes, other.boxes]))

    def include(self, labels: Labels) -> NDArray[np.bool_]:
        """For each sample, whether it is one of these."""
        order = np.argsort(self.images, kind="stable")
        place, end = (np.searchsorted(self.images[order], labels.image_hash, side) for side in ("left", "right"))
        found, rows = np.zeros(len(labels), bool), np.flatnonzero(place < end)
        while len(rows):  # against the first face of each one's image, then the second, and so on
            found[rows] = _overlap(labels.box[rows], self.boxes[order[place[rows]]].astype(float)) > SAME_FACE
            place[rows] += 1
            rows = rows[~found[rows] & (place[rows] < end[rows])]
        return found


def _overlap(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    shared = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    areas = [(box[:, 2:] - box[:, :2]).prod(axis=1) for box in (first, second)]
    return shared.clip(min=0).prod(axis=1) / np.minimum(*areas)
