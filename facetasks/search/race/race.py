"""Which fit to start next. It depends on the table alone, so a resumed sweep decides the same.

The exception is a large table whose caller keeps its `Forecaster`. Only a fresh forecast ends a race.
"""

import numpy as np
from numpy.typing import NDArray

from facetasks.results.score_table import Position, ScoreTable
from facetasks.search.race.effects import Floats
from facetasks.search.race.forecast import Forecast
from facetasks.search.race.forecaster import Forecaster
from facetasks.search.race.score_model import fit_model

# What a rival must be expected to gain on the leader, as a share of the score, to get one more fit.
WORTH_A_FOLD, WORTH_A_SCREENING = 0.00025, 0.02
FEWEST_PEOPLE = 3  # whose LOPO fits a row gets before it may be dropped, unless it has been screened
# While fits run, their scores may settle a close call for free, so a rival must promise this much more.
PATIENCE = 2
# Among more rows they seldom do: waiting saves a few fits in a hundred, and leaves most of a large cluster idle.
MOST_ROWS_FOR_PATIENCE = 100
# A score this many times the expected one needs a second row's score, and then a third's.
SUSPICIOUS_RATIOS = (1.5, 2.0)
# Beyond those that every row gets, the rivals get about this many fits times the square root of their number.
TYPICAL_CONTEST, TYPICAL_SCREENING = 6, 1.5


def next_fit(table: ScoreTable, forecaster: Forecaster | None = None) -> Position | None:
    """The fit to start now, or None if none is worth its cost. With nothing running, None ends the race."""
    controls = np.flatnonzero(table.controls & ~table.out)
    if (is_open := ~table.has_started(controls, slice(len(table.columns))).all(axis=1)).any():
        return _next_in_row(table, int(controls[is_open.argmax()]))
    if (untried := _untried_rows(table)).any():
        row = int(untried.argmax())
        return _next_group(table, row) or _next_in_row(table, row)
    if table.out.all():
        return None
    forecaster = forecaster or Forecaster()
    if cell := _contest(table, forecaster.recent(table)):
        return cell
    forecast = forecaster.fresh(table)
    if cell := _contest(table, forecast) or _common_ground(table, forecast.leader) or _second_opinion(table, forecast):
        return cell
    is_screening = table.running[:, len(table.columns) :].any()  # it may yet find another leader
    return None if is_screening else _next_in_row(table, forecast.leader)


def _next_in_row(table: ScoreTable, row: int) -> Position | None:
    unstarted = ~table.has_started(row, slice(len(table.columns)))
    return (row, int(unstarted.argmax())) if unstarted.any() else None


def next_for_winner(table: ScoreTable, forecaster: Forecaster | None = None) -> Position | None:
    """The leader's next cell, for when a budget leaves room to complete only one row."""
    return None if table.out.all() else _next_in_row(table, (forecaster or Forecaster()).fresh(table).leader)


def fits_to_winner(table: ScoreTable, forecaster: Forecaster | None = None) -> int:
    """How many cells `next_for_winner` would still hand out, if the leader holds."""
    return 0 if table.out.all() else int(table.unstarted[(forecaster or Forecaster()).recent(table).leader].sum())


def has_room(table: ScoreTable) -> bool:
    """Whether a new configuration should come before the next fit. The contest waits until they are all known."""
    return not _untried_rows(table).any()


def adjusted_scores(table: ScoreTable) -> Floats:
    """Each row's mean over all the columns, as its own scores suggest. NaN for a row with no score."""
    fit = fit_model(table)
    return np.where(table.scored.any(axis=1), fit.filled(table, fit.effects).mean(axis=1), np.nan)


def best_first(table: ScoreTable, complete_first: bool = True) -> list[int]:
    """The rows by their adjusted scores. Those that are out come last."""
    adjusted = np.nan_to_num(adjusted_scores(table), nan=np.inf)
    return np.lexsort((adjusted, ~table.complete & complete_first, table.out)).tolist()


