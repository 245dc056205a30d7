"""The score table: all that the race knows of a sweep."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Column = tuple[str, int]  # fold, seed


@dataclass(frozen=True, kw_only=True)
class ScoreTable:
    """A row per configuration, and a column per fold and seed in the order of `column_order`.

    Lower scores are better. `scores` is NaN where a fit has not finished.
    """

    columns: list[Column]
    scores: NDArray[np.float64]  # (rows, columns)
    running: NDArray[np.bool_]  # (rows, columns)
    out: NDArray[np.bool_]  # (rows,): a fit failed, diverged or was stopped, so the row cannot win
    controls: NDArray[np.bool_]  # (rows,): gets every column, whatever its scores

    @property
    def unstarted(self) -> NDArray[np.bool_]:
        return np.isnan(self.scores) & ~self.running

    @property
    def complete(self) -> NDArray[np.bool_]:
        """The rows that have a mean, and so can win."""
        return ~np.isnan(self.scores).any(axis=1) & ~self.out

    def ranking(self) -> list[int]:
        """The complete rows, best mean first."""
        rows = np.flatnonzero(self.complete)
        return rows[np.argsort(self.scores[rows].mean(axis=1), kind="stable")].tolist() if len(rows) else []


def column_order(folds: Iterable[str], seeds: Iterable[int]) -> list[Column]:
    """Every fold with one seed before any with the next, in a shuffle that depends on the names alone."""
    shuffled = sorted(folds, key=lambda fold: hashlib.sha256(fold.encode()).digest())
    return [(fold, seed) for seed in seeds for fold in shuffled]
