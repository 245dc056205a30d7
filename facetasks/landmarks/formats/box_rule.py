"""A face's box from its points, as a model's training data had it."""

import numpy as np

from facetasks.landmarks.formats.annotations import TIGHT_RULE, tight_box
from facetasks.task import Floats

FEWEST_TO_SPAN_A_FACE = 17  # points. Smaller schemes leave out the brows or the chin
FLAT = 0.05  # of the box. Points that spread less along an axis, as two eyes do downwards, say nothing of its length


class TightRule:
    """The box lay tightly round the true points."""

    def __init__(self, count: int) -> None:
        self.spans_face = count >= FEWEST_TO_SPAN_A_FACE

    def boxes(self, points: Floats) -> Floats:
        return np.array([tight_box(face) for face in points])


class MeanFaceRule:
    """The dataset gave the boxes. The likeliest one puts the points where the mean training face lay in its own."""

    spans_face = True

    def __init__(self, mean_face: Floats) -> None:
        self.centre, self.spread = mean_face.mean(axis=0), mean_face.std(axis=0)

    def boxes(self, points: Floats) -> Floats:
        axes = np.where(self.spread < FLAT, self.spread.argmax(), [0, 1])
        extent = points.std(axis=1)[:, axes] / self.spread[axes]
        corner = points.mean(axis=1) - self.centre * extent
        return np.hstack([corner, corner + extent])


def box_rule(crop_rule: str, mean_face: Floats) -> TightRule | MeanFaceRule:
    return TightRule(len(mean_face)) if crop_rule.startswith(f"{TIGHT_RULE},") else MeanFaceRule(mean_face)
