"""Which fit to start next. It depends on the table alone, so a resumed sweep decides the same.

The exception is a large table whose caller keeps its `Forecaster`. Only a fresh forecast ends a race.
"""

import numpy as np
from numpy.typing import NDArray

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.effects import Floats
from facetasks.search.race.forecast import Forecast
from facetasks.search.race.forecaster import Forecaster
from facetasks.search.race.score_model import fit_model

Position = tuple[int, int]  # row, column

# The expected gain that the race may leave untried, as a share of the score, split evenly among the rows.
FORGONE_GAIN = 0.0115
LEAST_SPLIT = 5
# While fits run, their scores may settle a close call for free, so a rival must promise this much more.
PATIENCE = 2
# Among more rows they seldom do: waiting saves a few fits in a hundred, and leaves most of a large cluster idle.
MOST_ROWS_FOR_PATIENCE = 100
# A person this many times harder than the median one needs a second row's score, and then a third's.
SUSPICIOUS_RATIOS = (1.5, 2.0)
# After their first, the rivals get about this many fits times the square root of their number.
TYPICAL_CONTEST = 5


def next_fit(table: ScoreTable, forecaster: Forecaster | None = None) -> Position | None:
    """The cell to start now, or None if none is worth a fit. With nothing running, None ends the race."""
    open_rows = table.unstarted.any(axis=1) & ~table.out
    if not open_rows.any():
        return None
    for required in (_unstarted_rows(table), open_rows & table.controls):
        if required.any():
            return _next_in_row(table, int(required.argmax()))
    forecaster = forecaster or Forecaster()
    if cell := _contest(table, forecaster.recent(table)):
        return cell
    forecast = forecaster.fresh(table)
    return _contest(table, forecast) or _second_opinion(table, forecast) or _next_in_row(table, forecast.leader)


def next_for_winner(table: ScoreTable, forecaster: Forecaster | None = None) -> Position | None:
    """The leader's next cell, for when a budget leaves room to complete only one row."""
    return None if table.out.all() else _next_in_row(table, (forecaster or Forecaster()).fresh(table).leader)


def fits_to_winner(table: ScoreTable, forecaster: Forecaster | None = None) -> int:
    """How many cells `next_for_winner` would still hand out, if the leader holds."""
    return 0 if table.out.all() else int(table.unstarted[(forecaster or Forecaster()).recent(table).leader].sum())


def has_room(table: ScoreTable, forecaster: Forecaster | None = None) -> bool:
    """Whether a new configuration should come before the next fit.

    While proposals last, each pays for about one further fit among the best rows. That sharpens the
    scores which guide the proposals, and the leader is completed only when they run out.
    """
    if table.out.all():
        return True
    if _unstarted_rows(table).any():
        return False
    racing = ~table.out & ~table.controls
    if np.count_nonzero(~table.unstarted & racing[:, None]) >= 2 * np.count_nonzero(racing):
        return True
    return _contest(table, (forecaster or Forecaster()).recent(table)) is None


def adjusted_scores(table: ScoreTable) -> Floats:
    """Each row's mean, corrected for how hard its persons are. NaN for a row with no score."""
    known = ~np.isnan(table.scores)
    adjusted = np.full(len(known), np.nan)
    if known.any():
        fit = fit_model(table)
        sizes = fit.model.sizes(fit.effects.persons)
        covered = known @ sizes / sizes.mean()
        np.divide(np.nansum(table.scores, axis=1), covered, out=adjusted, where=known.any(axis=1))
    return adjusted


def expected_fits(table: ScoreTable, rows_to_come: int, forecaster: Forecaster | None = None) -> int:
    """A rough guess of the fits still to start: the controls, one winner and a few for each rival."""
    columns = len(table.columns)
    left = table.unstarted.sum(axis=1)
    for_controls = int(left[table.controls & ~table.out].sum())
    racing = np.concatenate([left[~table.controls & ~table.out], np.full(rows_to_come, columns)])
    if not len(racing):
        return for_controls
    if not rows_to_come and next_fit(table, forecaster) is None:
        return 0
    furthest, *rivals = np.sort(racing).tolist()
    # Fits go unevenly to rivals, so only their total says how far the race has come.
    allowance = len(rivals) + min(TYPICAL_CONTEST * len(rivals) ** 0.5, len(rivals) * (columns - 1) / 2)
    for_rivals = max(allowance - (columns * len(rivals) - sum(rivals)), rivals.count(columns))
    return max(for_controls + round(furthest + for_rivals), 1)


def _unstarted_rows(table: ScoreTable) -> NDArray[np.bool_]:
    return table.unstarted.all(axis=1) & ~table.out


def _next_in_row(table: ScoreTable, row: int) -> Position | None:
    unstarted = table.unstarted[row]
    return (row, int(unstarted.argmax())) if unstarted.any() else None


def _contest(table: ScoreTable, forecast: Forecast) -> Position | None:
    """The next cell of the rival with the most to gain, or the leader's if that comes no later."""
    leaders_cell = _next_in_row(table, forecast.leader)
    undecided = (table.unstarted.any(axis=1) | (leaders_cell is not None)) & ~table.out
    undecided[forecast.leader] = False
    gains = np.where(undecided, forecast.gains, 0)
    worthwhile = FORGONE_GAIN / max(int((~table.out).sum()), LEAST_SPLIT)
    patient = len(gains) <= MOST_ROWS_FOR_PATIENCE and table.running.any()
    if gains.max() < worthwhile * (PATIENCE if patient else 1):
        return None
    cells = filter(None, [leaders_cell, _next_in_row(table, int(gains.argmax()))])
    return min(cells, key=lambda cell: cell[1])


def _second_opinion(table: ScoreTable, forecast: Forecast) -> Position | None:
    """A rival's fit on a person who seems very hard: with one row's score, a collapse looks just the same."""
    fit = forecast.fit
    membership = fit.model.membership
    seen = fit.model.counts.any(axis=0)
    if not seen.any():
        return None
    hardness = np.exp(fit.effects.persons - np.median(fit.effects.persons[seen]))
    has_tried = ~table.unstarted @ membership > 0
    doubted = seen & (has_tried.sum(axis=0) <= np.searchsorted(SUSPICIOUS_RATIOS, hardness))
    able = ~has_tried & ~table.out[:, None]
    doubted &= able.any(axis=0) & has_tried[forecast.leader]
    if not doubted.any():
        return None
    person = np.where(doubted, hardness, 0).argmax()
    return int(np.where(able[:, person], forecast.means, np.inf).argmin()), int(membership[:, person].argmax())
