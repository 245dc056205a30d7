"""What this process is doing, and whether it is getting on. A watchdog reads it from another thread."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Kind = Literal["start", "data", "compile", "train", "score", "save"]


class Activity:
    """The kind of work under way, the seconds that each kind has taken, and a count of the steps of any."""

    def __init__(self) -> None:
        self.kind: Kind | None = None  # None: it is waiting for another process
        self.steps = 0
        self.seconds = defaultdict[Kind, float](float)
        self._since = 0.0

    def advance(self) -> None:
        self.steps += 1

    @contextmanager
    def doing(self, kind: Kind) -> Iterator[None]:
        """The block's time is not counted for the work around it."""
        outer = self.kind
        self._switch(kind)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, kind: Kind | None) -> None:
        now = time.monotonic()
        if self.kind:
            self.seconds[self.kind] += now - self._since
        self.kind, self._since = kind, now


activity = Activity()
