"""Whether a process has made no progress for much longer than its own pace allows."""

from facetasks.activity import Activity, Kind

TICK_SECONDS = 1
SLOWEST_STEPS = 20  # the watchdog waits for so many of the slowest step so far
# In multiples of `stall_seconds`:
WITH_NO_PACE = 5
LONG_WORK: dict[Kind | None, int] = {"data": 60, "compile": 60}  # a download, or preparing a dataset, has no steps


class Pace:
    """Time is counted in ticks, so that a machine that sleeps, or a job that is suspended, has not stalled."""

    def __init__(self, activity: Activity, stall_seconds: float) -> None:
        self._activity, self._least = activity, stall_seconds
        self._kind, self._steps, self._quiet = activity.kind, activity.steps, 0.0
        self._slowest: dict[Kind | None, float] = {}

    def tick(self) -> None:
        kind, steps = self._activity.kind, self._activity.steps
        self._quiet += TICK_SECONDS
        if steps != self._steps and kind == self._kind and kind in ("train", "score"):
            self._slowest[kind] = max(self._slowest.get(kind, 0), self._quiet - TICK_SECONDS)
        if (kind, steps) != (self._kind, self._steps):
            self._kind, self._steps, self._quiet = kind, steps, 0

    @property
    def stalled_for(self) -> float | None:
        if self._kind in self._slowest:
            limit = max(self._least, SLOWEST_STEPS * self._slowest[self._kind])
        else:
            limit = self._least * LONG_WORK.get(self._kind, WITH_NO_PACE)
        return self._quiet if self._kind and self._quiet > limit else None

    @property
    def is_getting_on(self) -> bool:
        """Then the fit's other workers may be waiting for this one."""
        return self._quiet < self._least or (self._kind is not None and not self.stalled_for)

    @property
    def may_be_silent_for(self) -> float:
        """Loading a large library holds up every thread."""
        return self._least * (WITH_NO_PACE if self._kind in LONG_WORK else 1)
