"""Tell an error that hits every fit from one that belongs to a few configurations."""

from facetasks.results.records import Record

IN_A_ROW, IN_A_ROW_AFTER_SCORES = 3, 10
MEMORY_ADVICE = "Lower train.batch_size or model.image_size, or raise resources.gpus or resources.cpus."
OUT_OF_MEMORY = f"Out of memory. {MEMORY_ADVICE}"


class FailureStreak:
    """While `alarming`, no new fit starts. If those still running do not end it, the sweep gives up."""

    def __init__(self, failed_before: set[str]) -> None:
        self._failed_before = failed_before  # their retries come back to back, and so prove nothing
        self._streak: list[Record] = []

    def note(self, fit: Record) -> None:
        """Take a fit's report after an epoch, or its record."""
        if fit.status != "failed":
            if fit.status != "running" or all(fit.epochs_done > failure.epochs_done for failure in self._streak):
                self._streak = []
        elif fit.key not in self._failed_before and fit.error != OUT_OF_MEMORY:  # memory depends on the settings
            self._streak = [*(failure for failure in self._streak if failure.error == fit.error), fit]

    def alarming(self, configurations: int, has_scores: bool) -> bool:
        enough = IN_A_ROW_AFTER_SCORES if has_scores else IN_A_ROW
        hit = {failure.config for failure in self._streak}
        return len(self._streak) >= enough and len(hit) >= min(IN_A_ROW, configurations)
