"""Which searched settings matter, as far as the scores can show."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.effects import Floats
from facetasks.search.race.factors import Factor, factors
from facetasks.search.race.race import adjusted_scores
from facetasks.search.race.score_model import LOWEST_SCORE, fit_model
from facetasks.search.race.verdict import LEAST_DEGREES_OF_FREEDOM, LEVEL, t_quantile

FEWEST_SPARE_ROWS = 3  # beyond the number of features, to show how far rows scatter around what their settings explain


@dataclass(frozen=True, kw_only=True)
class Importance:
    """What one setting does to the score, with the others held equal."""

    factor: Factor
    effects: Floats  # on the log score, for each of the factor's values
    matters: bool  # its effects are more than noise
    size: float  # the worst value's score over the best one's, less 1
    at_most: float  # the upper end of the size's interval


def importances(table: ScoreTable) -> list[Importance]:
    """The largest first, by regression on the rows that have a score. None until the table shows its noise."""
    fit, adjusted = fit_model(table), adjusted_scores(table)
    rows = np.flatnonzero(~np.isnan(adjusted) & ~table.out)
    varied = factors([table.params[row] for row in rows])
    if not varied:
        return []
    logs = np.log(np.maximum(adjusted[rows], LOWEST_SCORE * fit.model.unit))
    design = np.column_stack([factor.features for factor in varied])
    squares, rank = _regress(design, logs)
    if (degrees_of_freedom := float(len(rows) - 1 - rank)) >= FEWEST_SPARE_ROWS:
        variance = max(squares / degrees_of_freedom, 1e-12)
    elif (degrees_of_freedom := fit.degrees_of_freedom) >= LEAST_DEGREES_OF_FREEDOM:
        variance = fit.noise_variance * float(np.mean(1 / fit.effects.row_precision[rows]))
    else:
        return []
    inverse, found = np.linalg.pinv(design, rtol=1e-8), []
    owners = np.repeat(range(len(varied)), [factor.features.shape[1] for factor in varied])
    for index, factor in enumerate(varied):
        without, lower_rank = _regress(design[:, owners != index], logs)
        if lower_rank == rank:  # it was varied only together with another
            continue
        own = inverse[owners == index]
        effects = factor.features @ (own @ logs)
        contrast = (factor.features[effects.argmax()] - factor.features[effects.argmin()]) @ own
        chance = fdtrc(
            rank - lower_rank, degrees_of_freedom, max(without - squares, 0) / (rank - lower_rank) / variance
        )
        margin = t_quantile(degrees_of_freedom) * np.sqrt(variance * contrast @ contrast)
        size, at_most = np.expm1(np.minimum([np.ptp(effects), np.ptp(effects) + margin], 5)).tolist()
        found.append(
            Importance(factor=factor, effects=effects, matters=bool(chance < 1 - LEVEL), size=size, at_most=at_most)
        )
    return sorted(found, key=lambda importance: -importance.size)


def _regress(design: Floats, values: Floats) -> tuple[float, int]:
    """The residual sum of squares, and the design's rank."""
    centred = values - values.mean()
    coefficients, _, rank, _ = np.linalg.lstsq(design, centred, rcond=1e-8)
    return float(((centred - design @ coefficients) ** 2).sum()), int(rank)
