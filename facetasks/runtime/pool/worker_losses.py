"""How often a piece of work may lose its worker."""

from collections import Counter

from facetasks.search.failures import MEMORY_ADVICE
from facetasks.storage.location import without_credentials

TRIES_PER_FIT = 3


class WorkerLosses:
    """Counts each fit's dead workers since it last got further. From an earlier checkpoint, it repeats some epochs."""

    def __init__(self) -> None:
        self._losses: Counter[str] = Counter()
        self._furthest: Counter[str] = Counter()

    def note_epoch(self, key: str, epochs_done: int) -> None:
        if epochs_done > self._furthest[key]:
            self._furthest[key] = epochs_done
            del self._losses[key]

    def forget(self, key: str) -> None:
        del self._furthest[key]

    def note_loss(self, key: str, cause: str) -> str | None:
        """Why the fit has failed, unless it may be tried again."""
        self._losses[key] += 1
        if self._losses[key] < TRIES_PER_FIT:
            return None
        return (
            f"Its worker died {TRIES_PER_FIT} times ({without_credentials(cause)[:200]}). "
            f"The usual cause is a lack of memory. {MEMORY_ADVICE}"
        )
