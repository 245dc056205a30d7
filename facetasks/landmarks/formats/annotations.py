"""What the landmark readers share: boxes, checks on a face, and label files that are named for their split."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetasks.data.dataset import MAX_COORDINATE, Dataset, Findings, Sample, require_box
from facetasks.data.ingest.files import note_unread_splits, split_in_name
from facetasks.data.ingest.label_table import one_per_split
from facetasks.landmarks.schemes import Scheme
from facetasks.task import Floats

SIZE, MARGIN, TIGHT_SCALE = 256, 1.5, 1.1
TIGHT_RULE = f"the tight box of the true points x{TIGHT_SCALE}"
GIVEN_RULE = "the given box"
MIN_SPAN_PIXELS = 2
MAX_MIRROR_MISS = 0.2  # of the mean face's box


def scaled_box(low: Floats, high: Floats, scale: float) -> NDArray[np.float64]:
    centre, reach = (low + high) / 2, (high - low) * scale / 2
    return np.concatenate([centre - reach, centre + reach])


def box_at(left: float, top: float, width: float, height: float) -> NDArray[np.float64]:
    return np.array([left, top, left + width, top + height])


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
        if not np.abs(points).max() < MAX_COORDINATE:
            raise ValueError(f"a point is not a finite number under {MAX_COORDINATE:,}")
        low, high = points.min(axis=0), points.max(axis=0)
        span = (high - low).max() if sample.box is not None else (high - low).min()
        ends = filter(None, (scheme.outer_eye_corners, scheme.pupils))
        if span < MIN_SPAN_PIXELS or any(
            (points[a].sum(0) * len(b) == points[b].sum(0) * len(a)).all() for a, b in ends
        ):
            raise ValueError("the points do not span a face. Are they in pixels?")
        if sample.box is None:
            sample, rule = replace(sample, box=scaled_box(low, high, TIGHT_SCALE)), TIGHT_RULE
        else:
            require_box(sample.box)
            if (low > sample.box[2:]).any() or (high < sample.box[:2]).any():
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
        self._check_mirror(scheme)
        return self.dataset(
            task="landmarks",
            convention=scheme.name,
            scheme=asdict(scheme),
            crop_rule=f"{' or '.join(self.rules)}, stretched to a square",
            size=SIZE,
            margin=MARGIN,
            grouped_by=grouped_by,
            **description,
        )

    def _check_mirror(self, scheme: Scheme) -> None:
        """Wrong pairs would teach wrong labels on every mirrored image, with no other sign."""
        if len(self.samples) < 20:
            return
        points = np.array([sample.label for sample in self.samples[:: len(self.samples) // 1000 + 1]])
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
        named = [file for file in files if split_in_name(file)[0]]
        chosen = one_per_split(named or files)
        self.notes += [f"{file.name} was not read: its name gives no split." for file in files if file not in chosen]
        return sorted(chosen, key=lambda file: bool(split_in_name(file)[1]))


def split_and_subset(file: Path, files: list[Path]) -> dict[str, Any]:
    """`x_test_blur` is a subset if it is one of several test files; `test_wflw` alone is just the test split."""
    split, rest = split_in_name(file)
    is_subset = split != "train" and sum(split_in_name(other)[0] == split for other in files) > 1
    return {"split": split or "train", "subset": rest if is_subset else ""}
