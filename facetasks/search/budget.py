"""Hours and GPU-hours, counted over every run of the command."""

import math
import time
from collections.abc import Callable

from facetasks.config import SearchSettings
from facetasks.results.snapshot import Spent

CAUTION = 1.15  # fits vary in length


class Budget:
    """Counts the time during which fits run, and says how many more the limits leave room for."""

    def __init__(self, search: SearchSettings, spent: Spent, clock: Callable[[], float] = time.monotonic) -> None:
        self._max_seconds = (search.max_hours or math.inf) * 3600
        self._max_gpu_seconds = (search.max_gpu_hours or math.inf) * 3600
        self._seconds, self._gpu_seconds = spent.seconds, spent.gpu_seconds
        self.slots, self.gpus_per_fit = spent.slots, spent.gpus_per_fit
        self.usage, self._slot_seconds = spent.usage, spent.slot_seconds
        self.share = 1.0  # of the slots, where other sweeps use them too
        self._clock, self._since, self._running = clock, clock(), 0

    def set_running(self, fits: int) -> None:
        now = self._clock()
        if self._running:
            self._seconds += now - self._since
            self._slot_seconds += (now - self._since) * self.own_slots
            self._gpu_seconds += (now - self._since) * min(self._running, self.slots) * self.gpus_per_fit
        self._since, self._running = now, fits

    @property
    def spent(self) -> Spent:
        self.set_running(self._running)
        return Spent(
            seconds=self._seconds,
            gpu_seconds=self._gpu_seconds,
            slots=self.slots,
            gpus_per_fit=self.gpus_per_fit,
            usage=self.usage,
            slot_seconds=self._slot_seconds,
        )

    @property
    def own_slots(self) -> float:
        return self.slots * self.share

    @property
    def limited(self) -> bool:
        return min(self._max_seconds, self._max_gpu_seconds) < math.inf

    @property
    def seconds_left(self) -> float:
        return max(0, self._max_seconds - self.spent.seconds)

    @property
    def exhausted(self) -> bool:
        return self.seconds_left == 0 or self._gpu_seconds >= self._max_gpu_seconds

    def fits_covered(self, seconds_each: float) -> float:
        """How many fits of this length there is enough left for, with those that are running."""
        seconds_each *= CAUTION
        if not seconds_each:
            return math.inf
        in_time = self.seconds_left // seconds_each * self.own_slots if self._max_seconds < math.inf else math.inf
        if not self.gpus_per_fit:
            return in_time
        return min(in_time, (self._max_gpu_seconds - self.spent.gpu_seconds) / (seconds_each * self.gpus_per_fit))

    def covers(self, fits: int, seconds_each: float) -> bool:
        """Whether there is enough left for these fits, after those that are running."""
        return fits + self._running <= self.fits_covered(seconds_each)
