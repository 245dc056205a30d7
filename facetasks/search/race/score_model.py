"""The model behind the race and the verdict: log score = configuration + person + noise.

A screening group counts as one more person, with less noise. The noise is pooled over all configurations. A part of
it, the interaction, belongs to the pair of configuration and person, and so is the same for every seed.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.effects import VAGUE, Effects, Floats, solve_effects

# Until the table shows its noise, assume that of real people. The guess counts as one observation.
PRIOR_NOISE, PRIOR_DEGREES_OF_FREEDOM = 0.11, 1.0
PRIOR_INTERACTION, PRIOR_INTERACTION_DEGREES_OF_FREEDOM = 0.2, 4.0
# The share of the noise variance that all the people of one fit have in common.
FIT_SHARE = 0.25
# People who are harder than this many times the median one are taken to be noisier too.
NOISIER_FROM = 1.5

# A collapse is a cell far above the rest, both against the noise and outright.
COLLAPSE_DEVIATIONS = 3.5
COLLAPSE_RATIO = 1.25
COLLAPSE_WEIGHT = 1e-3
COLLAPSE_ROUNDS = 8

LOWEST_SCORE = 0.01  # of the table's mean: zero has no logarithm
MEDIAN_DEVIATION = 0.6745  # of a standard normal
# A row this many standard errors behind the best says nothing of how close the contenders are.
OUTSIDER_STANDARD_ERRORS = 7.0


@dataclass(frozen=True, kw_only=True)
class ScoreModel:
    """A table's log scores, averaged over seeds for each configuration and person, and their weights."""

    membership: Floats  # (columns + groups, persons): 1 where the column holds that person out
    person_variance: float  # the prior on persons, in noise variances
    unit: float  # logarithms are of score / unit
    logs: Floats  # (rows, persons): the mean over finished seeds, 0 where there is none
    counts: Floats  # (rows, persons): finished seeds
    noisiness: Floats  # (persons,): the variance of one fit's log score, in noise variances
    collapsed: NDArray[np.bool_]  # (rows, persons)
    interaction: float  # the share of the noise variance that more seeds do not average out

    def worth(self, counts: Floats) -> Floats:
        """How many single fits each mean of `counts` seeds is worth."""
        return counts / (self.interaction * np.maximum(counts, 1) + 1 - self.interaction)

    def weights(self, counts: Floats) -> Floats:
        return self.worth(counts) / self.noisiness * np.where(self.collapsed, COLLAPSE_WEIGHT, 1)

    def solve(
        self, row_variance: float | Floats = VAGUE, features: Floats | None = None, counts: Floats | None = None
    ) -> Effects:
        weights = self.weights(self.counts if counts is None else counts)
        return solve_effects(self.logs, weights, self.person_variance, row_variance, features)

    def sizes(self, logs: Floats) -> Floats:
        """Logarithms per person as scores per column and group."""
        return self.unit * np.exp(logs) @ self.membership.T


@dataclass(frozen=True, kw_only=True)
class FittedModel:
    """A `ScoreModel` with its least-squares effects and its estimate of the noise."""

    model: ScoreModel
    effects: Effects  # with no shrinkage
    squares: float  # the weighted residual sum of squares, without collapses
    degrees_of_freedom: float  # of `squares`

    @property
    def noise_variance(self) -> float:
        """Of one fit's log score, leaning on the prior while the table says little."""
        prior_squares = PRIOR_DEGREES_OF_FREEDOM * PRIOR_NOISE**2
        return (self.squares + prior_squares) / (self.degrees_of_freedom + PRIOR_DEGREES_OF_FREEDOM)

    def behind(self, best: int, standard_errors: float = OUTSIDER_STANDARD_ERRORS) -> NDArray[np.bool_]:
        effects = self.effects
        errors = np.sqrt(self.noise_variance * (1 / effects.row_precision + 1 / effects.row_precision[best]))
        return effects.rows - effects.rows[best] > standard_errors * errors

    def filled(self, table: ScoreTable, effects: Effects) -> Floats:
        """The table's scores, with those that `effects` expect in its gaps."""
        model = self.model
        lasting = model.interaction * model.worth(model.counts)  # how much of a residual the next seed repeats
        expected = model.sizes(effects.fitted + lasting * (model.logs - effects.fitted))
        return np.where(np.isnan(table.scores), expected[:, : len(table.columns)], table.scores)


