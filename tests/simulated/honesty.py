"""Whether the intervals and verdicts of a finished race hold on fresh seeds."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.verdict import assess
from tests.simulated.grids import Grid

CLEARLY_WORSE = 1.08


def judge(races: Iterable[tuple[Grid, ScoreTable]]) -> dict[str, float]:
    """The mean of each figure. A real grid has no truth but its fresh seeds, whose own noise is allowed for."""
    found = defaultdict(list)
    for grid, table in races:
        verdict = assess(table)
        assert verdict is not None
        again, winner = grid.fresh.mean(axis=2), verdict.winner
        truth = again.mean(axis=1) if grid.truth is None else grid.truth
        found["own bias"].append(verdict.score / truth[winner] - 1)
        found["estimate bias"].append((verdict.estimate or verdict.score) / truth[winner] - 1)
        if verdict.interval:
            found["width"].append(np.ptp(verdict.interval) / verdict.score)
            found["again"].append(
                np.mean((verdict.interval[0] <= again[winner]) & (again[winner] <= verdict.interval[1]))
            )
        if verdict.new_people and grid.population is not None:
            found["new people"].append(verdict.new_people[0] <= grid.population[winner] <= verdict.new_people[1])
        noise = 0.0 if grid.truth is not None else _noise_of_a_fresh_difference(grid)
        for rival in verdict.rivals:
            if np.isnan(difference := truth[rival.row] - truth[winner]):
                continue
            if rival.interval:
                low, high = np.hypot(np.subtract(rival.interval, rival.difference), 1.96 * noise * truth[rival.row])
                found["rivals"].append(rival.difference - low <= difference <= rival.difference + high)
            found["worse"].append(rival.verdict == "worse")
            found["ties"].append(rival.verdict == "tie")
            found["wrongly worse"].append(rival.verdict == "worse" and difference <= 0)
            if rival.verdict == "tie":
                found["false ties"].append(truth[rival.row] > CLEARLY_WORSE * truth[winner])
    return defaultdict(lambda: np.nan, {name: float(np.nanmean(values)) for name, values in found.items()})


def _noise_of_a_fresh_difference(grid: Grid) -> float:
    change = np.log(grid.fresh[:, 0].mean(axis=1) / grid.lopo.mean(axis=1))  # has the variance of two runs
    return float(np.nanstd(change, ddof=1) / grid.fresh.shape[1] ** 0.5)
