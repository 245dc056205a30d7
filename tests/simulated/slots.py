"""The real driver over many slots, on a simulated clock."""

import heapq
import time
from dataclasses import dataclass
from itertools import count

import numpy as np

from facetasks.results.folder import SweepFolder
from facetasks.runtime.driver import Driver
from facetasks.runtime.ray.nodes import Slots
from facetasks.search.setup import Setup
from tests.simulated.sweep import reports

SPREAD = 0.5  # of a fit's log time: one in twenty takes over 2.3 times the median


@dataclass(frozen=True)
class SlotUse:
    """How busy a sweep kept its slots."""

    fits: int
    until_last_fits: float  # the busy share, until only one fit for each slot is left to start
    whole: float


def simulate_slots(space, slots, fit_seconds, driver_seconds):
    """The driver serves one fit at a time, for `driver_seconds` each, and a slot that waits for it is idle."""
    driver = Driver(Setup(space, space.extremes()), SweepFolder.of(space.run))
    driver.count_slots = lambda: Slots(slots, slots)
    rng, order = np.random.default_rng(0), count()
    now, running, spans = 0.0, [], []
    while True:
        while fit := driver.next_fit():
            now += driver_seconds
            seconds = fit_seconds * rng.lognormal(0, SPREAD)
            spans.append((now, now + seconds))
            *_, record = reports(fit.replace(seconds=seconds, started=time.time()))
            heapq.heappush(running, (now + seconds, next(order), record))
        if not running:
            break
        end, _, record = heapq.heappop(running)
        now = max(now, end)
        driver.fit_ended(record)

    def busy(until):
        return float(np.diff(np.minimum(spans, until)).sum() / (slots * until))

    return SlotUse(len(spans), busy(spans[max(0, len(spans) - slots)][0]), busy(now))
