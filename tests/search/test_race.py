from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from facetasks.results.score_table import ScoreTable, screening_groups
from facetasks.search.race.importance import importances
from facetasks.search.race.race import (
    adjusted_scores,
    expected_fits,
    fits_to_winner,
    has_room,
    next_fit,
    next_for_winner,
)
from facetasks.search.race.replay import run_race
from facetasks.search.race.score_model import fit_model
from facetasks.search.race.verdict import assess
from tests.simulated.grids import simulate_grid
from tests.simulated.score_tables import finished_table, simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def partial_table(scores, seeds=1):
    table = finished_table(np.array(scores, dtype=float), seeds)
    return replace(table, out=np.zeros_like(table.out))


def blank(rows, columns, seeds=1):
    return partial_table(np.full((rows, columns), np.nan), seeds)


def share_and_regret(family, count, slots=1, **conditions):
    rng = np.random.default_rng(11)
    results = []
    for _ in range(count):
        finished = simulate(family, rng, **conditions).table
        raced, fits = run_race(finished, slots)
        means = finished.scores.mean(axis=1)
        results.append((fits / finished.scores.size, means[raced.ranking()[0]] / means.min() - 1))
    return np.mean(results, axis=0)


@st.composite
def awkward_tables(draw):
    rows, folds, seeds = draw(st.integers(0, 6)), draw(st.integers(1, 7)), draw(st.integers(1, 3))
    values = st.sampled_from([0.0, 4.0, 4.1, 9.3]) | st.floats(1e-9, 1e6)
    scores = draw(arrays(float, (rows, folds * seeds), elements=values))
    for row in np.flatnonzero(draw(arrays(bool, rows, elements=st.sampled_from([False] * 4 + [True])))):
        scores[row, draw(st.integers(0, folds * seeds - 1))] = np.nan
    controls = draw(arrays(bool, rows, elements=st.sampled_from([False] * 4 + [True])))
    plain = finished_table(scores, seeds)
    groups = screening_groups(plain.folds, 0) if draw(st.booleans()) else []
    settings = st.fixed_dictionaries(
        {}, optional={"train.lr": st.sampled_from([None, 0, 1e-3, 0.1]), "x": st.sampled_from(["a", [1], 2])}
    )
    table = ScoreTable.empty(plain.columns, controls, groups, [draw(settings) for _ in range(rows)])
    return replace(table, scores=scores, screened=draw(arrays(float, table.screened.shape, elements=values)))


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(awkward_tables(), st.integers(1, 9), st.randoms(use_true_random=False), st.booleans())
def test_any_race_ends_with_a_complete_winner_and_controls(finished, slots, random, proposing):
    total = len(finished.scores)
    table = ScoreTable.empty(finished.columns, [], finished.groups)
    while True:
        rows, is_free = len(table.out), table.running.sum() < slots
        cell = next_fit(table) if is_free else None
        if rows < total and (not proposing or (is_free and (has_room(table) or cell is None))):
            table = table.with_row(finished.controls[rows], finished.params[rows])
        elif cell:
            assert not table.started[cell] and not table.out[cell[0]]
            assert expected_fits(table, total - rows)[0] > 0
            table.running[cell] = True
        elif table.running.any():
            cell = tuple(random.choice(np.argwhere(table.running).tolist()))
            table.enter(cell, finished.scores_at(cell))
        else:
            break

    out = table.out
    held_out = [*((fold,) for fold, _ in table.columns), *(group.folds for group in table.groups)]
    for scored in table.scored[~out]:
        assert len({fold for at in np.flatnonzero(scored) for fold in held_out[at]}) >= min(2, len(table.folds))
    assert all(np.isfinite(found.at_most) for found in importances(table))
    assert (table.complete | out)[table.controls].all()
    assert (next_for_winner(table), fits_to_winner(table), expected_fits(table, 0)) == (None, 0, (0, 0))
    assert np.array_equal(np.isnan(adjusted_scores(table)), ~table.scored.any(axis=1))
    verdict = assess(table)
    assert (verdict is None) == out.all()
    if verdict and verdict.interval:
        assert np.isfinite(verdict.interval).all()
        assert verdict.interval[0] <= (verdict.estimate or verdict.score) <= verdict.interval[1]


@pytest.mark.parametrize(
    ("family", "most_cells"), [("mpii", 0.43), ("eyediap", 0.56), ("wide", 0.28), ("unstable", 0.28)]
)
def test_finds_nearly_the_best_row_with_few_fits(family, most_cells):
    share, regret = share_and_regret(family, 30)
    assert share <= most_cells
    assert regret <= 0.003


def test_spends_more_on_noisier_scores():
    (quiet, _), (noisy, regret) = (share_and_regret("mpii", 30, noise=noise) for noise in (0.01, 0.2))
    assert noisy > 1.5 * quiet
    assert regret < 0.01


