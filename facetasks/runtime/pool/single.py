"""The driver of one piece of work: a model's training, or an evaluation."""

from collections.abc import Callable
from typing import Any

from facetasks.runtime.ray.nodes import Slots


class SingleDriver:
    """Hands out `work` until it has ended, and passes on each report. `work` is always the latest one."""

    def __init__(
        self,
        work: Any,
        on_report: Callable[[Any], None] = lambda _: None,
        may_start: Callable[[], bool | None] = lambda: True,
        require_lock: Callable[[], None] = lambda: None,
    ) -> None:
        """`may_start` gives False for not yet, and None if the work is no longer needed."""
        self._order = self.work = work
        self._on_report, self._may_start, self._require_lock = on_report, may_start, require_lock
        self.count_slots: Callable[[], Slots] = lambda: Slots(1, 1)
        self.share = 1.0
        self.is_over = self._is_running = False

    @property
    def is_out_of_budget(self) -> bool:
        """It has none. But it is asked every second, so a lost lock ends the work in the middle of an epoch."""
        self._require_lock()
        return False

    def fits_left(self) -> float:
        return 1

    def next_fit(self) -> Any:
        if self._is_running or self.is_over:
            return None
        answer = self._may_start()
        self.is_over, self._is_running = answer is None, bool(answer)
        return self._order if answer else None

    def later_fits(self, fit: Any) -> float:
        return 0

    def epoch_ended(self, fit: Any) -> bool:
        self._note(fit)
        return True

    def fit_ended(self, record: Any) -> None:
        self.is_over = True
        self._note(record)

    def fit_lost(self, fit: Any, seconds: float = 0) -> None:
        self._is_running = False

    def _note(self, report: Any) -> None:
        self.work = report
        self._on_report(report)
