"""Run the race over a finished table, with no training."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

from facetasks.errors import UserError
from facetasks.results.score_table import Position, ScoreTable
from facetasks.search.race.forecaster import Forecaster
from facetasks.search.race.race import next_fit
from facetasks.search.race.score_file import read_score_file
from facetasks.search.race.verdict import Interval, Rival, assess


@dataclass(frozen=True, kw_only=True)
class Replay:
    """What the race would have trained of a finished table, and what it would have concluded."""

    table: str
    fits: int
    cells: int
    winner: str | None  # None when every configuration is out
    score: float | None = None
    estimate: float | None = None
    interval: Interval | None = None
    rivals: dict[str, Rival]  # by configuration, the closest first


def replay_file(path: Path, slots: int = 1) -> Replay:
    configs, finished = read_score_file(path)
    raced, fits = run_race(finished, slots)
    cells = finished.scores.size
    if (verdict := assess(raced)) is None:
        return Replay(table=str(path), fits=fits, cells=cells, winner=None, rivals={})
    return Replay(
        table=str(path),
        fits=fits,
        cells=cells,
        winner=configs[verdict.winner],
        score=verdict.score,
        estimate=verdict.estimate,
        interval=verdict.interval,
        rivals={configs[rival.row]: rival for rival in verdict.rivals},
    )


def run_race(finished: ScoreTable, slots: int = 1) -> tuple[ScoreTable, int]:
    """The table as the race leaves it, and the fits it paid for.

    Fits end in the order they started. Paying for one that has no score puts its row out.
    """
    if slots < 1:
        raise UserError(f"The number of slots must be at least 1, not {slots}.")
    table = ScoreTable.empty(finished.columns, finished.controls.tolist(), finished.groups, finished.params)
    running: deque[Position] = deque()
    fits, forecaster = 0, Forecaster()
    while True:
        while len(running) < slots and (cell := next_fit(table, forecaster)):
            table.running[cell] = True
            running.append(cell)
            fits += 1
        if not running:
            return table, fits
        row, column = running.popleft()
        table.enter((row, column), finished.scores_at((row, column)))
