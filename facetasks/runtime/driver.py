"""A running sweep's state, shared between Tune's control loop and the threads that publish it."""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict

from facetasks.config import flatten
from facetasks.report.console.progress import show_warnings
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Record
from facetasks.results.snapshot import Phase, Snapshot
from facetasks.runtime.failures import FailureStreak
from facetasks.runtime.job import MEMORY_ADVICE
from facetasks.runtime.ray.nodes import Slots
from facetasks.search.outdated import is_trusted, outdated_fits
from facetasks.search.searcher import Searcher
from facetasks.search.setup import Setup
from facetasks.storage.location import without_credentials

TRIES_PER_FIT = 3  # when its worker dies


class Driver:
    def __init__(self, setup: Setup, folder: SweepFolder) -> None:
        self.setup, self.folder = setup, folder
        earlier = folder.snapshot()
        self.id = earlier.id if earlier else uuid.uuid4().hex
        records = folder.records()
        self.searcher = Searcher(setup, records, earlier, folder.checkpointed())
        self.budget = self.searcher.budget
        if earlier:
            show_warnings(outdated_fits(earlier, setup.space, {cell.key for cell in self.searcher.cells.values()}))
        self.count_slots: Callable[[], Slots] = lambda: Slots(1, 1)
        self._lock = threading.Lock()
        self._losses: Counter[str] = Counter()  # of each fit's workers, since it last got further
        self._furthest: Counter[str] = Counter()  # epochs; from an earlier checkpoint, a fit repeats some
        self._failures = FailureStreak({record.key for record in records if record.status == "failed"})

    @property
    def giving_up(self) -> bool:
        searcher = self.searcher
        return self._failures.alarming(len(searcher.configurations) + searcher.rows_to_come, searcher.has_scores)

    def next_fit(self) -> Record | None:
        slots = self.count_slots()
        with self._lock:
            self.budget.slots = slots.training
            if self.giving_up or self.searcher.running >= slots.ordered:
                return None
            return self.searcher.next_fit()

    def later_fits(self, fit: Record) -> float:
        """How many more fits of this one's architecture its worker can expect."""
        with self._lock:
            return self.searcher.fits_left_like(fit) / self.budget.slots

    def epoch_ended(self, fit: Record) -> bool:
        """Whether the fit should go on."""
        if fit.epochs_done > self._furthest[fit.key]:
            self._furthest[fit.key] = fit.epochs_done
            del self._losses[fit.key]
        show_warnings(fit.warnings)
        with self._lock:
            self._failures.note(fit)
            stopped = self.searcher.epoch_ended(fit)
            if not stopped and self.budget.exhausted:
                self.searcher.fit_withdrawn(fit)  # its checkpoint stays, for a later run
                return False
        if stopped:
            self.folder.write_record(stopped)
            self.fit_ended(stopped)
        return not stopped

    def fit_ended(self, record: Record) -> None:
        del self._furthest[record.key]
        show_warnings(record.warnings)
        with self._lock:
            self.searcher.fit_ended(record)
            self._failures.note(record)

    def worker_lost(self, fit: Record, cause: str) -> None:
        """A process or node died. The fit goes on from its checkpoint, unless this keeps happening."""
        stored = self.folder.record(fit.key)
        if stored and stored.status not in ("failed", "stopped") and is_trusted(stored):  # its work was done
            self.fit_ended(stored)
            return
        self._losses[fit.key] += 1
        if self._losses[fit.key] < TRIES_PER_FIT:
            with self._lock:
                self.searcher.fit_lost(fit)
            return
        failed = fit.replace(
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
            running = phase == "running"
            return Snapshot(
                id=self.id,
                name=setup.run.name,
                task=setup.space.base.recipe.task,
                metric=setup.task.metric,
                unit=setup.task.unit,
                settings=public_settings(setup),
                data=asdict(setup.store.manifest),
                split=setup.split,
                keys=setup.space.keys,
                columns=setup.columns,
                rows=searcher.rows,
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


def public_settings(setup: Setup) -> dict[str, object]:
    run = setup.run.model_copy(update={"tracking_uri": without_credentials(setup.run.tracking_uri or "") or None})
    return flatten(setup.space.base.recipe) | flatten(run)
