"""Landmark schemes: how many points, which mirror each other, and which normalise the error."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from facetasks.versioning import digest

Ends = tuple[list[int], list[int]]  # each is the mean of its points


@dataclass(frozen=True, kw_only=True)
class Scheme:
    """What a set of landmarks means: which points mirror each other, and which distance normalises the error."""

    name: str
    count: int
    mirror_pairs: list[tuple[int, int]]
    outer_eye_corners: Ends  # or whatever else a user's scheme normalises by
    pupils: Ends | None = None

    @staticmethod
    def named_by_content(
        count: int, mirror_pairs: list[tuple[int, int]], normaliser: Ends, pupils: Ends | None
    ) -> "Scheme":
        """Two schemes share a name only if their scores can be compared."""
        pairs = sorted((min(pair), max(pair)) for pair in mirror_pairs)
        name = f"{count}-points-{digest(pairs, sorted(normaliser), length=8)}"
        for known in SCHEMES.values():
            if (known.count, sorted(known.mirror_pairs), sorted(known.outer_eye_corners)) == (
                count,
                pairs,
                sorted(normaliser),
            ):
                name = known.name
        return Scheme(name=name, count=count, mirror_pairs=pairs, outer_eye_corners=normaliser, pupils=pupils)

    @property
    def mirror(self) -> list[int]:
        """For each point, the one that takes its place in a mirrored image."""
        partner = dict(self.mirror_pairs) | {right: left for left, right in self.mirror_pairs}
        return [partner.get(point, point) for point in range(self.count)]


def _facing(first: int, last: int, partner_of_first: int) -> list[tuple[int, int]]:
    return [(first + step, partner_of_first - step) for step in range(last - first + 1)]


IBUG_68 = Scheme(
    name="ibug-68",
    count=68,
    mirror_pairs=[
        *_facing(0, 7, 16),  # jaw
        *_facing(17, 21, 26),  # brows
        *_facing(31, 32, 35),  # nostrils
        *_facing(36, 39, 45),  # upper lids
        *_facing(40, 41, 47),  # lower lids
        *_facing(48, 50, 54),  # outer lips
        *_facing(55, 56, 59),
        *_facing(60, 61, 64),  # inner lips
        (65, 67),
    ],
    outer_eye_corners=([36], [45]),
    pupils=(list(range(36, 42)), list(range(42, 48))),
)

WFLW_98 = Scheme(
    name="wflw-98",
    count=98,
    mirror_pairs=[
        *_facing(0, 15, 32),  # jaw
        *_facing(33, 37, 46),  # brows
        *_facing(38, 41, 50),
        *_facing(55, 56, 59),  # nostrils
        *_facing(60, 64, 72),  # upper lids
        *_facing(65, 67, 75),  # lower lids
        *_facing(76, 78, 82),  # outer lips
        *_facing(83, 84, 87),
        *_facing(88, 89, 92),  # inner lips
        (93, 95),
        (96, 97),  # pupils
    ],
    outer_eye_corners=([60], [72]),
    pupils=([96], [97]),
)

COFW_29 = Scheme(
    name="cofw-29",
    count=29,
    mirror_pairs=[(0, 1), (2, 3), (4, 6), (5, 7), (8, 9), (10, 11), (12, 14), (13, 15), (16, 17), (18, 19), (22, 23)],
    outer_eye_corners=([8], [9]),
    pupils=([16], [17]),
)

SCHEMES = {scheme.name: scheme for scheme in [IBUG_68, WFLW_98, COFW_29]}


def _parts(*points: Iterable[int]) -> dict[str, list[int]]:
    return dict(zip(("contour", "brows", "nose", "eyes", "mouth"), map(list, points), strict=True))


PARTS = {
    IBUG_68.name: _parts(range(17), range(17, 27), range(27, 36), range(36, 48), range(48, 68)),
    WFLW_98.name: _parts(range(33), range(33, 51), range(51, 60), [*range(60, 76), 96, 97], range(76, 96)),
    COFW_29.name: _parts([28], range(8), range(18, 22), range(8, 18), range(22, 28)),
}


def scheme_of(convention: str, stored: dict[str, Any] | None) -> Scheme:
    """The scheme that a manifest spells out, or else names."""
    return Scheme(**stored) if stored else SCHEMES[convention]
