"""The gaze paper's errors in degrees, and when ours may stand beside them."""

from dataclasses import dataclass

import numpy as np

from facetasks.config import DEFAULT_BACKBONE, FULL_STRIDE
from facetasks.data.benchmark import Benchmark
from facetasks.exhibits import Evidence, Predictions
from facetasks.gaze.formats import eyediap, mpiifacegaze
from facetasks.gaze.geometry import ROTATION_ONLY, SCALED

AS_IN_THE_PAPER = {
    "train.loss": "l1",
    "model.stride": FULL_STRIDE,
    "model.flip_test": False,
    "model.standardise": False,
    "model.frozen_stages": 0,
}


@dataclass(frozen=True, kw_only=True)
class PaperScores(Benchmark):
    """The paper's scores on one dataset."""

    people: list[str]
    windows: list[float]  # Table 1: Res-Swin-GE at window sizes 1 to 7
    by_person: dict[str, list[float]]  # Tables 2 and 3
    means: dict[str, float]  # Table 5

    def has_protocol_of(self, model: Predictions) -> bool:
        whole = len(np.unique(model.row)) == self.counts["train"] and set(model.group.tolist()) == set(self.people)
        return whole and bool((model.fold == model.group).all())

    def score_of(self, model: Predictions) -> tuple[float, str] | None:
        """The published error of the same network, and its table."""
        settings = model.settings
        name, window = settings["model.name"], settings["model.window_size"]
        shape = settings["model.size"], settings["model.image_size"], settings["model.backbone"]
        is_bundled = settings["task"] == "gaze" and not (
            settings.get("model.network") or settings.get("model.start_from")
        )
        is_changed = any(settings.get(key, value) != value for key, value in AS_IN_THE_PAPER.items())
        if shape != ("full", 224, DEFAULT_BACKBONE) or not is_bundled or is_changed:
            return None
        if name == "res-swin-ge":
            return self.windows[window - 1], "Table 1"
        if name == "swint-ge":
            return (self.means[name], "Table 5") if window == 7 else None
        return self.means["resnet18-pure"], "Table 5"


MPIIFACEGAZE = PaperScores(
    name="MPIIFaceGaze",
    counts=mpiifacegaze.LISTED_COUNTS,
    convention=SCALED,  # the paper does not say; the figures that it compares with are GazeHub's
    advice="Use GazeHub's copy, or the raw dataset with read.convention=rotation-and-scaling and read.sample_lists= "
    "MPIIGaze's folder `Evaluation Subset/sample list for eye image`.",
    people=[f"p{number:02}" for number in range(15)],
    windows=[3.94, 3.75, 4.76, 3.82, 5.13, 4.67, 4.60],
    by_person={
        "swint-ge": [8.46, 8.69, 8.89, 9.80, 9.08, 8.81, 10.32, 9.54, 9.79, 9.08, 8.74, 8.51, 8.65, 9.11, 10.83],
        "res-swin-ge": [2.22, 2.66, 3.60, 3.84, 3.01, 3.49, 3.16, 4.80, 4.41, 4.48, 3.33, 3.49, 4.83, 3.79, 5.10],
    },
    means={"swint-ge": 9.29, "resnet18-pure": 4.00, "res-swin-ge": 3.75},
)
EYEDIAP = PaperScores(
    name="EYEDIAP",
    counts=eyediap.COUNTS,
    convention=ROTATION_ONLY,
    people=[f"p{number}" for number in (*range(1, 12), 14, 15, 16)],
    windows=[4.86, 4.78, 4.85, 5.18, 4.98, 4.91, 4.95],
    by_person={
        "swint-ge": [10.36, 9.67, 9.84, 10.63, 10.48, 10.45, 10.68, 10.44, 9.21, 10.75, 9.55, 8.28, 9.59, 9.95],
        "res-swin-ge": [4.46, 4.15, 3.62, 6.29, 5.07, 6.21, 6.15, 5.82, 6.14, 5.00, 4.16, 3.18, 3.39, 3.32],
    },
    means={"swint-ge": 9.99, "resnet18-pure": 5.15, "res-swin-ge": 4.78},
)


def benchmark_of(official: dict[str, int]) -> PaperScores | None:
    if official in (mpiifacegaze.COUNTS, mpiifacegaze.LISTED_COUNTS):
        return MPIIFACEGAZE
    return EYEDIAP if official == eyediap.COUNTS else None


def matching_benchmark(evidence: Evidence) -> PaperScores | str:
    """The benchmark whose data and protocol these are, or else why there is none."""
    known = benchmark_of(evidence.data.official)
    if known is None or known.counts != evidence.data.official:
        return "the data is neither MPIIFaceGaze's usual 45,000 rows nor EYEDIAP"
    if evidence.data.convention != known.convention:
        return f"these labels are {evidence.data.convention}, and the paper's are taken to be {known.convention}"
    if not all(map(known.has_protocol_of, evidence.comparable)):
        return f"the paper leaves out each of {known.name}'s people in turn, and scores all their samples"
    return known
