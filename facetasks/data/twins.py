"""Near-identical faces under different names, found by a perceptual hash."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

FREQUENCIES = 16  # a hash has this many bits, squared
TWIN_BITS = 60  # on 300W, twins lie within this many bits and other faces, with few exceptions, beyond

Hashes = NDArray[np.uint64]  # (n, 2, 4): each face as it is, and mirrored


def perceptual_hash(face: NDArray[np.uint8]) -> NDArray[np.uint64]:
    grey = cv2.resize(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), (64, 64), interpolation=cv2.INTER_AREA)
    low = cv2.dct(grey.astype(np.float32))[:FREQUENCIES, :FREQUENCIES]
    both = np.stack([low, low * (-1) ** np.arange(FREQUENCIES)]).reshape(2, -1)
    return np.packbits(both > np.median(both, axis=1, keepdims=True), axis=1).view(np.uint64)


def twin_pairs(hashes: Hashes) -> Iterator[tuple[int, int]]:
    words = np.ascontiguousarray(hashes.transpose(2, 1, 0))  # (word, way, face): summing whole rows is quick
    for index in range(1, len(hashes)):
        differing = np.bitwise_count(words[:, :, :index] ^ hashes[index, 0][:, None, None])
        distance = differing.sum(axis=0, dtype=np.uint16).min(axis=0)
        yield from ((int(other), index) for other in np.flatnonzero(distance <= TWIN_BITS))


def join_twins(groups: list[str], splits: list[str], hashes: Hashes) -> tuple[list[str], list[tuple[int, int]]]:
    """Merge the groups of twins within a split. Also return the twins that cross the given split."""
    merged = DisjointSet(groups)
    crossing = []
    for first, second in twin_pairs(hashes):
        if splits[first] == splits[second]:
            merged.merge(groups[first], groups[second])
        else:
            crossing.append((first, second))
    names = {group: min(members) for members in merged.subsets() for group in members}
    return [names[group] for group in groups], crossing
