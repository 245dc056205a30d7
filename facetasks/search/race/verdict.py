"""What a race shows: the winner, how far its score can be relied on, and how each rival compares with it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import softmax, stdtrit

from facetasks.results.score_table import ScoreTable
from facetasks.search.race.effects import VAGUE, Floats
from facetasks.search.race.race import FEWEST_PEOPLE
from facetasks.search.race.score_model import LOWEST_SCORE, FittedModel, fit_model

LEVEL = 0.95
LEAST_DEGREES_OF_FREEDOM = 1.5  # with fewer than two repeats the table does not show its noise
# A tie is a difference known to be within this share of the winner's score. A single split has far less noise.
TIE_MARGIN, TIE_MARGIN_OF_ONE_SPLIT = 0.05, 0.02
# How far configurations may truly differ, in standard deviations of the noise. Each is as likely beforehand.
ROW_SPREADS = np.geomspace(0.03, 30, 15)
# An estimated difference is also off by this share of itself: poor configurations are noisier, and suffer more from
# screening's smaller training set.
STRETCH = 0.1
CLEAR_LEAD_STANDARD_ERRORS = 2.5  # a winner so far ahead of every rival did not need luck to be chosen
# Configurations share a fold's seed, so a part of its noise never shows between them. This much did not on real people.
SHARED_SEED_NOISE = 0.047
LEAST_VISIBLE_NOISE = 0.02  # below it, the configurations are so alike that they share nearly all their noise
OTHER_ROWS_DEGREES_OF_FREEDOM = 20  # the most that they count for, in judging how noisy the winner is
MOST_FITS_TO_SETTLE = 1000

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Rival:
    """One configuration's comparison with the winner."""

    row: int
    shared: int  # its fits in the winner's columns
    screened: int  # its screening fits
    difference: float  # rival minus winner, over all the columns
    interval: Interval | None
    verdict: Literal["worse", "tie", "undecided"]
    fits_to_settle: int | None  # if it is undecided, and the table shows its noise


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The winner, its score, what to expect of it again and on other people, and its rivals."""

    winner: int
    score: float
    spread: float | None  # the standard deviation over the folds
    estimate: float | None  # the score without the luck of having been chosen
    interval: Interval | None  # for its score when it is trained again with other seeds
    new_people: Interval | None  # for its mean over many other people
    tie_margin: float
    rivals: list[Rival]  # every other row that has a score and is not out, the closest first


def assess(table: ScoreTable) -> Verdict | None:
    """None when no row is complete."""
    if not (ranking := table.ranking()):
        return None
    winner, fit = ranking[0], fit_model(table)
    by_fold = table.scores[winner].reshape(-1, len(table.folds)).mean(axis=0)
    score, margin = float(by_fold.mean()), TIE_MARGIN if len(by_fold) > 1 else TIE_MARGIN_OF_ONE_SPLIT
    shows_noise = fit.degrees_of_freedom >= LEAST_DEGREES_OF_FREEDOM and score > 0
    luck, head_start = _luck(table, fit, winner) if shows_noise else (0, 0)
    estimate = score * float(np.exp(luck))
    again = _margin_for_training_again(table, fit, winner) if score > 0 else None
    spread = float(by_fold.std(ddof=1)) if len(by_fold) > 1 else None
    for_people = spread and score and t_quantile(len(by_fold) - 1) * spread / score / len(by_fold) ** 0.5
    return Verdict(
        winner=winner,
        score=score,
        spread=spread,
        estimate=estimate if shows_noise else None,
        interval=_around(estimate, again) if again else None,
        new_people=_around(estimate, for_people) if for_people else None,
        tie_margin=margin,
        rivals=_rivals(table, fit, winner, head_start if shows_noise else None, margin),
    )


def t_quantile(degrees_of_freedom: float) -> float:
    return float(stdtrit(degrees_of_freedom, (1 + LEVEL) / 2))


def _around(centre: float, margin: float) -> Interval:
    return centre * float(np.exp(-margin)), centre * float(np.exp(margin))


def _rivals(table: ScoreTable, fit: FittedModel, winner: int, head_start: float | None, margin: float) -> list[Rival]:
    """Each is judged on its own scores, and not on those of its neighbours. With no `head_start`, none is decided."""
    model, columns, scored = fit.model, len(table.columns), table.scored
    cells = fit.filled(table, fit.effects)
    means, screened = cells.mean(axis=1), scored[:, columns:].sum(axis=1)
    score, shared = float(means[winner]), scored[:, :columns].sum(axis=1)
    gaps = np.log(np.maximum(means, LOWEST_SCORE * model.unit) / max(score, LOWEST_SCORE * model.unit))

    widths, widths_by_fits = _half_widths(table, fit, winner, gaps)

    def compare(row: int) -> Rival:
        gap, interval, to_settle = float(gaps[row]), None, None
        verdict: Literal["worse", "tie", "undecided"] = "undecided"
        if head_start is not None:
            low, high = np.expm1(np.minimum([gap - widths[row] - head_start, gap + widths[row]], 5)).tolist()
            interval = low * score, high * score
            if screened[row] or np.count_nonzero(model.counts[row]) >= min(FEWEST_PEOPLE, len(table.folds)):
                verdict = "worse" if low > 0 else "tie" if -margin < low and high < margin else "undecided"
            if verdict == "undecided":
                enough = FEWEST_PEOPLE + int(
                    (widths_by_fits[FEWEST_PEOPLE - 1 :] > max(abs(gap), margin - abs(gap))).sum()
                )
                to_settle = max(enough - int(shared[row]), 1) + max(enough - columns, 0)
        return Rival(
            row=row,
            shared=int(shared[row]),
            screened=int(screened[row]),
            difference=float(means[row] - score),
            interval=interval,
            verdict=verdict,
            fits_to_settle=to_settle,
        )

    rows = [row for row in np.flatnonzero(scored.any(axis=1) & ~table.out).tolist() if row != winner]
    return sorted(map(compare, rows), key=lambda rival: rival.difference)


def _half_widths(table: ScoreTable, fit: FittedModel, winner: int, gaps: Floats) -> tuple[Floats, Floats]:
    """Of the interval for each row's log gap to the winner; and for any two rows with 1, 2, 3... LOPO fits each."""
    model, columns = fit.model, len(table.columns)
    is_fold = model.membership[:columns].any(axis=0)
    sizes = np.exp(fit.effects.persons[is_fold])
    people, interaction = len(sizes), model.interaction if len(table.folds) > 1 else 0
    # Hard people weigh more in a mean, which makes it this much noisier than one of equal people.
    uneven = people * float((sizes / sizes.sum()) ** 2 @ model.noisiness[is_fold])
    # The interaction is no error once a row has every person, since the claim is about these people.
    fits = np.arange(1, max(MOST_FITS_TO_SETTLE, columns) + 1)
    by_fits = 2 * uneven * ((1 - interaction) / fits + interaction * np.maximum(1 / fits - 1 / people, 0))
    of_complete = by_fits[columns - 1]
    of_effects = fit.effects.variance_of_difference(np.broadcast_to(is_fold / people, model.logs.shape), winner)
    of_partial = np.maximum(of_effects + 2 * (uneven * (1 - interaction) - 1) / people, of_complete / 2)
    variances = fit.noise_variance * np.where(table.complete, of_complete, of_partial)
    variances += np.isnan(table.scores).mean(axis=1) * (STRETCH * gaps) ** 2
    quantile = t_quantile(max(fit.degrees_of_freedom, 1))
    return quantile * np.sqrt(variances), quantile * np.sqrt(fit.noise_variance * by_fits)