def fit_model(table: ScoreTable) -> FittedModel:
    known, sizes = table.scored, np.array([len(group.folds) for group in table.groups])
    scores = np.maximum(np.hstack([np.nan_to_num(table.scores), np.nansum(table.screened, axis=2) / sizes]), 0)
    unit = float(scores.sum() / max(int(known.sum()), 1)) or 1.0
    logs = known * np.log(np.maximum(scores / unit, LOWEST_SCORE))

    folds = table.folds
    if len(folds) == 1:
        # The seeds of a single split stand in for persons who are all equally hard.
        membership, person_variance = np.eye(len(table.columns)), 1 / VAGUE
    else:
        persons = [*(folds.index(fold) for fold, _ in table.columns), *range(len(folds), len(folds) + len(sizes))]
        membership, person_variance = np.eye(len(folds) + len(sizes))[persons], VAGUE
    counts = known @ membership
    model = ScoreModel(
        membership=membership,
        person_variance=person_variance,
        unit=unit,
        logs=logs @ membership / np.maximum(counts, 1),
        counts=counts,
        noisiness=np.array([*np.ones(counts.shape[1] - len(sizes)), *(FIT_SHARE + (1 - FIT_SHARE) / sizes)]),
        collapsed=np.zeros(counts.shape, dtype=bool),
        interaction=PRIOR_INTERACTION,
    )
    fit = _fit_around_collapses(_with_noisier_hard_people(model))
    if counts.max(initial=0) > 1:
        fit = _fit_around_collapses(replace(fit.model, interaction=_interaction(fit, logs, known)))
    squares, degrees_of_freedom = _scatter_within_groups(table, unit)
    return replace(fit, squares=fit.squares + squares, degrees_of_freedom=fit.degrees_of_freedom + degrees_of_freedom)


def _with_noisier_hard_people(model: ScoreModel) -> ScoreModel:
    seen = model.counts.any(axis=0)
    if not seen.any():
        return model
    persons = model.solve().persons
    hardness = np.where(seen, np.exp(persons - np.median(persons[seen])), 1)
    return replace(model, noisiness=model.noisiness * np.maximum(hardness / NOISIER_FROM, 1) ** 1.5)


def _fit_around_collapses(model: ScoreModel) -> FittedModel:
    """Set aside the cells far above what the others predict, the worst first, since they distort the rest."""
    for rounds_left in reversed(range(COLLAPSE_ROUNDS)):
        weights, effects = model.weights(model.counts), model.solve()
        residuals = model.logs - effects.fitted
        freedom = np.where((model.counts > 0) & ~model.collapsed, 1 - weights * effects.fitted_variance, 0)
        checked = freedom > 0.05  # a cell alone in its row or column is fitted exactly, whatever it holds
        divisor = np.where(checked, freedom, np.inf)
        high = residuals / divisor > np.log(COLLAPSE_RATIO)
        if not rounds_left or not high.any():
            break
        deviations = residuals * np.sqrt(weights / divisor)
        typical = np.median(np.abs(deviations[checked])) / MEDIAN_DEVIATION
        found = high & (deviations > max(COLLAPSE_DEVIATIONS * typical, 0.6 * deviations[high].max()))
        if not found.any():
            break
        model = replace(model, collapsed=model.collapsed | found)
    squares = float((weights * residuals**2)[checked].sum())
    return FittedModel(model=model, effects=effects, squares=squares, degrees_of_freedom=float(freedom[checked].sum()))


def _scatter_within_groups(table: ScoreTable, unit: float) -> tuple[float, int]:
    """The people of a screening fit show the noise before any row has a second fit."""
    squares, degrees_of_freedom = 0.0, 0
    for index, group in enumerate(table.groups):
        scores = table.screened[:, index, : len(group.folds)]
        if len(scores := scores[~np.isnan(scores[:, 0])]) > 1:
            logs = np.log(np.maximum(scores / unit, LOWEST_SCORE))
            logs -= logs.mean(axis=0)
            squares += float(((logs - logs.mean(axis=1, keepdims=True)) ** 2).sum()) / (1 - FIT_SHARE)
            degrees_of_freedom += (len(scores) - 1) * (len(group.folds) - 1)
    return squares, degrees_of_freedom


def _interaction(fit: FittedModel, logs: Floats, known: NDArray[np.bool_]) -> float:
    """The share of the noise that the scatter between seeds leaves unexplained."""
    model = fit.model
    repeated = (model.counts > 1) & ~model.collapsed
    if not repeated.any():
        return PRIOR_INTERACTION
    # What a seed does to a whole column is the same for every row, and no part of the noise between them.
    counted = known & (repeated @ model.membership.T > 0)
    deviations, rows = counted * (logs - model.logs @ model.membership.T), counted.sum(axis=0)
    deviations -= counted * (rows > 1) * deviations.sum(axis=0) / np.maximum(rows, 1)
    repeats = np.where(repeated, model.counts - 1, 0)
    degrees_of_freedom = int((repeats.sum(axis=0) - (repeated.sum(axis=0) > 1) * repeats.max(axis=0)).sum())
    seed_variance = (deviations**2).sum() / degrees_of_freedom
    seen = model.counts > 0
    of_a_mean = fit.noise_variance * np.mean(1 / model.worth(model.counts)[seen & ~model.collapsed])
    lasting = max(float(of_a_mean - seed_variance * np.mean(1 / model.counts[seen])), 0)
    support = min(degrees_of_freedom, fit.degrees_of_freedom)
    trust = support / (support + PRIOR_INTERACTION_DEGREES_OF_FREEDOM)
    return float(trust * lasting / (lasting + seed_variance) + (1 - trust) * PRIOR_INTERACTION)
