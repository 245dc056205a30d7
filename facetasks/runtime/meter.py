"""Measure a fit's use of time, memory and its GPU."""

import resource
import sys
import threading
from contextlib import suppress

import torch

from facetasks.activity import activity
from facetasks.results.usage import Usage

SAMPLE_SECONDS = 1  # NVML averages over at most this long


def peak_memory() -> int:
    """Of this process, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Meter:
    """From now until `stop`. The caller adds to `images`."""

    def __init__(self, device: torch.device) -> None:
        self.images, self._before = 0, dict(activity.seconds)
        self._card = torch.cuda.current_device() if device.type == "cuda" else None
        self._samples, self._busy_sum, self._stopped = 0, 0.0, threading.Event()
        if self._card is not None:
            torch.cuda.reset_peak_memory_stats(self._card)
            threading.Thread(target=self._sample, daemon=True).start()

    def read(self) -> Usage:
        spent = ((kind, seconds - self._before.get(kind, 0)) for kind, seconds in activity.seconds.items())
        return Usage(
            images=self.images,
            seconds={kind: round(seconds, 4) for kind, seconds in spent if seconds},
            memory=peak_memory(),
            gpu_memory=0 if self._card is None else torch.cuda.max_memory_reserved(self._card),
            gpu_samples=self._samples,
            gpu_busy_sum=self._busy_sum,
        )

    def stop(self) -> None:
        self._stopped.set()

    def _sample(self) -> None:
        with suppress(Exception):  # NVML has its own errors, and does not tell of a MIG slice
            while not self._stopped.wait(SAMPLE_SECONDS):
                self._busy_sum += torch.cuda.utilization(self._card) / 100
                self._samples += 1
