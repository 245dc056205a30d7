"""Landmark errors, from points of shape (faces, points, 2) in the image's own pixels."""

import numpy as np

from facetasks.landmarks.schemes import Ends, Scheme
from facetasks.task import Floats

FAILURE_PERCENT = 10


def point_errors(predicted: Floats, truth: Floats, ends: Ends) -> Floats:
    """Each point's distance, in percent of the true distance between its face's `ends`."""
    length = np.linalg.norm(truth[:, ends[0]].mean(axis=1) - truth[:, ends[1]].mean(axis=1), axis=-1)
    return 100 * np.linalg.norm(predicted - truth, axis=-1) / length[:, None]


def normalised_errors(predicted: Floats, truth: Floats, ends: Ends) -> Floats:
    """Each face's mean point error."""
    return point_errors(predicted, truth, ends).mean(axis=1)


def other_metrics(predicted: Floats, truth: Floats, scheme: Scheme) -> dict[str, float]:
    """What is reported beside the inter-ocular NME, all in percent."""
    errors = normalised_errors(predicted, truth, scheme.outer_eye_corners)
    pupils = (
        {"nme_inter_pupil": float(normalised_errors(predicted, truth, scheme.pupils).mean())} if scheme.pupils else {}
    )
    return pupils | {
        "failure_rate": float(100 * (errors > FAILURE_PERCENT).mean()),
        "auc": float(100 * np.maximum(0, 1 - errors / FAILURE_PERCENT).mean()),
    }
