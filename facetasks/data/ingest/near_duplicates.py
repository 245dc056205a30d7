"""Near-identical faces under different names, found by a perceptual hash."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from facetasks.data.dataset import HaveOneShape
from facetasks.data.store import Labels, Rows

FREQUENCIES = 16  # a hash has this many bits, squared
HASH_SHAPE = (2, 4)  # the face as it is and mirrored, in 64-bit words
MAX_BITS_APART = 60  # on 300W, near-duplicates lie within this, and nearly all other faces beyond
# Aligned faces of two people can hash alike, so their near-duplicates must be closer, and of the same colours.
ALIGNED_MAX_BITS_APART, THUMBNAIL_SHAPE, MAX_COLOUR_DIFFERENCE = 12, (8, 8, 3), 3
UPRIGHT_MAX_BITS_APART = 50  # 99% of turned copies lie within this, and other faces differ in shape
SHAPES_AT_ONCE, MOST_SHAPES_A_FACE = 4096, 16  # in a video, all frames would be compared
MAX_COMPARED_IN_FULL = 12_000  # faces; the cost of comparing every pair grows with the square
BLOCK, ROUNDS, NEIGHBOURS = 32, 64, 4
FEWEST_SHARING_A_BLANK = 4
MAX_NAMED = 10
MIRROR_SIGNS = np.stack([np.ones(FREQUENCIES), (-1) ** np.arange(FREQUENCIES)])[:, None].astype(np.float32)

Hashes = NDArray[np.uint64]  # (n, *HASH_SHAPE)
Pairs = tuple[Rows, Rows]


class TurnedCopies(NamedTuple):
    """What finds a copy that was turned or zoomed: each face's hash when stood upright, and a test of its labels."""

    hashes: Hashes
    have_one_shape: HaveOneShape


