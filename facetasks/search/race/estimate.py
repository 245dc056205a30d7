"""What a race shows: the winner, its score without the luck of being chosen, and who ties with it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import softmax, stdtr, stdtrit

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.effects import VAGUE, Floats
from facetasks.search.race.score_model import FittedModel, fit_model

LEVEL = 0.95
NO_NOISE = 1e-6  # a residual sum of squares that rounding alone can leave
LEAST_DEGREES_OF_FREEDOM = 1.5  # with fewer than two repeats the table does not show its noise
# How far configurations may truly differ, in standard deviations of the noise. Each is as likely beforehand.
ROW_SPREADS = np.geomspace(0.03, 30, 25)
# A row this many standard errors behind the winner says nothing of how close the contenders are.
OUTSIDER_STANDARD_ERRORS = 7.0
LEAST_COLUMNS_FOR_A_TIE = 3  # on fewer, the interval is too wide to mean much

Interval = tuple[float, float]


@dataclass(frozen=True)
class Rival:
    """One configuration's paired comparison with the winner."""

    row: int
    shared: int  # columns compared
    difference: float  # rival minus winner on those columns
    interval: Interval | None
    verdict: Literal["worse", "tie", "unknown"]


@dataclass(frozen=True)
class Verdict:
    """The winner, its observed score, that score corrected for having been chosen, and its rivals."""

    winner: int
    score: float
    estimate: float | None
    interval: Interval | None
    rivals: list[Rival]  # every other row that has a score and is not out, the closest first


def assess(table: ScoreTable) -> Verdict | None:
    """None when no row is complete."""
    if not (ranking := table.ranking()):
        return None
    winner = ranking[0]
    fit = fit_model(table)
    scored = ~np.isnan(table.scores).all(axis=1) & ~table.out
    rows = [row for row in np.flatnonzero(scored).tolist() if row != winner]
    rivals = sorted((_compare(table, fit, winner, row, len(rows)) for row in rows), key=lambda rival: rival.difference)
    score = float(table.scores[winner].mean())
    if fit.degrees_of_freedom < LEAST_DEGREES_OF_FREEDOM or score <= 0:
        return Verdict(winner, score, None, None, rivals)
    if fit.squares < NO_NOISE:
        return Verdict(winner, score, score, (score, score), rivals)
    low, middle, high = (score * np.exp(_correction(fit, winner))).tolist()
    return Verdict(winner, score, middle, (low, high), rivals)


def _compare(table: ScoreTable, fit: FittedModel, winner: int, row: int, rival_count: int) -> Rival:
    shared = ~np.isnan(table.scores[row])
    count = int(shared.sum())
    theirs, ours = table.scores[row, shared].mean(), table.scores[winner, shared].mean()
    difference = float(theirs - ours)
    if fit.degrees_of_freedom < LEAST_DEGREES_OF_FREEDOM:
        return Rival(row, count, difference, None, "unknown")
    model = fit.model
    shares = shared * model.sizes(fit.effects.persons)
    shares /= shares.sum()
    variance = model.interaction * ((shares @ model.membership) ** 2).sum()
    variance += (1 - model.interaction) * (shares**2).sum()
    # The winner was picked from all the rows, so the risk of a false "worse" is divided among them.
    t_quantile = stdtrit(fit.degrees_of_freedom, 1 - (1 - LEVEL) / (rival_count + 1))
    # The race stops soonest when the noise looks small by chance, so the noise keeps its cautious prior.
    margin = t_quantile * np.sqrt(2 * variance * fit.noise_variance)
    low, high = float(theirs * np.exp(-margin) - ours), float(theirs * np.exp(margin) - ours)
    if low > 0:
        return Rival(row, count, difference, (low, high), "worse")
    enough = count >= min(LEAST_COLUMNS_FOR_A_TIE, len(shared))
    return Rival(row, count, difference, (low, high), "tie" if enough else "unknown")


def _correction(fit: FittedModel, winner: int) -> Floats:
    """The logarithm of true over observed mean: the interval's low end, the expectation, the high end.

    Rows are shrunk towards each other, averaging over how far they may truly differ. A posterior does
    not depend on why a cell was trained, so the race's choices need no further correction.
    """
    model = fit.model
    weights = model.weights(model.counts)
    precision = fit.effects.row_precision
    standard_errors = np.sqrt(fit.noise_variance * (1 / precision + 1 / precision[winner]))
    outsiders = fit.effects.rows - fit.effects.rows[winner] > OUTSIDER_STANDARD_ERRORS * standard_errors
    observed = np.exp(model.logs[winner])
    degrees_of_freedom = ((model.counts > 0) & ~model.collapsed).sum() - 1 - outsiders.sum()
    if model.person_variance == VAGUE:
        degrees_of_freedom -= len(observed) - 1
    evidence, centres, scales = np.empty((3, len(ROW_SPREADS)))
    for index, spread in enumerate(ROW_SPREADS):
        row_variance = np.where(outsiders, VAGUE, spread**2)
        effects = model.solve(row_variance)
        squares = (weights * (model.logs - effects.fitted) ** 2).sum() + (effects.rows**2 / row_variance).sum()
        evidence[index] = 0.5 * (
            np.linalg.slogdet(effects.person_covariance).logabsdet
            - np.log(effects.row_precision * row_variance).sum()
            - degrees_of_freedom * np.log(squares)
        )
        noise = squares / degrees_of_freedom
        expected = np.where(model.collapsed[winner], observed, np.exp(effects.fitted[winner]))
        own, loadings = effects.split_sum(np.broadcast_to(expected / expected.sum(), weights.shape))
        centres[index] = np.log(expected.sum() / observed.sum()) + noise / 2 * (1 - 1 / len(observed))
        scales[index] = np.sqrt(noise * (own[winner] + effects.variance_through_persons(loadings[winner])))
    posterior = softmax(evidence)
    tail = (1 - LEVEL) / 2
    margins = stdtrit(degrees_of_freedom, 1 - tail) * scales
    grid = np.linspace((centres - margins).min(), (centres + margins).max(), 200)
    cumulative = stdtr(degrees_of_freedom, (grid[:, None] - centres) / scales) @ posterior
    low, high = np.interp([tail, 1 - tail], cumulative, grid)
    return np.array([low, posterior @ centres, high])
