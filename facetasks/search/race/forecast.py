"""What each row's mean will be once it has every column, and what a rival could still gain."""

from dataclasses import dataclass

import numpy as np
from scipy.special import poch, stdtr

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.effects import VAGUE, Floats
from facetasks.search.race.factors import features_of, relative_costs
from facetasks.search.race.score_model import LOWEST_SCORE, FittedModel, fit_model

# Rows are never assumed closer than this, in noise variances: a few scores can look alike by chance.
LEAST_ROW_VARIANCE = 0.3
# The shares of the rows' variance that their settings may explain. The scores choose among them.
EXPLAINED_SHARES = (0.4, 0.75, 0.93)
# Student's t needs more than one degree of freedom to have a mean.
EXTRA_DEGREES_OF_FREEDOM = 2.0


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """Each row's expected final mean, the row that leads, and what each other row could still gain on it."""

    fit: FittedModel
    means: Floats  # (rows,): exact for a complete row
    leader: int
    gains: Floats  # (rows,): how far a row is expected to end below the leader, as a share, for the cost of a fit


def forecast(table: ScoreTable) -> Forecast:
    """Needs a row that is not out."""
    fit = fit_model(table)
    model, noise = fit.model, fit.noise_variance
    solved = [(model.solve(*prior), prior) for prior in _priors(table, fit)]
    effects, prior = min(solved, key=lambda pair: pair[0].squares / noise + pair[0].complexity)
    cells = fit.filled(table, effects)
    means = cells.mean(axis=1)
    leader = _leader(table, means)

    # Running fits count as if they had come out as expected, so that free slots do not ask the same question.
    counts = model.counts + table.running @ model.membership
    if table.running.any():
        effects = model.solve(*prior, counts)
    membership, unknown = model.membership[: len(table.columns)], 1 - model.interaction * model.worth(counts)
    positive = np.maximum(means, LOWEST_SCORE * model.unit)
    cell_shares = table.unstarted * cells / (positive[:, None] * len(table.columns))
    shares = cell_shares @ membership
    if table.groups:  # how hard an untried person is affects all rows alike, and no screening fit would tell it
        untried = ~counts.any(axis=0)
        shares[:, untried] = shares[leader, untried]
    variance = effects.variance_of_difference(shares * unknown, leader)
    if not table.groups:  # screening seeks the best configuration, and not the luckiest in the fits to come
        own = model.interaction * shares**2 * unknown + (1 - model.interaction) * cell_shares**2 @ membership
        variance += (own + own[leader]) @ model.noisiness
    gaps, degrees_of_freedom = np.log(positive / positive[leader]), fit.degrees_of_freedom + EXTRA_DEGREES_OF_FREEDOM
    gains = _expected_gain(gaps, np.sqrt(noise * variance), degrees_of_freedom) / relative_costs(table.params)
    return Forecast(fit=fit, means=means, leader=leader, gains=gains)


def _leader(table: ScoreTable, means: Floats) -> int:
    scored = table.scored.any(axis=1) & ~table.out
    if scored.any():
        return int(np.where(scored, means, np.inf).argmin())
    return int(np.where(table.out, -1, table.running.sum(axis=1)).argmax())


def _priors(table: ScoreTable, fit: FittedModel) -> list[tuple[float | Floats, Floats | None]]:
    """The rows' own variance, and their features. Their total is the scatter of the rows' effects, less its noise."""
    seen = fit.model.counts.any(axis=1)
    if seen.sum() < 2:
        return [(1.0, None)]
    outsiders = fit.behind(int(np.where(seen, fit.effects.rows, np.inf).argmin()))
    close = seen & ~outsiders
    scatter = fit.effects.rows[close].var(ddof=1) / fit.noise_variance if close.sum() > 1 else 0
    total = max(float(scatter - np.minimum(1 / fit.effects.row_precision[close], 1).mean()), LEAST_ROW_VARIANCE)
    if (features := features_of(table.params)) is None:
        return [(np.where(outsiders, VAGUE, total), None)]
    return [
        (np.where(outsiders, VAGUE, total * (1 - share)), features * (total * share) ** 0.5)
        for share in EXPLAINED_SHARES
    ]


def _expected_gain(gap: Floats, scale: Floats, degrees_of_freedom: float) -> Floats:
    """The mean of max(0, -x), where x follows Student's t around `gap`."""
    z = gap / np.maximum(scale, 1e-12)
    nu = degrees_of_freedom
    peak = poch(nu / 2, 0.5) / np.sqrt(nu * np.pi)
    density = peak * (1 + z**2 / nu) ** (-(nu + 1) / 2)
    return scale * ((nu + z**2) / (nu - 1) * density - z * stdtr(nu, -z))