def _luck(table: ScoreTable, fit: FittedModel, winner: int) -> tuple[float, float]:
    """How much the winner owes to having been chosen, in log score: in its own columns, and against its rivals.

    Rows are shrunk towards each other, averaging over how far they may truly differ. A posterior does not depend on
    why a cell was trained, so the race's choices need no further correction.
    """
    model, outsiders, seen = fit.model, fit.behind(winner), fit.model.counts.any(axis=1)
    if np.count_nonzero(seen & ~fit.behind(winner, CLEAR_LEAD_STANDARD_ERRORS)) == 1:
        return 0, 0
    close = seen & ~outsiders
    own = model.membership[: len(table.columns)].any(axis=0)
    solved = [model.solve(np.where(outsiders, VAGUE, spread**2)) for spread in ROW_SPREADS]
    posterior = softmax([-(effects.squares / fit.noise_variance + effects.complexity) / 2 for effects in solved])
    levels = np.array([effects.fitted[winner, own].mean() for effects in [fit.effects, *solved]])
    leads = np.array([effects.rows[winner] - effects.rows[close].mean() for effects in [fit.effects, *solved]])
    of_seeds = 1 - model.interaction  # luck with these people will last
    level, lead = (of_seeds * max(float(posterior @ found[1:] - found[0]), 0) for found in (levels, leads))
    return level, lead


def _margin_for_training_again(table: ScoreTable, fit: FittedModel, winner: int) -> float | None:
    """In log score. Both this run and the next have their seeds' luck."""
    squares, degrees_of_freedom = _scatter_between_seeds(table, fit, winner)
    shows_noise = fit.squares > LEAST_VISIBLE_NOISE**2 * fit.degrees_of_freedom
    if shows_noise and len(table.columns) == len(table.folds):  # with one seed, lean on the noise between rows
        worth = min(fit.degrees_of_freedom, OTHER_ROWS_DEGREES_OF_FREEDOM)
        squares += worth * ((1 - fit.model.interaction) * fit.noise_variance + SHARED_SEED_NOISE**2)
        degrees_of_freedom += worth
    if degrees_of_freedom < LEAST_DEGREES_OF_FREEDOM:
        return None
    shares = table.scores[winner] / table.scores[winner].sum()
    noisiness = fit.model.membership[: len(shares)] @ fit.model.noisiness
    return t_quantile(degrees_of_freedom) * float(2 * squares / degrees_of_freedom * shares**2 @ noisiness) ** 0.5


def _scatter_between_seeds(table: ScoreTable, fit: FittedModel, winner: int) -> tuple[float, float]:
    """Of the winner's own log scores: their sum of squares, and its degrees of freedom."""
    logs = np.log(np.maximum(table.scores[winner], LOWEST_SCORE * fit.model.unit)).reshape(-1, len(table.folds))
    if len(logs) > 1:
        return float(((logs - logs.mean(axis=0)) ** 2).sum()), logs.size - len(table.folds)
    screened = table.screened_by_fold(winner)  # these fits had other seeds
    changes = [np.log(screened[fold]) - own for fold, own in zip(table.folds, logs[0], strict=True) if fold in screened]
    return (float(np.var(changes)) * len(changes) / 2, len(changes) - 1) if changes else (0, 0)
