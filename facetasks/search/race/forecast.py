"""What each row's mean will be once it has every column, and what a rival could still gain."""

from dataclasses import dataclass

import numpy as np
from scipy.special import poch, stdtr

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.effects import Floats
from facetasks.search.race.score_model import LOWEST_SCORE, FittedModel, fit_model

# Rows are never assumed closer than this, in noise variances: a few scores can look alike by chance.
LEAST_ROW_VARIANCE = 0.3
# Student's t needs more than one degree of freedom to have a mean.
EXTRA_DEGREES_OF_FREEDOM = 2.0


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """Each row's expected final mean, the row that leads, and what each other row could still gain on it."""

    fit: FittedModel
    means: Floats  # (rows,): exact for a complete row
    leader: int
    gains: Floats  # (rows,): how far a row is expected to end below the leader, as a share; above counts 0


def forecast(table: ScoreTable) -> Forecast:
    """Needs a row that is not out."""
    fit = fit_model(table)
    model = fit.model
    row_variance = _row_variance(fit)
    effects = model.solve(row_variance)
    lasting = model.interaction * model.weights(model.counts)  # how much of a residual the next seed repeats
    expected = model.sizes(effects.fitted + lasting * (model.logs - effects.fitted))
    cells = np.where(np.isnan(table.scores), expected, table.scores)
    means = cells.mean(axis=1)
    leader = _leader(table, means)

    # Running fits count as if they had come out as expected, so that free slots do not ask the same question.
    counts = model.counts + table.running @ model.membership
    if table.running.any():
        effects = model.solve(row_variance, counts)
        lasting = model.interaction * model.weights(counts)
    positive = np.maximum(means, LOWEST_SCORE * model.unit)
    cell_shares = table.unstarted * cells / (positive[:, None] * len(table.columns))
    shares = cell_shares @ model.membership
    own, loadings = effects.split_sum(shares * (1 - lasting))
    own += model.interaction * (shares**2 * (1 - lasting)).sum(axis=1)
    own += (1 - model.interaction) * (cell_shares**2).sum(axis=1)
    variance = own + own[leader] + effects.variance_through_persons(loadings - loadings[leader])
    gains = _expected_gain(
        np.log(positive / positive[leader]),
        np.sqrt(fit.noise_variance * variance),
        fit.degrees_of_freedom + EXTRA_DEGREES_OF_FREEDOM,
    )
    return Forecast(fit=fit, means=means, leader=leader, gains=gains)


def _leader(table: ScoreTable, means: Floats) -> int:
    scored = ~np.isnan(table.scores).all(axis=1) & ~table.out
    if scored.any():
        return int(np.where(scored, means, np.inf).argmin())
    return int(np.where(table.out, -1, table.running.sum(axis=1)).argmax())


def _row_variance(fit: FittedModel) -> float:
    """How far configurations differ, in noise variances: the scatter of their effects less its noise."""
    seen = fit.model.counts.any(axis=1)
    if seen.sum() < 2:
        return 1.0
    scatter = fit.effects.rows[seen].var(ddof=1) / fit.noise_variance
    error_variances = np.minimum(1 / fit.effects.row_precision[seen], 1)
    return max(float(scatter - error_variances.mean()), LEAST_ROW_VARIANCE)


def _expected_gain(gap: Floats, scale: Floats, degrees_of_freedom: float) -> Floats:
    """The mean of max(0, -x), where x follows Student's t around `gap`."""
    z = gap / np.maximum(scale, 1e-12)
    nu = degrees_of_freedom
    peak = poch(nu / 2, 0.5) / np.sqrt(nu * np.pi)
    density = peak * (1 + z**2 / nu) ** (-(nu + 1) / 2)
    return scale * ((nu + z**2) / (nu - 1) * density - z * stdtr(nu, -z))