def perceptual_hash(face: NDArray[np.uint8]) -> NDArray[np.uint64]:
    grey = cv2.resize(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), (64, 64), interpolation=cv2.INTER_AREA)
    both = (cv2.dct(grey.astype(np.float32))[:FREQUENCIES, :FREQUENCIES] * MIRROR_SIGNS).reshape(2, -1)
    median = np.sort(both)[:, FREQUENCIES**2 // 2 - 1, None]
    return np.packbits(both > median, axis=1).view(np.uint64)


def thumbnail(face: NDArray[np.uint8]) -> NDArray[Any]:
    return cv2.resize(face, THUMBNAIL_SHAPE[:2], interpolation=cv2.INTER_AREA)


def _same_colours(thumbnails: NDArray[np.uint8], first: Rows, second: Rows) -> Pairs:
    for line in range(THUMBNAIL_SHAPE[0]):  # a line at a time, so that few pairs are left to compare
        apart = np.abs(thumbnails[first, line].astype(np.int16) - thumbnails[second, line])
        close = (apart <= MAX_COLOUR_DIFFERENCE).all(axis=(1, 2))
        first, second = first[close], second[close]
    return first, second


def near_duplicate_pairs(hashes: Hashes, max_bits: int) -> Iterator[Pairs]:
    """Batches of pairs within `max_bits`, as they are or with one mirrored. A pair may come more than once."""
    words = np.ascontiguousarray(hashes.transpose(2, 1, 0))  # (word, way, face): summing whole rows is quick
    search = _every_pair if len(hashes) <= MAX_COMPARED_IN_FULL else _neighbouring_pairs
    return search(words, max_bits)


def _distance(first: Hashes, second: Hashes) -> NDArray[np.uint16]:
    return sum(np.bitwise_count(a ^ b).astype(np.uint16) for a, b in zip(first, second, strict=True))  # type: ignore[return-value]


def _every_pair(words: Hashes, max_bits: int) -> Iterator[Pairs]:
    for start in range(0, words.shape[2], BLOCK):
        end = start + BLOCK
        later, earlier = np.nonzero(
            _distance(words[:, :1, start:end, None], words[:, :, None, :end]).min(axis=0) <= max_bits
        )
        distinct = earlier < later + start
        yield earlier[distinct], later[distinct] + start


def _neighbouring_pairs(words: Hashes, max_bits: int) -> Iterator[Pairs]:
    """Sort by a random choice of bits, many times over: close hashes soon land side by side."""
    rng = np.random.default_rng(0)
    count, words = words.shape[2], words.reshape(len(words), -1)
    places = np.uint64(1) << np.arange(64, dtype=np.uint64)
    for _ in range(ROUNDS):
        key, source = np.zeros(words.shape[1], np.uint64), rng.integers(len(words), size=64)
        for index, turn in enumerate(rng.integers(1, 64, len(words), np.uint64)):
            key |= (words[index] << turn | words[index] >> (64 - turn)) & places[source == index].sum()
        order = np.argsort(key, kind="stable")  # stable, so that every machine finds the same pairs
        ordered = words.take(order, axis=1)
        for gap in range(1, NEIGHBOURS + 1):
            close = np.flatnonzero(_distance(ordered[:, gap:], ordered[:, :-gap]) <= max_bits)
            yield order[close] % count, order[close + gap] % count


def _among_last(values: Rows, count: int) -> Rows:
    """The places of the last `count` of each value."""
    order = np.argsort(values, kind="stable")
    return order[np.searchsorted(values[order], values[order], "right") - np.arange(len(order)) <= count]


def _join(sets: Rows, first: Rows, second: Rows) -> Rows:
    """`sets` numbers each row's set; the answer has the sets of each pair of rows merged."""
    apart = sets[first] != sets[second]
    if not apart.any():
        return sets
    links = coo_array((np.ones(apart.sum(), bool), (sets[first[apart]], sets[second[apart]])), (len(sets),) * 2)
    return connected_components(links, directed=False)[1][sets]


def _numbered(values: NDArray[Any]) -> Rows:
    return np.unique(values, return_inverse=True)[1]


def _first_of_set(sets: Rows) -> Rows:
    _, first, inverse = np.unique(sets, return_index=True, return_inverse=True)
    return first[inverse]


def group_near_duplicates(
    labels: Labels, hashes: Hashes, thumbnails: NDArray[np.uint8] | None, grouped_by: str, turned: TurnedCopies | None
) -> tuple[NDArray[np.str_], NDArray[np.int64], list[str]]:
    """Each row's group and set of near-duplicates, and notes for the user. Photos that share a set become one group.

    `thumbnails` are given for aligned faces.
    """
    rows, groups, is_test = np.arange(len(labels)), _numbered(labels.group), labels.split == "test"
    sets = _numbered(_numbered(labels.image_hash) * 2 + is_test)
    training_copy = np.full(len(labels), -1)  # for each test row

    def note_crossing(first: Rows, second: Rows) -> None:
        for test, train in ((first, second), (second, first)):
            crossing = is_test[test] & ~is_test[train]
            training_copy[test[crossing]] = train[crossing]

    by_split = np.argsort(is_test, kind="stable")
    note_crossing(by_split, by_split[_first_of_set(labels.image_hash[by_split])])

    def across_groups(hashes: Hashes, max_bits: int) -> Iterator[Pairs]:
        # A person's own frames are left apart: they would chain a whole recording to one stray copy.
        for first, second in near_duplicate_pairs(hashes, max_bits):
            apart = (groups[first] != groups[second]) | (is_test[first] != is_test[second])
            yield first[apart], second[apart]

    def alike() -> Iterator[Pairs]:
        if thumbnails is None:
            return across_groups(hashes, MAX_BITS_APART)
        return (_same_colours(thumbnails, *pairs) for pairs in across_groups(hashes, ALIGNED_MAX_BITS_APART))

    def copied(turned: TurnedCopies) -> Iterator[Pairs]:
        for pairs in across_groups(turned.hashes, UPRIGHT_MAX_BITS_APART):
            unjoined = np.array(pairs)[:, sets[pairs[0]] != sets[pairs[1]]]
            unjoined = unjoined[:, _among_last(unjoined[1], MOST_SHAPES_A_FACE)]
            for start in range(0, unjoined.shape[1], SHAPES_AT_ONCE):
                first, second = unjoined[:, start : start + SHAPES_AT_ONCE]
                same = turned.have_one_shape(labels.label[first], labels.label[second])
                yield first[same], second[same]

    for first, second in chain(alike(), copied(turned) if turned else ()):
        note_crossing(first, second)
        wanted = is_test[first] == is_test[second]
        sets = _join(sets, first[wanted], second[wanted])

    repeated = np.flatnonzero(training_copy >= 0)
    notes = _listing(
        labels, repeated, training_copy, "Test faces whose image, or a near-identical one, is among the training faces"
    )
    first_copy = _first_of_set(sets)
    if grouped_by == "photo":
        by_name = np.argsort(groups, kind="stable")
        first_group = np.empty_like(rows)
        first_group[by_name] = by_name[_first_of_set(_join(groups, rows, first_copy)[by_name])]
        return np.array(labels.group[first_group].tolist()), sets.astype(np.int64), notes
    people = np.bincount(np.unique(np.column_stack([sets, groups]), axis=0)[:, 0])[sets]
    blank = people >= max(FEWEST_SHARING_A_BLANK, (int(groups.max()) + 1) // 2 + 1)
    notes += _listing(labels, np.flatnonzero(blank), first_copy, "Images that most people share, as blank frames would")
    sets = np.where(blank, sets.max() + 1 + rows, sets)  # such an image is nobody's face, so it gives nobody away
    shared = np.flatnonzero((groups != groups[first_copy]) & ~blank)
    notes += _listing(labels, shared, first_copy, "Faces that repeat another person's image, and so sit out that fold")
    if both := np.intersect1d(labels.group[is_test], labels.group[~is_test]).tolist():
        notes.append(f"The given split has these people on both sides: {', '.join(both[:MAX_NAMED])}.")
    return labels.group, sets.astype(np.int64), notes


def _listing(labels: Labels, rows: Rows, partners: Rows, what: str) -> list[str]:
    pairs = [f"{labels.name[row]} and {labels.name[partners[row]]}" for row in rows[:MAX_NAMED]]
    if len(rows) > MAX_NAMED:
        pairs.append("...")
    return [f"{what} ({len(rows)}): {'; '.join(pairs)}"] if pairs else []