def expected_fits(table: ScoreTable, rows_to_come: int, forecaster: Forecaster | None = None) -> tuple[int, int]:
    """A rough guess of the fits still to start, and of the screening fits among them."""
    columns, left = len(table.columns), table.unstarted.sum(axis=1)
    for_controls, racing = int(left[table.controls & ~table.out].sum()), ~table.controls & ~table.out
    rows = int(racing.sum()) + rows_to_come
    if not rows:
        return for_controls, 0
    if not (rows_to_come or table.running.any() or next_fit(table, forecaster)):
        return 0, 0
    for_winner, first = int(left[racing].min(initial=columns)), 1 if table.groups else min(FEWEST_PEOPLE, columns)
    # Fits go unevenly to rivals, so only their total says how far the race has come.
    contest = (TYPICAL_SCREENING if table.groups else TYPICAL_CONTEST) * (rows - 1) ** 0.5
    allowance = (rows - 1) * first + min(contest, (rows - 1) * (columns - first) / 2)
    spent = table.started[racing].sum() - (columns - for_winner)
    for_rivals = round(max(allowance - spent, first * (rows_to_come + _untried_rows(table).sum() - 1), 0))
    return max(for_controls + for_winner + for_rivals, 1), for_rivals if table.groups else 0


def _untried_rows(table: ScoreTable) -> NDArray[np.bool_]:
    """It looks at a few columns only, as it runs for every fit of however large a table."""
    is_tried = table.has_started(slice(None), slice(min(FEWEST_PEOPLE, len(table.folds)))).all(axis=1)
    if table.groups:
        is_tried |= table.running[:, len(table.columns)] | ~np.isnan(table.screened[:, 0, 0])
    return ~(is_tried | table.out | table.controls)


def _next_group(table: ScoreTable, row: int) -> Position | None:
    columns = len(table.columns)
    unstarted = np.isnan(table.screened[row, :, 0]) & ~table.running[row, columns:]
    return (row, columns + int(unstarted.argmax())) if unstarted.any() else None


def _contest(table: ScoreTable, forecast: Forecast) -> Position | None:
    """The next fit of the rival with the most to gain, or the leader's if it has yet to reach that one."""
    leader, is_open = forecast.leader, table.unstarted.any(axis=1)
    gains = np.where((is_open | is_open[leader]) & ~table.out, forecast.gains, 0)
    gains[leader] = 0
    patient = len(gains) <= MOST_ROWS_FOR_PATIENCE and table.running.any()
    if gains.max() < (WORTH_A_SCREENING if table.groups else WORTH_A_FOLD) * (PATIENCE if patient else 1):
        return None
    rival = int(gains.argmax())
    if groups := [cell for row in (leader, rival) if (cell := _next_group(table, row))]:
        return min(groups, key=lambda cell: cell[1])
    # Of the leader's people, the hardest weigh most in a mean.
    unpaired, fit = table.unstarted[rival] & ~table.unstarted[leader], forecast.fit
    if not unpaired.any():
        return _next_in_row(table, leader)
    seeds = np.arange(len(table.columns)) // len(table.folds)
    weights = fit.model.sizes(fit.effects.persons)[: len(table.columns)]
    return rival, int(np.where(unpaired & (seeds == seeds[unpaired.argmax()]), weights, -1).argmax())


def _common_ground(table: ScoreTable, leader: int) -> Position | None:
    """A leader with LOPO fits only, such as a control, cannot be compared with rows that have only been screened."""
    screened = table.started[:, len(table.columns) :].any(axis=1)
    has_rival = (screened & ~table.out & ~table.complete).any()
    return _next_group(table, leader) if has_rival and not screened[leader] else None


def _second_opinion(table: ScoreTable, forecast: Forecast) -> Position | None:
    """A rival's fit where the leader did very badly: with one row's score, a collapse looks like a hard person."""
    fit, columns, leader = forecast.fit, len(table.columns), forecast.leader
    membership = fit.model.membership[:columns]
    seen = ~np.isnan(table.scores[leader]) @ membership > 0
    if not seen.any():
        return None
    hardness = np.exp(fit.effects.persons - np.median(fit.effects.persons[seen]))
    for fold, score in table.screened_by_fold(leader).items():  # who was hard in the screening is no surprise
        person = table.folds.index(fold)
        hardness[person] = min(hardness[person], np.exp(fit.model.logs[leader, person]) * fit.model.unit / score)
    has_tried = ~table.unstarted @ membership > 0
    able = ~has_tried & ~table.out[:, None]
    doubted = seen & (has_tried.sum(axis=0) <= np.searchsorted(SUSPICIOUS_RATIOS, hardness)) & able.any(axis=0)
    if not doubted.any():
        return None
    person = int(np.where(doubted, hardness, 0).argmax())
    return int(np.where(able[:, person], forecast.means, np.inf).argmin()), int(membership[:, person].argmax())
