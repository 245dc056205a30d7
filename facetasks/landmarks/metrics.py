"""Landmark errors, from points of shape (faces, points, 2) in the image's own pixels. A missing true point is NaN."""

import numpy as np

from facetasks.errors import UserError
from facetasks.landmarks.schemes import Ends, Scheme
from facetasks.task import Floats

FAILURE_PERCENT = 10


def point_errors(predicted: Floats, truth: Floats, ends: Ends) -> Floats:
    """Each point's distance, in percent of the true distance between its face's `ends`."""
    return 100 * np.linalg.norm(predicted - truth, axis=-1) / _normalisers(truth, ends)[:, None]


def normalised_errors(predicted: Floats, truth: Floats, ends: Ends) -> Floats:
    """Each face's mean error over its labelled points."""
    return np.mean(point_errors(predicted, truth, ends), axis=1, where=~np.isnan(truth[..., 0]))


def has_ends(truth: Floats, ends: Ends | None) -> bool:
    """Whether any face has all the points of this normaliser."""
    return bool(ends and np.isfinite(truth[:, [*ends[0], *ends[1]]]).all(axis=(1, 2)).any())


def _normalisers(truth: Floats, ends: Ends) -> Floats:
    """A face that lacks an end gets the length that the other faces would have, were their points as widely spread."""
    first, second = (truth[:, end].mean(axis=1) for end in ends)
    lengths = np.linalg.norm(first - second, axis=-1)
    if not (lacking := np.isnan(lengths)).any():
        return lengths
    if lacking.all():
        raise UserError(f"None of the scored faces has the points {ends[0]} and {ends[1]}, which normalise the error.")
    shapes = ((truth - (first + second)[:, None] / 2) / lengths[:, None, None])[~lacking]
    usual = np.ma.masked_invalid(shapes).mean(axis=0).filled(np.nan)
    shared = np.isfinite(truth[lacking]) & np.isfinite(usual)
    own, theirs = (np.ma.array(points, mask=~shared) for points in np.broadcast_arrays(truth[lacking], usual))
    lengths[lacking] = np.sqrt(own.var(axis=1).sum(axis=1) / theirs.var(axis=1).sum(axis=1))
    return lengths


def other_metrics(predicted: Floats, truth: Floats, scheme: Scheme) -> dict[str, float]:
    """What is reported beside the inter-ocular NME, all in percent."""
    errors = normalised_errors(predicted, truth, scheme.outer_eye_corners)
    pupils = {}
    if scheme.pupils and has_ends(truth, scheme.pupils):
        pupils["nme_inter_pupil"] = float(normalised_errors(predicted, truth, scheme.pupils).mean())
    return pupils | {
        "failure_rate": float(100 * (errors > FAILURE_PERCENT).mean()),
        "auc": float(100 * np.maximum(0, 1 - errors / FAILURE_PERCENT).mean()),
    }
