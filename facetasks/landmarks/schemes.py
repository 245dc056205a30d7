"""Landmark schemes: how many points, which mirror each other, and which normalise the error."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Scheme:
    name: str
    count: int
    mirror_pairs: list[tuple[int, int]]
    outer_eye_corners: tuple[list[int], list[int]]
    pupils: tuple[list[int], list[int]]  # each is the mean of its points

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

SCHEMES = {scheme.name: scheme for scheme in [IBUG_68]}
