"""One try at an order, as the driver's watchdog sees it."""

import time
from collections import Counter
from typing import NamedTuple

from facetasks.runtime.pool.pace import TICK_SECONDS, WITH_NO_PACE
from facetasks.runtime.pool.pool import Order
from facetasks.runtime.ray.pulse import TRIAL, Pulse, Pulses


class Stall(NamedTuple):
    """What the watchdog has found."""

    cause: str
    stack: str = ""
    node: str | None = None


class Attempt:
    """Knows where its workers are from their pulses, and counts for how many ticks each has been silent."""

    def __init__(self, order: Order, pulses: Pulses, avoid: set[str]) -> None:
        self.order, self.pulses, self.avoid = order, pulses, avoid
        self.is_blameless = False  # it has been told to end
        self.stall: Stall | None = None
        self.overtime = 0.0
        self.reported: float | None = None  # when it started, or last ended an epoch
        job = order.member.job
        self._trainers = list(map(str, range(job.run.resources.workers))) if job.uses_ray_train else [TRIAL]
        self._last: dict[str, Pulse] = {}
        self._silent: Counter[str] = Counter()

    @property
    def nodes(self) -> set[str]:
        return {pulse.node for pulse in self._last.values()}

    @property
    def training_nodes(self) -> set[str]:
        return {pulse.node for name, pulse in self._last.items() if name in self._trainers}

    @property
    def seconds_unreported(self) -> float:
        return time.monotonic() - self.reported if self.reported else 0

    def only_node(self, host: str = "") -> str | None:
        """Of those that train, on this host if one is given."""
        nodes = {p.node for name, p in self._last.items() if name in self._trainers and host in ("", p.host)}
        return nodes.pop() if len(nodes) == 1 else None

    def locate(self) -> None:
        self._listen({TRIAL, *self._trainers} - self._last.keys())

    def tick(self) -> Stall | None:
        """For an attempt that has a worker."""
        self._silent.update(dict.fromkeys([TRIAL, *self._last], TICK_SECONDS))
        self._listen({TRIAL, *self._trainers})
        if TRIAL not in self._last and self._silent[TRIAL] > self.pulses.stall_seconds * WITH_NO_PACE:
            return Stall(f"its worker did not start in {self._silent[TRIAL]} s")
        for name, pulse in self._last.items():
            if self._silent[name] > pulse.may_be_silent_for:
                cause = f"its worker on {pulse.host} gave no sign of life for {self._silent[name]} s"
                return Stall(cause, pulse.stack, pulse.node)
        stalled = [pulse for pulse in self._last.values() if pulse.stalled_for]
        if stalled and not any(pulse.is_getting_on for pulse in self._last.values()):
            stacks = "".join(f"Worker {name} on {pulse.host}:\n{pulse.stack}" for name, pulse in self._last.items())
            return Stall(f"it made no progress for {stalled[0].stalled_for:.0f} s", stacks, self.only_node())
        return None

    def _listen(self, names: set[str]) -> None:
        for name in sorted(names):
            pulse = self.pulses.read(name)
            if pulse and pulse != self._last.get(name):
                self._last[name], self._silent[name] = pulse, 0
