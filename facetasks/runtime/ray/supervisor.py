"""See each order through: pass on its reports, stop it when it hangs, and move it from a node that is bad or going."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from facetasks.results.records import Record
from facetasks.runtime.pool.faults import Faults, Setback
from facetasks.runtime.pool.pace import TICK_SECONDS
from facetasks.runtime.pool.pool import Order, Pool
from facetasks.runtime.ray.attempt import Attempt
from facetasks.runtime.ray.private import free_what_dead_trainers_hold
from facetasks.runtime.ray.pulse import Pulses
from facetasks.runtime.ray.session import Session
from facetasks.storage.outages import STORAGE_IS_FULL, StorageFailed

# When a budget ends, a fit may finish its epoch and write a checkpoint.
GRACE = 0.5  # of `stall_seconds`
GRACE_WITH_NO_WORKER_SECONDS = 5
TICKS_TO_TIDY = 120  # after a trainer was lost. Ray may take a while to see that
log = logging.getLogger(__name__)


class Supervisor:
    """Holds the attempts under way, by their trials' ids. It knows nothing of Tune, which tells it what happens."""

    def __init__(self, pool: Pool, session: Session) -> None:
        self.pool, self._session, self._cluster = pool, session, session.cluster
        self.attempts: dict[str, Attempt] = {}
        self._faults = Faults(self._cluster.is_gone, self._cluster.set_aside)
        self._usable: set[str] = set()
        self._ticked, self._ticks_to_tidy = 0.0, 0

    def begin(self, name: str, order: Order) -> Attempt:
        key, job = order.work.key, order.member.job
        suspects = self._faults.suspects(key)
        avoid = self._cluster.unusable | (suspects if suspects and self._cluster.has_room(job, suspects) else set())
        pulses = Pulses(f"{self._session.id}/{name}", job.run.resources.stall_seconds * self._faults.patience(key))
        self.attempts[name] = Attempt(order, pulses, avoid)
        return self.attempts[name]

    def started(self, name: str) -> None:
        self.attempts[name].reported = time.monotonic()
        self.attempts[name].locate()

    def must_move(self, name: str) -> bool:
        """A warm worker takes any fit, and a node may be warned of its end at any time."""
        attempt = self.attempts[name]
        attempt.is_blameless = bool(attempt.nodes & (attempt.avoid | self._cluster.unusable))
        return attempt.is_blameless

    def epoch_ended(self, name: str, report: Any) -> bool:
        """Whether it should go on."""
        attempt = self.attempts[name]
        self.started(name)
        self._faults.note_epoch(report.key, report.epochs_done, attempt.training_nodes)
        with self.pool.minding(attempt.order.member):
            if attempt.order.member.driver.epoch_ended(report):
                return True
        self._faults.forget(report.key)
        return False

    def work_ended(self, name: str, record: Any) -> None:
        attempt = self.attempts[name]
        attempt.locate()
        with self.pool.minding(attempt.order.member):
            if record.status == "failed":
                suspect = attempt.only_node(record.host if isinstance(record, Record) else "")
                self._set_back(attempt, Setback("error", record.error, attempt.nodes, suspect), record)
            else:
                self._faults.note_success(record.key, attempt.training_nodes)
                attempt.order.member.driver.fit_ended(record)

    def worker_lost(self, name: str, cause: str, traceback: str) -> None:
        attempt = self.attempts[name]
        member, work = attempt.order.member, attempt.order.work
        if member.job.uses_ray_train:
            self._ticks_to_tidy = TICKS_TO_TIDY
        if member.error:
            return
        attempt.locate()
        with self.pool.minding(member):
            if attempt.is_blameless:
                member.driver.fit_lost(work, attempt.seconds_unreported)
            elif stall := attempt.stall:
                self._log(attempt, f"The watchdog stopped it: {stall.cause}. It was last seen at:\n{stall.stack}")
                self._set_back(attempt, Setback("stall", stall.cause, attempt.nodes, stall.node), work)
            else:
                self._log(attempt, f"{traceback or cause}\n")
                self._set_back(attempt, Setback("death", cause, attempt.nodes, attempt.only_node()), work)

    def end(self, name: str) -> None:
        if attempt := self.attempts.pop(name, None):
            attempt.pulses.clear()
            self.pool.ended(attempt.order)

    def to_abandon(self, has_worker: Callable[[str], bool]) -> Iterator[str]:
        """The watchdog's round. Call it often: it ticks once a second, and not while the driver itself is held up."""
        if time.monotonic() - self._ticked < TICK_SECONDS:
            return
        self._ticked, usable = time.monotonic(), self._cluster.usable
        has_shrunk, self._usable = bool(self._usable - usable), usable
        if self._ticks_to_tidy:
            self._ticks_to_tidy -= 1
            free_what_dead_trainers_hold()
        for name, attempt in list(self.attempts.items()):
            member, is_waiting = attempt.order.member, not has_worker(name)
            with self.pool.minding(member):
                attempt.overtime += TICK_SECONDS * member.driver.is_out_of_budget
            grace = GRACE_WITH_NO_WORKER_SECONDS if is_waiting else GRACE * member.job.run.resources.stall_seconds
            # What a request for a worker avoids was chosen among the nodes that there were, and may now leave it none.
            is_stranded = has_shrunk and (is_waiting or (attempt.avoid and not attempt.training_nodes))
            if member.error or attempt.overtime > grace or is_stranded:
                attempt.is_blameless = True
                yield name
            elif not is_waiting and (stall := attempt.tick()):
                attempt.stall = stall
                self._tell_of_stall(attempt, stall.cause)
                yield name

    def _set_back(self, attempt: Attempt, setback: Setback, work: Any) -> None:
        job, driver = attempt.order.member.job, attempt.order.member.driver
        can_move = self._cluster.has_room(job, {*self._faults.suspects(work.key), setback.suspect or ""})
        error = self._faults.note_setback(work.key, setback, can_move)
        if error is None:
            driver.fit_lost(attempt.order.work, attempt.seconds_unreported)
        elif error == STORAGE_IS_FULL:
            raise StorageFailed(error)
        else:
            failed = work.replace(status="failed", error=error)
            driver.fit_ended(job.fits.end(failed) if isinstance(failed, Record) else failed)

    def _tell_of_stall(self, attempt: Attempt, cause: str) -> None:
        work = attempt.order.work
        if isinstance(work, Record):
            where = attempt.order.member.job.fits.log(work.key)
            log.warning("The watchdog stopped %s on %s: %s. Its stack is in %s", work.config, work.fold, cause, where)
        else:
            log.warning("The watchdog stopped the evaluation of %s: %s.", work.model, cause)

    def _log(self, attempt: Attempt, text: str) -> None:
        if isinstance(attempt.order.work, Record):
            attempt.order.member.job.fits.add_to_log(attempt.order.work.key, text)
