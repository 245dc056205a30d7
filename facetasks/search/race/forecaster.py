"""A forecast takes time in proportion to the table, so on a large table one serves several decisions."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.forecast import Forecast, forecast

ALWAYS_FRESH_ROWS = 200
STALE_SHARE = 0.02


def tolerated_changes(rows: int) -> int:
    """How many changes may pass before what was worked out from a table is worked out again."""
    return int(rows * STALE_SHARE) if rows > ALWAYS_FRESH_ROWS else 0


class Forecaster:
    """Caches the forecast of one table, as its cells change and rows are added to it."""

    def __init__(self) -> None:
        self._last: tuple[NDArray[np.int8], Forecast] | None = None

    def fresh(self, table: ScoreTable) -> Forecast:
        return self._within(table, 0)

    def recent(self, table: ScoreTable) -> Forecast:
        """It may predate a few cells. Their rows, like new rows, promise no gain until the next forecast."""
        return self._within(table, tolerated_changes(len(table.out)))

    def _within(self, table: ScoreTable, changes: int) -> Forecast:
        states = table.running + np.int8(2) * table.scored + np.int8(4) * table.out[:, None]
        if self._last:
            before, cached = self._last
            changed, added = np.flatnonzero(states[: len(before)] != before), len(states) - len(before)
            rows = changed // states.shape[1]
            if len(changed) + added <= changes and cached.leader not in rows:  # every gain is against the leader
                gains = np.concatenate([cached.gains, np.zeros(added)])
                gains[rows] = 0
                return replace(cached, gains=gains, means=np.concatenate([cached.means, np.full(added, np.inf)]))
        self._last = states, forecast(table)
        return self._last[1]
