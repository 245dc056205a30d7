"""Where a sweep or a training gets its workers: from a Ray of its own, or from its study's pool."""

import threading
from contextlib import AbstractContextManager

from facetasks.runtime.job import LEAST_FITS_AT_ONCE
from facetasks.runtime.launch import Launch, launching
from facetasks.runtime.pool.pool import AnyDriver, Pool
from facetasks.runtime.ray.session import Session
from facetasks.search.setup import Setup


class Workers:
    """Those of one command. Ray runs only while there is something to train."""

    label = ""  # begins each line of progress

    def launching(self, setup: Setup, most_fits: int) -> AbstractContextManager[Launch]:
        return launching(setup, most_fits)

    def run(self, driver: AnyDriver, launch: Launch) -> None:
        """Until the driver has no more work."""
        from facetasks.runtime.ray.tune import run_trials  # only now may Ray be imported

        driver.count_slots, pool = launch.nodes.slots, Pool()
        member = pool.join(driver, launch.job)
        run_trials(pool, launch.session)
        if member.error:
            raise member.error


class SharedWorkers(Workers):
    """A study's, as one of its steps sees them. The step has a thread, which runs only while it holds `turn`."""

    def __init__(self, name: str, pool: Pool, session: Session, turn: threading.Lock, is_urgent: bool) -> None:
        self.label = f"{name}: "
        self._pool, self._session, self._turn, self._is_urgent = pool, session, turn, is_urgent

    def launching(self, setup: Setup, most_fits: int) -> AbstractContextManager[Launch]:
        return launching(setup, max(most_fits, LEAST_FITS_AT_ONCE), self._session)

    def run(self, driver: AnyDriver, launch: Launch) -> None:
        driver.count_slots = launch.nodes.slots
        member = self._pool.join(driver, launch.job, self._is_urgent)
        self._turn.release()
        try:
            member.left.wait()
        finally:
            self._turn.acquire()
        if not member.has_finished:
            raise member.error or KeyboardInterrupt
