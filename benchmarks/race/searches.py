"""Search a grid with today's race, or with that of release 0.2.0."""

import importlib
import io
import subprocess
import sys
import tarfile
import tempfile
from collections import deque
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from facetasks.results.score_table import ScoreTable
from facetasks.search.race import race
from facetasks.search.race.forecaster import Forecaster
from facetasks.search.space.proposer import Proposer
from facetasks.search.space.space import load_space
from tests.simulated.grids import Grid

RELEASE = "f518e71"  # 0.2.0


@dataclass(frozen=True)
class Outcome:
    """What a search trained, and what it chose."""

    table: Any
    rows: list[int]  # the grid's row for each of the table's
    seconds: float

    @property
    def winner(self) -> int:
        return self.rows[self.table.ranking()[0]]


@cache
def released() -> tuple[Any, Any]:
    """The modules `race` and `table` of 0.2.0, from the repository's history."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "facetasks/search"], cwd=Path(__file__).parents[2])
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for name in ("race", "table", "effects", "forecast", "forecaster", "score_model"):
            source = files.extractfile(f"facetasks/search/{name}.py").read()  # type: ignore[union-attr]
            Path(folder, f"released_{name}.py").write_bytes(source.replace(b"facetasks.search.", b"released_"))
        sys.path.append(folder)
        return importlib.import_module("released_race"), importlib.import_module("released_table")


class Today:
    """The race, with screening."""

    def __init__(self, grid: Grid) -> None:
        self.finished, self.forecaster = grid.table(), Forecaster()
        self.table = ScoreTable.empty(self.finished.columns, [], self.finished.groups)
        self.race: Any = race

    def add_row(self, params: dict[str, Any]) -> None:
        self.table = self.table.with_row(False, params)

    def enter(self, place: tuple[int, int], row_of_grid: int) -> None:
        self.table.enter(place, self.finished.scores_at((row_of_grid, place[1])))


class Released:
    """The race of 0.2.0, which has LOPO fits only."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.forecaster = grid, None
        self.race, self._tables = released()
        self.table = self._table(np.empty((0, grid.lopo.shape[1])), np.empty((0, grid.lopo.shape[1]), bool), [])

    def _table(self, scores: Any, running: Any, out: Any) -> Any:
        rows = {"out": np.array(out, bool), "controls": np.zeros(len(out), bool)}
        return self._tables.ScoreTable(columns=self.grid.table(False).columns, scores=scores, running=running, **rows)

    def add_row(self, params: dict[str, Any]) -> None:
        table, one_more = self.table, ((0, 1), (0, 0))
        scores = np.pad(table.scores, one_more, constant_values=np.nan)
        self.table = self._table(scores, np.pad(table.running, one_more), [*table.out, False])

    def enter(self, place: tuple[int, int], row_of_grid: int) -> None:
        self.table.running[place], self.table.scores[place] = False, self.grid.lopo[row_of_grid, place[1]]
        self.table.out[place[0]] |= np.isnan(self.table.scores[place])


def search(
    grid: Grid, kind: type[Today | Released], max_configs: int, slots: int = 1, surrogate: bool = True
) -> Outcome:
    """As the searcher does it. Optuna proposes if the grid is larger than `max_configs`. Fits end in their order."""
    racer, params = kind(grid), grid.params
    seconds = np.hstack([np.repeat(grid.seconds[:, None], grid.lopo.shape[1], axis=1), grid.screening_seconds])
    rows = list(range(len(params))) if len(params) <= max_configs else []
    for row in rows:
        racer.add_row(params[row] if surrogate else {})
    proposer, tried = None if rows else _proposer(grid, max_configs), []

    def guiding_scores() -> Any:
        scores = racer.race.adjusted_scores(racer.table)
        return scores if np.isnan(scores).all() else np.where(racer.table.out, np.nanmax(scores), scores)

    def next_place() -> tuple[int, int] | None:
        while proposer and len(rows) < max_configs:
            if not racer.race.has_room(racer.table) and (place := racer.race.next_fit(racer.table, racer.forecaster)):
                return place
            tried.append(proposer.propose(tried, guiding_scores))
            rows.append(params.index(tried[-1].params))
            racer.add_row(params[rows[-1]] if surrogate else {})
        return racer.race.next_fit(racer.table, racer.forecaster)

    running: deque[tuple[int, int]] = deque()
    spent = 0.0
    while True:
        while len(running) < slots and (place := next_place()):
            racer.table.running[place] = True
            running.append(place)
            spent += seconds[rows[place[0]], place[1]]
        if not running:
            return Outcome(racer.table, rows, spent)
        place = running.popleft()
        racer.enter(place, rows[place[0]])


def _proposer(grid: Grid, max_configs: int) -> Proposer:
    fixed = {"model.window_size": 2, "train.backbone_lr": "none", "search.max_configs": max_configs}
    axes = {f"space.{key}": values for key, values in grid.axes.items()}
    return Proposer(load_space("gaze", {key: value for key, value in fixed.items() if key not in grid.axes} | axes))
