"""Turned, zoomed and mirrored copies of one face, as augmenting exporters write them, told by its points.

A point is a complex number here, so that one product turns and scales a face.
"""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facetasks.data.dataset import Sample
from facetasks.task import Floats

# Of a face's width. On 300W, copies with rounded points lie within 0.006, and one photo labelled twice beyond 0.0098.
SAME_SHAPE = 0.0075
ROBOFLOW = re.compile(r"\.rf\.[0-9a-z]{16,}(?=\.\w+$)")

Shapes = NDArray[np.complex128]


def photo_of(name: str) -> str:
    """Without the ending that Roboflow gives each copy."""
    return ROBOFLOW.sub("", name)


def stood_upright(samples: list[Sample], mirror: list[int]) -> list[Sample]:
    """Each with the square in which its face is placed as the mean face is."""
    probes = _complex(np.array([sample.label for sample in samples[:: len(samples) // 1000 + 1]]))
    centred = np.ma.masked_invalid(probes) - np.nanmean(probes, axis=1, keepdims=True)
    mean = (centred / np.sqrt(centred.var(axis=1, keepdims=True))).mean(axis=0).filled(np.nan)
    mean = (mean - mean[mirror].conj()) / 2  # symmetric, so that a mirrored copy gives the mirrored square
    if not (side := max(np.ptp(np.nan_to_num(mean).real), np.ptp(np.nan_to_num(mean).imag))) > 0:
        return samples
    upright = []
    for start in range(0, len(samples), 1000):
        some = samples[start : start + 1000]
        across, centre = _fitted(mean[None] / side, _complex(np.array([sample.label for sample in some])))
        upright += [replace(s, upright=(complex(a), complex(c))) for s, a, c in zip(some, across, centre, strict=True)]
    return upright


def have_one_shape(first: Floats, second: Floats, mirror: list[int]) -> NDArray[np.bool_]:
    """For each pair of faces, whether a turn, a zoom and perhaps a mirror take the one's points to the other's."""
    target, misses = _complex(first), []
    width = np.nanmax(np.nanmax(first, axis=1) - np.nanmin(first, axis=1), axis=1)
    for source in (_complex(second), -_complex(second)[:, mirror].conj()):
        across, shift = _fitted(source, target)
        miss = np.ma.masked_invalid(np.abs(across[:, None] * source + shift[:, None] - target))
        misses.append(np.sqrt((miss**2).mean(axis=1)).filled(np.inf))
    return np.minimum(*misses) < SAME_SHAPE * width


def _complex(points: Floats) -> Shapes:
    return points[..., 0] + 1j * points[..., 1].astype(float)


def _fitted(source: Shapes, target: Shapes) -> tuple[Shapes, Shapes]:
    """The factor and the shift that take each `source` closest to its `target`, by the points that both have."""
    known = np.isfinite(source) & np.isfinite(target)
    count = known.sum(axis=1, keepdims=True).clip(min=1)
    source, target = np.where(known, source, 0), np.where(known, target, 0)
    own, theirs = source.sum(axis=1, keepdims=True) / count, target.sum(axis=1, keepdims=True) / count
    centred = (source - own) * known
    factor = (target * centred.conj()).sum(axis=1) / (np.abs(centred) ** 2).sum(axis=1).clip(min=1e-12)
    return factor, theirs[:, 0] - factor * own[:, 0]
