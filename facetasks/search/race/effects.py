"""Weighted least squares for `value = row + person + noise`, with normal priors on both effects.

Variances are in units of the noise variance. The row effects are eliminated first, so the only
matrix to invert is persons x persons, however many rows there are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]  # as in facetasks.task, whose import would make `status` load PyArrow

# A prior variance wide enough to leave an observed effect alone, while an unobserved one stays finite.
VAGUE = 1e4


@dataclass(frozen=True)
class Effects:
    """The fitted effect of each row and each person, with what is needed to compute their variances."""

    rows: Floats  # (rows,), around zero
    persons: Floats  # (persons,), with the table's overall level
    row_precision: Floats  # (rows,): of a row's effect, were the persons' known
    row_loadings: Floats  # (rows, persons): how far a row's effect falls when a person's rises
    person_covariance: Floats  # (persons, persons)

    @property
    def fitted(self) -> Floats:
        return self.rows[:, None] + self.persons

    @property
    def fitted_variance(self) -> Floats:
        through_row = self.row_loadings @ self.person_covariance
        of_row = 1 / self.row_precision + (through_row * self.row_loadings).sum(axis=1)
        return of_row[:, None] + self.person_covariance.diagonal() - 2 * through_row

    def split_sum(self, shares: Floats) -> tuple[Floats, Floats]:
        """The error of each row's `sum(shares * fitted)`: its own variance, and its loadings on persons."""
        total = shares.sum(axis=1)
        return total**2 / self.row_precision, shares - total[:, None] * self.row_loadings

    def variance_through_persons(self, loadings: Floats) -> Floats:
        return np.maximum(((loadings @ self.person_covariance) * loadings).sum(axis=-1), 0)


def solve_effects(values: Floats, weights: Floats, row_variance: float | Floats, person_variance: float) -> Effects:
    """Fit `values` (rows, persons). A cell with no weight is unobserved."""
    count = values.shape[1]
    row_precision = weights.sum(axis=1) + 1 / row_variance
    loadings = weights / row_precision[:, None]
    # Persons scatter around a level that is itself unknown; the last term only keeps an empty table solvable.
    precision = np.diag(weights.sum(axis=0) + 1 / person_variance + VAGUE**-2)
    precision -= weights.T @ loadings + 1 / (person_variance * count)
    covariance = np.linalg.inv(precision)
    weighted = weights * values
    row_sums = weighted.sum(axis=1)
    persons = covariance @ (weighted.sum(axis=0) - row_sums @ loadings)
    return Effects(row_sums / row_precision - loadings @ persons, persons, row_precision, loadings, covariance)
