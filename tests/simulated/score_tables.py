"""Simulated score tables whose true means are known.

Configuration and person means are the errors, in degrees, that the gaze paper reports on MPIIFaceGaze
and EYEDIAP. The noise is an assumption.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from facetasks.results.score_table import ScoreTable, column_order

FAMILIES = ("mpii", "eyediap", "wide", "unstable", "tied")

WINDOW_SIZE_ERRORS = {
    "mpii": (3.75, 3.82, 3.94, 4.60, 4.67, 4.76, 5.13),
    "eyediap": (4.78, 4.85, 4.86, 4.91, 4.95, 4.98, 5.18),
}
PERSON_ERRORS = {
    "mpii": (2.22, 2.66, 3.01, 3.16, 3.33, 3.49, 3.49, 3.60, 3.79, 3.84, 4.41, 4.48, 4.80, 4.83, 5.10),
    "eyediap": (3.18, 3.32, 3.39, 3.62, 4.15, 4.16, 4.46, 5.00, 5.07, 5.82, 6.14, 6.15, 6.21, 6.29),
}
USUAL_NOISE = (0.04, 0.07)
COLLAPSE_ERROR = 9.3
FRAGILE_SHARE = 0.25  # of the configurations in `unstable`
COLLAPSE_CHANCE = 0.3  # for each fit of a fragile configuration


@dataclass(frozen=True)
class Simulation:
    """A noisy table, and the truth behind it."""

    table: ScoreTable
    truth: NDArray[np.float64]  # (rows,): the mean without noise
    expected: NDArray[np.float64]  # (rows, columns): each cell without noise


def finished_table(scores: NDArray[np.float64], seeds: int = 1) -> ScoreTable:
    """A table with nothing running and no controls. A row with a NaN is out."""
    rows, columns = scores.shape
    table = ScoreTable.empty(
        column_order([f"p{person}" for person in range(columns // seeds)], range(seeds)), [False] * rows
    )
    return replace(table, scores=scores, out=np.isnan(scores).any(axis=1))


def simulate(
    family: str,
    rng: np.random.Generator,
    *,
    noise: float | None = None,
    people: int | None = None,
    heavy_tails: bool = False,
    seeds: int = 1,
    interaction: float = 0.5,
) -> Simulation:
    """One table. `interaction` is the share of the noise variance that all seeds of a fold have in common."""
    if family in WINDOW_SIZE_ERRORS:
        levels = rng.permutation(WINDOW_SIZE_ERRORS[family])
    else:
        levels = np.full(20, 4.0) if family == "tied" else 3.75 + rng.gamma(shape=1.5, scale=0.5, size=40)
    hardness = rng.permutation(PERSON_ERRORS.get(family, PERSON_ERRORS["mpii"]))[:people]
    expected = levels[:, None] * np.tile(hardness / hardness.mean(), seeds)

    def draw(columns: int) -> NDArray[np.float64]:
        shape = (len(levels), columns)
        return rng.standard_t(3, shape) if heavy_tails else rng.standard_normal(shape)

    deviations = draw(expected.shape[1])
    if seeds > 1:
        lasting = np.tile(draw(len(hardness)), seeds)
        deviations = np.sqrt(interaction) * lasting + np.sqrt(1 - interaction) * deviations
    scores = expected * np.exp(deviations * (rng.uniform(*USUAL_NOISE) if noise is None else noise))
    if family == "unstable":
        chance = np.where(rng.random((len(levels), 1)) < FRAGILE_SHARE, COLLAPSE_CHANCE, 0)
        scores = np.where(rng.random(scores.shape) < chance, COLLAPSE_ERROR, scores)
        expected = expected + chance * (COLLAPSE_ERROR - expected)
    return Simulation(finished_table(scores, seeds), expected.mean(axis=1), expected)
