"""What every gaze reader ends with."""

import math
from typing import Any

import numpy as np

from facetasks.data.dataset import Dataset, Findings
from facetasks.errors import UserError
from facetasks.gaze.geometry import ROTATION_ONLY
from facetasks.gaze.normalise import SIDE
from facetasks.gaze.settings import GazeRead

LIMITS = np.array([math.pi / 2, math.pi]) + 1e-6
SYSTEMATIC_SHARE = 0.2  # with more rows wrong than this, the others are right only by chance
AS_NORMALISED = "the whole normalised face image"


def gaze_dataset(found: Findings, crop_rule: str = AS_NORMALISED, **description: Any) -> Dataset:
    labels = np.array([sample.label for sample in found.samples]).reshape(-1, 2)
    is_good = (np.abs(labels) <= LIMITS).all(axis=1)
    too_large = np.flatnonzero(~is_good & np.isfinite(labels).all(axis=1))
    if len(too_large) > max(1, SYSTEMATIC_SHARE * len(labels)) or 0 < len(too_large) == len(labels):
        raise UserError(
            f"{found.samples[too_large[0]].origin}: {len(too_large)} of {len(labels)} gaze labels, from this one on, "
            "lie past 90 degrees of pitch or 180 of yaw. Are degrees given as radians?"
        )
    found.problems += [
        f"{found.samples[row].origin}: pitch {labels[row, 0]:g} and yaw {labels[row, 1]:g} are no gaze in radians"
        for row in np.flatnonzero(~is_good)
    ]
    found.samples = [sample for sample, keep in zip(found.samples, is_good, strict=True) if keep]
    return found.dataset(task="gaze", size=SIDE, aligned=True, crop_rule=crop_rule, **description)


def fixed_convention(settings: GazeRead, subject: object) -> str:
    """For the formats that are rotation-only, and lack what a conversion needs."""
    if settings.convention not in (None, ROTATION_ONLY):
        raise UserError(f"{subject} has {ROTATION_ONLY} labels, and no distances to make {settings.convention} ones.")
    return ROTATION_ONLY
