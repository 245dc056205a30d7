"""A running sweep's state, shared between Tune's control loop and the threads that publish it."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import Any

from facetasks.config import flatten
from facetasks.report.console.progress import show_warnings
from facetasks.results.claims import Claims
from facetasks.results.records import Record
from facetasks.results.snapshot import Phase, Snapshot
from facetasks.results.usage import Usage
from facetasks.runtime.ray.nodes import Slots
from facetasks.search.failures import FailureStreak
from facetasks.search.history import History
from facetasks.search.outdated import is_trusted, outdated_fits
from facetasks.search.searcher import Searcher
from facetasks.search.setup import Setup
from facetasks.search.space.document import run_part, searched_part

ASK_AGAIN_SECONDS = 1  # for a fit that another sweep is training


class Driver:
    """Hands out the searcher's fits, each only once in the whole storage, and takes their reports."""

    def __init__(self, setup: Setup, history: History, claims: Claims) -> None:
        self.setup, self.history, self.claims = setup, history, claims
        self.folder, self.fits = history.folder, history.fits
        self.searcher = Searcher(setup, history)
        self.budget = self.searcher.budget
        cells = self.searcher.cells.values()
        if history.earlier:
            show_warnings(outdated_fits(history.earlier, setup.space, {cell.key for cell in cells}))
        self._awaited: list[Record] = []  # the searcher takes them to be running
        self._asked = 0.0
        self.count_slots: Callable[[], Slots] = lambda: Slots(1, 1)
        self._lock = threading.Lock()
        self.share = 1.0
        self._usage: dict[str, Usage] = {}  # of the running fits
        self._set_aside: tuple[str, ...] = ()
        self._failures = FailureStreak({cell.key for cell in cells if cell.status == "failed"})

    @property
    def giving_up(self) -> bool:
        searcher = self.searcher
        return self._failures.alarming(len(searcher.configurations) + searcher.rows_to_come, searcher.has_scores)

    @property
    def is_over(self) -> bool:
        with self._lock:
            return not self.searcher.running and (self.giving_up or not self.searcher.has_work())

    @property
    def is_out_of_budget(self) -> bool:
        """It is asked every second, so a lost lock ends the sweep in the middle of an epoch too."""
        self.claims.require_lock()
        with self._lock:
            return self.budget.exhausted

    def fits_left(self) -> float:
        with self._lock:
            return self.searcher.fits_left()

    def next_fit(self) -> Record | None:
        self.claims.require_lock()
        slots = self.count_slots()
        self.budget.slots, self.budget.share, self._set_aside = slots.training, self.share, slots.set_aside
        to_ask = self._due_to_ask_again()
        while not self.giving_up and self.searcher.running - len(self._awaited) < slots.ordered:
            if to_ask:
                self._awaited.remove(fit := to_ask.pop(0))
            else:
                with self._lock:
                    if (chosen := self.searcher.next_fit()) is None:
                        break
                fit = chosen
            if self._is_ours_to_train(fit):
                self._asked = 0 if to_ask else self._asked
                return fit
        return None

    def _due_to_ask_again(self) -> list[Record]:
        with self._lock:
            while self._awaited and (self.giving_up or self.budget.exhausted):
                self.searcher.fit_withdrawn(self._awaited.pop())
        if time.monotonic() - self._asked < ASK_AGAIN_SECONDS:
            return []
        self._asked = time.monotonic()
        return list(self._awaited)

    def _is_ours_to_train(self, fit: Record) -> bool:
        """The claim comes first: its last holder wrote the record before letting go."""
        if not self.claims.take(fit.key):
            if not self.setup.run.study:  # whose steps are meant to share fits
                show_warnings(["Another sweep is training some of the same fits. This one will take their results."])
            self._awaited.append(fit)
            return False
        if (stored := self.fits.record(fit.key)) and is_trusted(stored):
            with self._lock:
                is_found = self.searcher.fit_found(fit, stored)
            if is_found:
                self.claims.release(fit.key)
                return False
        if earlier_key := self.history.earlier_checkpoints.pop(fit.key, None):
            self.fits.rename_checkpoint(earlier_key, fit.key)
        return True

    def later_fits(self, fit: Record) -> float:
        """How many more fits of this one's architecture its worker can expect."""
        with self._lock:
            return self.searcher.fits_left_like(fit) / self.budget.slots

    def epoch_ended(self, fit: Record) -> bool:
        """Whether the fit should go on."""
        self.claims.require_lock()
        show_warnings(fit.warnings)
        with self._lock:
            self._failures.note(fit)
            self._usage[fit.key] = fit.usage
            stopped = self.searcher.epoch_ended(fit)
            if is_withdrawn := not stopped and self.budget.exhausted:
                self.searcher.fit_withdrawn(fit)  # its checkpoint stays, for a later run
                self.budget.usage += self._usage.pop(fit.key)
        if is_withdrawn:
            self.claims.release(fit.key)
        elif stopped:
            self.fit_ended(self.fits.end(stopped))
        return not (stopped or is_withdrawn)

    def fit_ended(self, record: Record) -> None:
        show_warnings(record.warnings)
        with self._lock:
            self.searcher.fit_ended(record)
            self._failures.note(record)
            self._usage.pop(record.key, None)
            self.budget.usage += record.usage
        self.claims.release(record.key)

    def fit_lost(self, fit: Record, seconds: float = 0) -> None:
        """It has no worker any more, and goes on from its checkpoint. `seconds` have passed since its last report."""
        stored = self.fits.record(fit.key)
        if stored and stored.status not in ("failed", "stopped") and is_trusted(stored):  # its work was done
            self.fit_ended(stored.replace(config=fit.config, params=fit.params, settings=fit.settings))
            return
        with self._lock:
            self.searcher.fit_lost(fit)
            self.budget.usage += self._usage.pop(fit.key, Usage()) + Usage(seconds={"lost": seconds})
        self.claims.release(fit.key)

    @cached_property
    def _question(self) -> dict[str, Any]:
        setup = self.setup
        return {
            "id": self.history.id,
            "name": setup.run.name,
            "version": self.history.version,
            "path": self.folder.root.url,
            "task": setup.space.base.recipe.task,
            "metric": setup.task.metric,
            "unit": setup.task.unit,
            "settings": flatten(setup.space.base.recipe) | run_part(setup.space),
            "space": searched_part(setup.space),
            "precision": setup.precision,
            "data": asdict(setup.store.manifest),
            "split": setup.split,
            "keys": setup.space.keys,
            "columns": setup.columns,
            "groups": self.searcher.table.groups,
            "samples": {name: len(setup.folds[name].held_out) for name in self.searcher.table.folds},
        }

    def snapshot(self, phase: Phase = "running") -> Snapshot:
        self.claims.require_lock()
        searcher, columns = self.searcher, len(self.setup.columns)
        with self._lock:
            snapshot = Snapshot(
                **self._question,
                rows=searcher.rows,
                over_limit=list(self.setup.costs.over_limit.values()),
                cells=[cell for (_, column), cell in searcher.cells.items() if column < columns],
                screening=[cell for (_, column), cell in searcher.cells.items() if column >= columns],
                sealed=searcher.sealed,
                looks=searcher.looks,
                sealed_looks=len(searcher.looks),
                reused=searcher.reused,
                spent=self.budget.spent.replace(usage=sum(self._usage.values(), self.budget.usage)),
                set_aside=list(self._set_aside),
                seconds_left=searcher.seconds_left() if phase == "running" else None,
                updated=time.time(),
            )
        return snapshot if phase == "running" else snapshot.as_interrupted().replace(phase=phase)
