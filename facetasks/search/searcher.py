"""The one searcher: it holds the score table, and decides which fit to start and which to stop."""

import logging
import statistics
from collections import Counter, deque
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from facetasks.config import architecture_of
from facetasks.results.records import SCORED, SEALED, Record
from facetasks.results.score_table import Position, ScoreTable
from facetasks.results.snapshot import Row, enter
from facetasks.search.budget import Budget
from facetasks.search.finalists import named_rows, wanted_rows
from facetasks.search.history import History
from facetasks.search.race import race
from facetasks.search.race.effects import Floats
from facetasks.search.race.forecaster import Forecaster
from facetasks.search.sealed import earlier_looks, look
from facetasks.search.setup import Setup
from facetasks.search.space.proposer import Proposer
from facetasks.search.space.space import Configuration

if TYPE_CHECKING:
    from facetasks.search.race.halving import Halving

RECENT_FITS = 30  # whose times predict the next ones
FEWEST_ROWS_TO_SCREEN = 3
UNKNOWN_ROWS = 8  # while few rows are known, at most so many of those to come are taken to differ from them
log = logging.getLogger(__name__)


class Searcher:
    """Built from a sweep's history, so resuming is constructing it again. A failed fit is tried again."""

    def __init__(self, setup: Setup, history: History) -> None:
        self.setup, self.search, self._history = setup, setup.run.search, history
        self.configurations: list[Configuration] = []
        self.rows: list[Row] = []  # the same, as a snapshot has them
        self.cells: dict[Position, Record] = {}  # those that have ended are abridged
        self.sealed: Record | None = None
        self.cut_short = False  # by the budget
        self._running: dict[str, Position | None] = {}
        self._seconds: deque[float] = deque(maxlen=RECENT_FITS)
        self._forecaster = Forecaster()
        self._proposer = Proposer(setup.space, setup.costs.admits)
        self._limit = self._proposer.limit
        has_rivals = self._limit - len(self._proposer.controls) >= FEWEST_ROWS_TO_SCREEN
        groups = history.groups or (setup.groups if has_rivals else [])
        self.table = ScoreTable.empty(setup.columns, [], groups)
        self._columns = [*setup.columns, *(group.column for group in groups)]
        self._looks = earlier_looks(setup, history.folder.storage)
        self._halving = self._make_halving()
        self._reused: set[Position] = set()
        self._to_redo: list[Position] = []
        self._architectures: Counter[str] = Counter()  # of the rows
        self._first_keys: dict[str, str] = {}  # the id of each row, by the key of its first fit
        added = set()
        for configuration in [
            *self._proposer.controls,
            *self._proposer.enumerated,
            *history.configurations(self._columns),
        ]:
            if configuration.id not in added and setup.costs.admits(configuration):
                added.add(configuration.id)
                self._add_row(configuration)
        if setup.costs.limits and not self.rows:
            self._propose()
            if not self.rows:
                raise setup.costs.refusal()
        self.budget = Budget(self.search, history.spent)
        for row in named_rows(self.search.complete, self.rows):
            self._complete(row)
        # A race that has ended stays so until the question grows, also if this release would have raced otherwise.
        self._ended_with_rows: int | None = None
        finished = history.finished
        if finished and finished.columns == setup.columns and not self._to_redo and self.table.ranking():
            self._ended_with_rows = len(finished.rows)
            if self._race_has_ended and finished.settings.get("search.complete") != self.search.complete:
                self._add_finalists()

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def reused(self) -> int:
        return len(self._reused)

    @property
    def looks(self) -> list[str]:
        """Each time that the sealed people have been scored."""
        if self.sealed and self.sealed.status in SCORED:
            return sorted({*self._looks, look(self.sealed.config, self.sealed.seed, self.search.sealed)})
        return sorted(self._looks)

    @property
    def has_scores(self) -> bool:
        return bool(self._seconds)

    @property
    def rows_to_come(self) -> int:
        return max(0, self._limit - len(self.configurations))

    def examples(self, count: int) -> list[Configuration]:
        """Configurations from across the sweep."""
        found, proposer = list(self.configurations), Proposer(self.setup.space, self.setup.costs.admits)
        for _ in range(min(self.rows_to_come, count - len(found))):
            found += filter(None, [proposer.propose(found, lambda: np.full(count, np.nan))])
        return [found[index] for index in np.unique(np.linspace(0, len(found) - 1, count).astype(int))]

    def add_costs(self) -> None:
        """To the rows that have trained. Their workers have measured most of them."""
        for row in {row for (row, _), cell in self.cells.items() if cell.score is not None}:
            self.rows[row] = self.rows[row].replace(cost=self.setup.costs.of(self.configurations[row].recipe))

    def has_work(self) -> bool:
        return self._choose() is not None

    def next_fit(self) -> Record | None:
        """The fit to start now, or None. With none running either, the sweep is over."""
        choice = self._choose()
        if choice is None:
            return None
        place, fit = choice
        if place and place in self._to_redo:
            self._to_redo.remove(place)
            self._reopen(place)
        self._running[fit.key] = place
        self.budget.set_running(self.running)
        self._enter(place, fit)
        return fit

    def epoch_ended(self, fit: Record) -> Record | None:
        """Take a running fit's report. If it is losing and should stop, return its record."""
        place = self._running[fit.key]
        self._enter(place, fit)
        if place is None or not (halving := self._halving_in(place[1])):
            return None
        if not halving.should_stop(fit) or self.table.controls[place[0]]:
            return None
        return fit.replace(status="stopped", score=fit.curve[-1].score)

    def fit_ended(self, record: Record) -> None:
        self._enter(self._release(record), record)

    def fit_found(self, fit: Record, record: Record) -> bool:
        """Take another sweep's record for a fit that was about to start, unless it must be trained all the same."""
        place = self._running[fit.key]
        if record.status == "failed":
            return False
        record = record.replace(config=fit.config, params=fit.params, settings=fit.settings)
        halving = self._halving_in(place[1]) if place else None
        if record.status == "stopped":  # it lost to other rivals than ours
            if not (place and halving and not self.table.controls[place[0]] and halving.should_stop(record)):
                return False
        elif halving:
            halving.recall(record)
        self._enter(self._release(fit), record)
        if place:
            self._reused.add(place)
        return True

    def fit_withdrawn(self, fit: Record) -> None:
        """The fit left no record, so its cell is open again."""
        place = self._release(fit)
        self.cut_short = self.budget.exhausted
        if place is None:
            self.sealed = None
        else:
            self._reopen(place)

    def fit_lost(self, fit: Record) -> None:
        """Its worker died. Start it again before any other."""
        place = self._running[fit.key]
        self.fit_withdrawn(fit)
        if place:
            self._to_redo.insert(0, place)

    def expected_fits(self) -> tuple[int, int]:
        """A guess at the fits that a race has yet to start, and at the screening fits among them."""
        if self._race_has_ended:
            return int(self.table.unstarted[self.table.controls & ~self.table.out].sum()), 0
        return race.expected_fits(self.table, self.rows_to_come, self._forecaster)

    def fits_left(self) -> float:
        """A guess at the fits still to start. A screening fit counts as its share of another's training."""
        if not self.search.race:
            return int(self.table.unstarted.sum()) + self.rows_to_come * len(self.table.columns)
        fits, screening = self.expected_fits()
        return fits - screening * (1 - self.table.screening_cost)

    def fits_left_like(self, fit: Record) -> float:
        """A guess at how many of those, within the budget, have the architecture of a running fit."""
        if fit.fold == SEALED:
            return 0
        fits = self.fits_left()
        if self._seconds:
            fits = min(fits, self.budget.fits_covered(statistics.mean(self._seconds)))
        alike = self._architectures[architecture_of(fit.settings)]
        return fits * alike / (len(self.rows) + min(self.rows_to_come, UNKNOWN_ROWS))

    def seconds_left(self) -> float | None:
        running = [self.cells[place] for place in self._running.values() if place]
        paces = self._seconds or [f.seconds / f.epochs_done * f.epochs for f in running if f.epochs_done]
        if not paces:
            return None
        fits = self.fits_left() + sum(1 - fit.epochs_done / fit.epochs for fit in running)
        return min(fits * statistics.mean(paces) / self.budget.own_slots, self.budget.seconds_left)

    def _choose(self) -> tuple[Position | None, Record] | None:
        if (place := self._next_place()) is not None:
            return place, self.setup.fit(self.configurations[place[0]], *self._columns[place[1]])
        if not self.search.sealed or self.running or self.sealed or not (ranking := self.table.ranking()):
            return None
        winner, column = self.configurations[ranking[0]], (SEALED, self.search.seeds[0])
        fit, earlier = self.setup.fit(winner, *column), self._history.record_of(winner, column)
        if earlier and earlier.status != "failed":
            self.sealed = earlier.replace(params=fit.params, settings=fit.settings)
            return None
        self.cut_short |= self.budget.exhausted
        return None if self.budget.exhausted else (None, fit)

    def _next_place(self) -> Position | None:
        if not self.budget.limited:
            return self._open_place()
        table = self.table
        controls = [(r, c) for r, c in np.argwhere(table.unstarted & (table.controls & ~table.out)[:, None]).tolist()]
        owed = race.fits_to_winner(table, self._forecaster) + len(controls) + bool(self.search.sealed)
        seconds_each = statistics.mean(self._seconds or [0])
        if not self.budget.exhausted and self.budget.covers(owed + 1, seconds_each):
            return self._open_place()
        self.cut_short = self.rows_to_come > 0 or self._among_rows() is not None
        if self.budget.exhausted:
            return None
        # What is left goes to giving one row, and then the controls, all their folds.
        return self._closing_place(seconds_each) or next(iter(controls), None)

    def _closing_place(self, seconds_each: float) -> Position | None:
        """The leader's next cell if the budget can complete it, or else that of the row nearest to complete."""
        table = self.table
        if self.budget.covers(race.fits_to_winner(table, self._forecaster), seconds_each):
            return race.next_for_winner(table, self._forecaster)
        left = np.where(table.out, np.inf, table.unstarted.sum(axis=1))
        if not 0 < left.min(initial=np.inf) < np.inf:
            return None
        return int(left.argmin()), int(table.unstarted[left.argmin()].argmax())

    def _open_place(self) -> Position | None:
        self.cut_short = False
        if self._to_redo:
            return self._to_redo[0]
        while True:
            if not self.rows_to_come:
                return self._among_rows()
            has_room = self.search.race and race.has_room(self.table)
            if not has_room and (place := self._among_rows()):
                return place
            self._propose()

    @property
    def _race_has_ended(self) -> bool:
        return self._ended_with_rows == len(self.rows) and not self.rows_to_come

    def _among_rows(self) -> Position | None:
        if not self.search.race:
            return self._first_open_cell(self.table.unstarted.any(axis=1))
        if not self._race_has_ended:
            place = race.next_fit(self.table, self._forecaster)
            if place or self.running or self.rows_to_come or not self.search.complete:
                return place
            self._ended_with_rows = len(self.rows)
            self._add_finalists()
        return self._first_open_cell(self.table.controls & ~self.table.out)

    def _add_finalists(self) -> None:
        for row in wanted_rows(self.search.complete, self.table):
            self._complete(row)

    def _first_open_cell(self, rows: NDArray[np.bool_]) -> Position | None:
        places = ((row, column) for row in np.flatnonzero(rows).tolist() for column in range(len(self.table.columns)))
        return next((place for place in places if place not in self.cells), None)

    def _complete(self, row: int) -> None:
        """From now on it gets every column, as a control does, however its screening or halving went."""
        self.table.controls[row] = True
        for place in ((row, column) for column in range(len(self.table.columns), len(self._columns))):
            if place in self.cells and self.cells[place].status == "diverged":
                self._reopen(place)
        stopped = [(row, 0)] if (cell := self.cells.get((row, 0))) and cell.status == "stopped" else []
        self._to_redo += [place for place in stopped if place not in self._to_redo]

    def _guiding_scores(self) -> Floats:
        scores = race.adjusted_scores(self.table)
        if np.isnan(scores).all():
            return scores
        return np.where(self.table.out, np.nanmax(scores), scores)  # steer away from what broke or lost

    def _propose(self) -> None:
        configuration = self._proposer.propose(self.configurations, self._guiding_scores)
        if configuration is None:
            self._limit = len(self.configurations)
        else:
            self._add_row(configuration)

    def _repeats_a_row(self, configuration: Configuration) -> bool:
        """As `auto` and the precision that it stands for do, or two copies of one starting model."""
        key = self.setup.keys(configuration, self.table.columns[:1])[0].today
        first = self._first_keys.setdefault(key, configuration.id)
        if first == configuration.id or self._history.lists(configuration):
            return False
        log.warning("%s has the same fits as %s here, and is left out.", configuration.id, first)
        return True

    def _add_row(self, configuration: Configuration) -> None:
        if self._repeats_a_row(configuration):
            self._limit -= bool(self._proposer.enumerated)  # a proposal can be replaced by another
            return
        row = len(self.configurations)
        self.configurations.append(configuration)
        self.rows.append(configuration.row())
        self._architectures[architecture_of(self.rows[row].settings)] += 1
        self.table = self.table.with_row(configuration.control, configuration.params)
        must_finish = configuration.control or not self.search.race
        for column, record in self._history.cells_of(configuration, self._columns):
            if must_finish and column >= len(self.table.columns) and not (record and record.status in SCORED):
                continue  # it needs no screening
            if record is None:
                self._to_redo.append((row, column))
                continue
            self._enter((row, column), record)
            self._reused.add((row, column))
            if halving := self._halving_in(column):
                halving.recall(record)
            if record.status == "failed" or (record.status == "stopped" and must_finish):
                self._to_redo.append((row, column))

    def _reopen(self, place: Position) -> None:
        self.cells.pop(place, None)
        self._reused.discard(place)
        row = place[0]
        self.table.running[place] = self.table.out[row] = False
        for column in range(len(self._columns)):
            if cell := self.cells.get((row, column)):
                enter(self.table, (row, column), cell)

    def _enter(self, place: Position | None, fit: Record) -> None:
        if place is None:
            self.sealed = fit
            return
        row = self.rows[place[0]]
        self.cells[place] = fit if fit.status == "running" else fit.abridged(row.params, row.settings)
        enter(self.table, place, fit)
        if fit.status in SCORED:
            self._seconds.append(fit.seconds / (self.table.screening_cost if fit.by_fold else 1))

    def _release(self, fit: Record) -> Position | None:
        place = self._running.pop(fit.key)
        self.budget.set_running(self.running)
        return place

    def _make_halving(self) -> "Halving | None":
        if not self.search.race or len(self.setup.folds) > 1:
            return None
        from facetasks.search.race.halving import Halving

        return Halving()

    def _halving_in(self, column: int) -> "Halving | None":
        """Only first seeds are halved; later ones are raced like folds."""
        return self._halving if column == 0 else None
