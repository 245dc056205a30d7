"""The real pool and drivers over many slots, on a simulated clock."""

import heapq
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count

import numpy as np

from facetasks.runtime.pool.pool import Pool
from tests.simulated.driving import driver_of
from tests.simulated.sweep import reports

SPREAD = 0.5  # of a fit's log time: one in twenty takes over 2.3 times the median


@dataclass(frozen=True)
class SlotUse:
    """How busy the slots were kept."""

    fits: int
    until_last_fits: float  # the busy share, until only one fit for each slot is left to start
    whole: float
    seconds: float


def simulate_slots(*spaces, slots, fit_seconds, driver_seconds):
    """The drivers serve one fit at a time, for `driver_seconds` each, and a slot that waits for them is idle."""
    pool, number = Pool(), count()
    now, running, spans = 0.0, [], []
    with ExitStack() as stack:
        for space in spaces:
            pool.join(stack.enter_context(driver_of(space, slots)), job=None)
        while pool:
            while order := pool.next_order():
                now += driver_seconds
                seconds = fit_seconds * np.random.default_rng([1, int(order.work.key, 16)]).lognormal(0, SPREAD)
                spans.append((now, now + seconds))
                *_, record = reports(order.work.replace(seconds=seconds, started=time.time()))
                heapq.heappush(running, (now + seconds, next(number), order, record))
                assert len(running) <= slots
            if running:
                end, _, order, record = heapq.heappop(running)
                now = max(now, end)
                driver = order.member.driver
                driver.fit_ended(driver.fits.end(record) if driver.setup.run.study else record)  # for the others
                pool.ended(order)

    def busy(until):
        return float(np.diff(np.minimum(spans, until)).sum() / (slots * until))

    return SlotUse(len(spans), busy(spans[max(0, len(spans) - slots)][0]), busy(now), now)