def test_eight_slots_waste_little():
    assert share_and_regret("mpii", 30, slots=8)[0] <= 1.25 * share_and_regret("mpii", 30)[0]


def test_a_fit_that_never_ends_holds_nothing_up():
    finished = simulate("eyediap", np.random.default_rng(0)).table
    table = blank(*finished.scores.shape)
    table.running[next_fit(table)] = True
    while cell := next_fit(table):
        table.scores[cell] = finished.scores[cell]
    assert (~table.unstarted).all(axis=1).any()


def test_fills_more_slots_than_rows_before_any_score():
    table = blank(4, 15)
    for _ in range(16):
        table.running[next_fit(table)] = True
    assert table.running.sum(axis=1).min() >= 2


def test_a_single_column_is_trained_for_every_row():
    assert run_race(finished_table(np.array([[3.0], [90.0], [1.0]])))[1] == 3


def test_an_early_leader_that_collapses_late_does_not_win():
    scores = np.outer([3.0, 4.0, 4.1, 5.0], np.linspace(0.8, 1.2, 15))
    scores[0, [9, 11, 12, 14]] = 9.3
    assert run_race(finished_table(scores))[0].ranking()[0] == 1


def test_one_bad_person_does_not_drop_the_best_row():
    people = np.linspace(3, 6, 15)
    scores = np.array([people, 0.9 * people]) * np.random.default_rng(0).lognormal(0, 0.01, (2, 15))
    scores[1, 0] = 1.3 * scores[0, 0]
    assert run_race(finished_table(scores))[0].ranking()[0] == 1


@pytest.mark.parametrize("kind", ["one hard person", "two kinds of people"])
def test_unlike_people_seldom_mislead_it(kind):
    rng = np.random.default_rng(5)
    tables = [finished_table(simulate_grid(rng, kind=kind).lopo) for _ in range(25)]
    regrets = [t.scores[run_race(t)[0].ranking()[0]].mean() / t.scores.mean(axis=1).min() - 1 for t in tables]
    assert np.count_nonzero(np.greater(regrets, 0.03)) <= 1


def test_the_unit_of_the_scores_changes_no_decision():
    finished = simulate("unstable", np.random.default_rng(1)).table
    plain, scaled = (run_race(replace(finished, scores=finished.scores * unit))[0] for unit in (1, 1024))
    assert np.array_equal(plain.unstarted, scaled.unstarted)


def test_a_short_budget_goes_to_the_leader_alone():
    table = blank(3, 5)
    table.scores[:, :2] = [[5.0, 6.0], [3.0, 3.5], [4.0, 4.9]]
    for column in (2, 3, 4):
        assert (next_for_winner(table), fits_to_winner(table)) == ((1, column), 5 - column)
        table.running[1, column] = True
    assert (next_for_winner(table), fits_to_winner(table)) == (None, 0)


def test_a_short_budget_with_no_scores_stays_on_one_row():
    table = blank(3, 4)
    table.running[2, 0] = True
    assert next_for_winner(table) == (2, 1)


def test_proposals_keep_coming_before_any_leader_is_completed():
    finished = simulate("wide", np.random.default_rng(2)).table
    table = blank(0, 15)
    while len(table.scores) < 40:
        if has_room(table):
            table = partial_table(np.vstack([table.scores, np.full(15, np.nan)]))
        else:
            cell = next_fit(table)
            table.scores[cell] = finished.scores[cell]
    assert (~table.unstarted).sum() == 3 * 39
    assert not table.complete.any()


def test_adjusted_scores_see_through_easy_people():
    table = partial_table([[2.0, 4.0, 6.0], [3.0, np.nan, np.nan], [np.nan] * 3])
    assert adjusted_scores(table) == pytest.approx([4.0, 6.0, np.nan], rel=1e-3, nan_ok=True)


@pytest.mark.parametrize("family", ["mpii", "eyediap", "wide"])
def test_expected_fits_is_near_what_the_race_spends(family):
    rows, columns = simulate(family, np.random.default_rng(0)).table.scores.shape
    guess, _ = expected_fits(blank(rows, columns), 0)
    assert (guess, 0) == expected_fits(blank(0, columns), rows)
    assert guess == pytest.approx(share_and_regret(family, 10)[0] * rows * columns, rel=0.3)


def test_collapses_do_not_inflate_the_noise():
    table = simulate("unstable", np.random.default_rng(3), noise=0.05).table
    assert np.sqrt(fit_model(table).noise_variance) == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize("interaction", [0.1, 0.9])
def test_seeds_show_how_much_noise_is_interaction(interaction):
    table = simulate("tied", np.random.default_rng(4), seeds=3, interaction=interaction).table
    assert fit_model(table).model.interaction == pytest.approx(interaction, abs=0.1)
