"""What the landmark readers share: boxes, checks on a face, and label files that are named for their split."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetasks.data.dataset import MAX_COORDINATE, Dataset, Findings, Sample, require_box
from facetasks.data.ingest.splits import by_folder, note_unread_splits, one_per_split, split_in_name, split_of_file
from facetasks.errors import UserError
from facetasks.landmarks.formats.copies import have_one_shape, photo_of, stood_upright
from facetasks.landmarks.schemes import Scheme
from facetasks.task import Floats

SIZE, MARGIN, TIGHT_SCALE = 256, 1.5, 1.1
TIGHT_RULE = f"the tight box of the true points x{TIGHT_SCALE}"
GIVEN_RULE = "the given box"
MIN_SPAN_PIXELS = 2
LARGE_PLACEHOLDER = 9998  # 9999, where pixels count from 1
LEAST_INSIDE = 1 / 3  # of a face's points, in its box
MAX_MIRROR_MISS = 0.2  # of the mean face's box


def scaled_box(low: Floats, high: Floats, scale: float) -> NDArray[np.float64]:
    centre, reach = (low + high) / 2, (high - low) * scale / 2
    return np.concatenate([centre - reach, centre + reach])


def box_at(left: float, top: float, width: float, height: float) -> NDArray[np.float64]:
    return np.array([left, top, left + width, top + height])


def tight_box(points: Floats) -> NDArray[np.float64]:
    return scaled_box(np.nanmin(points, axis=0), np.nanmax(points, axis=0), TIGHT_SCALE)


def misses_its_face(box: NDArray[np.float64], points: Floats) -> bool:
    points = points[~np.isnan(points[:, 0])]
    middle, is_inside = (points.min(axis=0) + points.max(axis=0)) / 2, (box[:2] <= points) & (points <= box[2:])
    return bool((middle < box[:2]).any() or (middle > box[2:]).any() or is_inside.all(axis=1).mean() < LEAST_INSIDE)


def without_placeholders(points: Floats) -> Floats:
    """NaN for each point that stands for a missing one, as 0, 0 and -1, -1 and 9999, 9999 do, or lacks a half."""
    x, y = points.T
    is_missing = np.isnan(x) | np.isnan(y) | ((x == y) & ((x <= 0) | (x >= LARGE_PLACEHOLDER)))
    return np.where(is_missing[:, None], np.nan, points)


class LandmarkFindings(Findings):
    """What a landmark reader gathers: it checks each face's points, and gives it a box."""

    def __init__(self) -> None:
        super().__init__()
        self.rules: dict[str, None] = {}
        self._rows: dict[tuple[str, str, int], int] = {}

    def add_face(self, sample: Sample, scheme: Scheme, rule: str = GIVEN_RULE) -> None:
        """With no box, the face gets a tight one. One that a subset's file lists again only joins that subset."""
        points = sample.label
        if len(points) != scheme.count:
            raise ValueError(f"has {len(points)} points, and the scheme {scheme.name} has {scheme.count}")
        points = without_placeholders(points)
        sample, labelled = replace(sample, label=points, group=photo_of(sample.group)), points[~np.isnan(points[:, 0])]
        if not len(labelled):
            self.skipped["faces with no labelled point"] += 1
            return
        if not np.abs(labelled).max() < MAX_COORDINATE:
            raise ValueError(f"a point is not a finite number under {MAX_COORDINATE:,}")
        extent = np.ptp(labelled, axis=0)
        span = extent.max() if sample.box is not None else extent.min()
        ends = filter(None, (scheme.outer_eye_corners, scheme.pupils))
        if span < MIN_SPAN_PIXELS or any(
            (points[a].sum(0) * len(b) == points[b].sum(0) * len(a)).all() for a, b in ends
        ):
            raise ValueError("the points do not span a face. Are they in pixels?")
        if sample.box is None:
            sample, rule = replace(sample, box=tight_box(points)), TIGHT_RULE
        else:
            require_box(sample.box)
            if misses_its_face(sample.box, points):
                raise ValueError("the points lie outside the face's box")
        row = self._rows.setdefault((sample.split, sample.name, hash(points.tobytes())), len(self.samples))
        if row == len(self.samples):
            self.rules[rule] = None
            self.add(sample)
        elif sample.subset and sample.subset not in (earlier := self.samples[row]).subset.split("+"):
            self.samples[row] = replace(earlier, subset=f"{earlier.subset}+{sample.subset}".lstrip("+"))
        else:
            self.skipped["repeats of a face, with the same image and points"] += 1

    def landmark_dataset(self, scheme: Scheme, grouped_by: str = "photo", **description: Any) -> Dataset:
        self._check_missing_points()
        self._check_mirror(scheme)
        self.samples = stood_upright(self.samples, scheme.mirror) if self.samples else []
        return self.dataset(
            task="landmarks",
            convention=scheme.name,
            scheme=asdict(scheme),
            crop_rule=f"{' or '.join(self.rules)}, stretched to a square",
            size=SIZE,
            margin=MARGIN,
            grouped_by=grouped_by,
            have_one_shape=partial(have_one_shape, mirror=scheme.mirror),
            **description,
        )

    def _check_missing_points(self) -> None:
        is_missing = np.array([np.isnan(sample.label[:, 0]) for sample in self.samples], ndmin=2)
        if not (rows := np.flatnonzero(is_missing.any(axis=1))).size:
            return
        first = self.samples[rows[0]]
        if (never := np.flatnonzero(is_missing.all(axis=0))).size and not self.problems:
            raise UserError(f"{first.origin}: no face has point {never[0]}. Leave it out of the labels and the scheme.")
        self.notes.append(
            f"Faces with missing points, which are left out of the loss and the score ({len(rows)}): "
            f"the first is {first.name}, with point {is_missing[rows[0]].argmax()}."
        )

    def _check_mirror(self, scheme: Scheme) -> None:
        """Wrong pairs would teach wrong labels on every mirrored image, with no other sign."""
        probes = (sample.label for sample in self.samples[:: len(self.samples) // 1000 + 1])
        if len(points := np.array([label for label in probes if not np.isnan(label).any()])) < 20:
            return
        points -= points.mean(axis=1, keepdims=True)
        mean = (points / np.ptp(points, axis=1).max(axis=1)[:, None, None]).mean(axis=0)
        miss = np.linalg.norm(mean[scheme.mirror] * [-1, 1] - mean, axis=1)
        if miss.max() > MAX_MIRROR_MISS:
            self.notes.append(
                f"The mean face does not mirror as the scheme says, most of all at point {miss.argmax()}. "
                "Check the scheme's mirror pairs, or train with augment.mirror=0."
            )

    def files_to_read(self, root: Path, files: list[Path]) -> list[Path]:
        """Of several files, those whose names give a split, each split's whole before its subsets."""
        note_unread_splits(root, files, self)
        named = [[file for file in own if split_in_name(file)[0]] or own for own in by_folder(files)]
        chosen = one_per_split([file for own in named for file in own])
        self.notes += [f"{file.name} was not read: its name gives no split." for file in files if file not in chosen]
        return sorted(chosen, key=lambda file: any(map(str.isalpha, split_in_name(file)[1])))


def split_and_subset(file: Path, files: list[Path]) -> dict[str, Any]:
    """`x_test_blur` is a subset if it is one of several test files; `test_wflw` alone is just the test split."""
    split, words = split_of_file(file), split_in_name(file)[1]
    siblings = [split_in_name(other)[1] for other in files if split_of_file(other) == split]
    if split in (None, "train") or len(siblings) < 2:
        return {"split": split or "train", "subset": ""}
    words = [word for word in words if word.isalpha() or not all(word in others for others in siblings)]  # less a year
    return {"split": split, "subset": "_".join([split, *words] if "".join(words).isdigit() else words)}
