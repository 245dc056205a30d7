"""A running sweep's state, shared between Tune's control loop and the threads that publish it."""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict

from facetasks.config import flatten
from facetasks.runtime.job import MEMORY_ADVICE
from facetasks.search.budget import Budget, Spent
from facetasks.search.folder import SweepFolder
from facetasks.search.records import Record
from facetasks.search.searcher import Searcher
from facetasks.search.setup import Setup
from facetasks.search.snapshot import Phase, Row, Snapshot
from facetasks.storage import without_credentials

TRIES_PER_FIT = 3  # when its worker dies
SAME_FAILURES_TO_GIVE_UP = 3


class Driver:
    def __init__(self, setup: Setup, folder: SweepFolder) -> None:
        self.setup, self.folder = setup, folder
        earlier = folder.snapshot()
        self.id = earlier.id if earlier else uuid.uuid4().hex
        self.budget = Budget(setup.run.search, earlier.spent if earlier else Spent())
        self.searcher = Searcher(setup, folder.records(), self.budget)
        self.count_slots: Callable[[], int] = lambda: 1
        self.common_error: str | None = None  # one that hits every fit
        self._lock = threading.Lock()
        self._losses: Counter[str] = Counter()
        self._failures_in_a_row: list[Record] = []
        self._rows: list[Row] = []

    def next_fit(self) -> Record | None:
        slots = self.count_slots()
        with self._lock:
            self.budget.slots = slots
            if self.common_error or self.searcher.running >= slots:
                return None
            return self.searcher.next_fit()

    def epoch_ended(self, fit: Record) -> bool:
        """Whether the fit should go on."""
        with self._lock:
            stopped = self.searcher.epoch_ended(fit)
            if not stopped and (self.budget.exhausted or self.common_error):
                self.searcher.fit_withdrawn(fit)  # its checkpoint stays, for a later run
                return False
        if stopped:
            self.folder.write_record(stopped)
            self.fit_ended(stopped)
        return not stopped

    def fit_ended(self, record: Record) -> None:
        with self._lock:
            self.searcher.fit_ended(record)
            same = [failure for failure in self._failures_in_a_row if failure.error == record.error]
            self._failures_in_a_row = [*same, record] if record.status == "failed" else []
            if self._hits_every_fit(self._failures_in_a_row):
                self.common_error = record.error

    def worker_lost(self, fit: Record, cause: str) -> None:
        """A process or node died. The fit goes on from its checkpoint, unless this keeps happening."""
        stored = self.folder.record(fit.key)
        if stored and stored.status not in ("failed", "stopped"):  # it died with its work done
            self.fit_ended(stored)
            return
        self._losses[fit.key] += 1
        if self._losses[fit.key] < TRIES_PER_FIT:
            with self._lock:
                self.searcher.fit_lost(fit)
            return
        failed = fit.but(
            status="failed",
            started=time.time(),
            error=f"Its worker died {TRIES_PER_FIT} times ({without_credentials(cause)[:200]}). "
            f"The usual cause is a lack of memory. {MEMORY_ADVICE}",
        )
        self.folder.write_record(failed)
        self.fit_ended(failed)

    def snapshot(self, phase: Phase = "running") -> Snapshot:
        setup, searcher = self.setup, self.searcher
        with self._lock:
            self._rows += [
                Row(id=c.id, params=c.params, settings=flatten(c.recipe), control=c.control)
                for c in searcher.configurations[len(self._rows) :]
            ]
            running = phase == "running"
            return Snapshot(
                id=self.id,
                name=setup.run.name,
                task=setup.task.name,
                metric=setup.task.metric,
                unit=setup.task.unit,
                settings=public_settings(setup),
                data=asdict(setup.store.manifest),
                keys=setup.space.keys,
                columns=setup.columns,
                rows=self._rows,
                cells=[cell for cell in searcher.cells.values() if running or cell.status != "running"],
                sealed=searcher.sealed
                if running or (searcher.sealed and searcher.sealed.status != "running")
                else None,
                sealed_looks=searcher.sealed_looks,
                reused=searcher.reused,
                spent=self.budget.spent,
                seconds_left=searcher.seconds_left() if running else None,
                phase=phase,
                updated=time.time(),
            )

    def _hits_every_fit(self, failures: list[Record]) -> bool:
        """One configuration's trouble, such as its memory, is its own; so the error must have hit several."""
        if len(failures) < SAME_FAILURES_TO_GIVE_UP:
            return False
        configurations = len({failure.config for failure in failures})
        if "memory" in str(failures[0].error) and self.searcher.has_scores:
            return False
        return configurations >= min(SAME_FAILURES_TO_GIVE_UP, len(self.searcher.configurations))


def public_settings(setup: Setup) -> dict[str, object]:
    run = setup.run.model_copy(update={"tracking_uri": without_credentials(setup.run.tracking_uri or "") or None})
    return flatten(setup.space.base.recipe) | flatten(run)
