"""Weighted least squares for `value = row + person + noise`, with normal priors on both effects.

A row's effect may in part follow from its settings: `row = features @ coefficients + its own part`. That is a Gaussian
process over the settings. Variances are in units of the noise variance. The row effects are eliminated first, so
the matrix to invert is as large as the persons and features together, however many rows there are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]  # as in facetasks.task, whose import would make `status` load PyArrow

# A prior variance wide enough to leave an observed effect alone, while an unobserved one stays finite.
VAGUE = 1e4


@dataclass(frozen=True, kw_only=True)
class Effects:
    """The fitted effect of each row and each person, with what is needed to compute their variances.

    The shared effects are the persons', followed by the features' coefficients.
    """

    rows: Floats  # (rows,), around zero
    persons: Floats  # (persons,), with the table's overall level
    row_precision: Floats  # (rows,): of a row's effect, were the shared ones known
    row_loadings: Floats  # (rows, shared): how far a row's effect falls when a shared one rises
    covariance: Floats  # (shared, shared)
    squares: float  # of the residuals and of the effects, each over its variance
    complexity: float  # the log determinant that a marginal likelihood charges for

    @property
    def fitted(self) -> Floats:
        return self.rows[:, None] + self.persons

    @property
    def fitted_variance(self) -> Floats:
        through_row, count = self.row_loadings @ self.covariance, len(self.persons)
        of_row = 1 / self.row_precision + (through_row * self.row_loadings).sum(axis=1)
        return of_row[:, None] + self.covariance.diagonal()[:count] - 2 * through_row[:, :count]

    def variance_of_difference(self, shares: Floats, other: int) -> Floats:
        """Of each row's `sum(shares * fitted)`, less that of the row `other`."""
        total = shares.sum(axis=1)
        loadings = -total[:, None] * self.row_loadings
        loadings[:, : shares.shape[1]] += shares
        loadings -= loadings[other]
        own = total**2 / self.row_precision
        return own + own[other] + np.maximum(((loadings @ self.covariance) * loadings).sum(axis=1), 0)


def solve_effects(
    values: Floats, weights: Floats, person_variance: float, row_variance: float | Floats, features: Floats | None
) -> Effects:
    """Fit `values` (rows, persons). A cell with no weight is unobserved. Each feature's coefficient has variance 1."""
    count = values.shape[1]
    features = values[:, :0] if features is None else features
    row_precision = weights.sum(axis=1) + 1 / row_variance
    scaled = features / np.reshape(row_variance, (-1, 1))
    coupling = np.hstack([weights, -scaled])
    loadings = coupling / row_precision[:, None]
    # Persons scatter around a level that is itself unknown; the last term only keeps an empty table solvable.
    precision = np.diag([*(weights.sum(axis=0) + 1 / person_variance + VAGUE**-2), *np.ones(features.shape[1])])
    precision[:count, :count] -= 1 / (person_variance * count)
    precision[count:, count:] += features.T @ scaled
    precision -= coupling.T @ loadings
    covariance = np.linalg.inv(precision)
    weighted = weights * values
    row_sums = weighted.sum(axis=1)
    right = -row_sums @ loadings
    right[:count] += weighted.sum(axis=0)
    shared = covariance @ right
    return Effects(
        rows=row_sums / row_precision - loadings @ shared,
        persons=shared[:count],
        row_precision=row_precision,
        row_loadings=loadings,
        covariance=covariance,
        squares=float((weighted * values).sum() - (row_sums**2 / row_precision).sum() - right @ shared),
        complexity=float(np.linalg.slogdet(precision).logabsdet + np.log(row_precision * row_variance).sum()),
    )
