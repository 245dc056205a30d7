"""Screening on groups of people: its folds, its fits, and what it saves."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetasks.results.score_table import ScoreTable, screening_groups
from facetasks.search.race.forecast import forecast
from facetasks.search.race.race import expected_fits
from facetasks.search.race.replay import run_race
from facetasks.search.setup import fold_named
from tests.fits import job_for, run_to_end
from tests.simulated.grids import simulate_grid

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def cost_and_regret(screening=True, slots=1):
    rng, found = np.random.default_rng(7), []
    for grid in (simulate_grid(rng) for _ in range(30)):
        raced, _ = run_race(grid.table(screening), slots)
        cost = raced.scored[:, :15].sum() + raced.screening_cost * raced.scored[:, 15:].sum()
        found.append((cost, grid.regret(raced.ranking()[0]), raced.scored.sum()))
    return np.mean(found, axis=0)


@pytest.fixture(scope="module")
def screened():
    return cost_and_regret()


def test_it_finds_nearly_as_good_a_winner_for_half_the_training(screened):
    plain = cost_and_regret(screening=False)
    assert screened[0] < plain[0] / 2 and screened[1] < plain[1] + 0.01


def test_eight_slots_waste_little(screened):
    assert cost_and_regret(slots=8)[0] < 1.25 * screened[0]


def test_the_plan_is_near_what_it_spends(screened):
    finished = simulate_grid(np.random.default_rng(0)).table()
    fits, screening = expected_fits(ScoreTable.empty(finished.columns, [], finished.groups), 16)
    assert fits == pytest.approx(screened[2], rel=0.15) and fits - screening == 15


@settings(derandomize=True, database=None, max_examples=40)
@given(st.lists(st.text(min_size=1, max_size=4), min_size=1, max_size=40, unique=True))
def test_each_round_holds_everyone_out_once_and_no_one_alone(folds):
    groups = screening_groups(folds, 0)
    assert groups == screening_groups(folds[::-1], 0) and len(groups) == (9 if len(folds) >= 6 else 0)
    for first in range(0, len(groups), 3):
        assert sorted(fold for group in groups[first : first + 3] for fold in group.folds) == sorted(folds)
    assert all(len(group.folds) >= 2 for group in groups)


def test_a_screening_fit_scores_each_of_its_people_and_trains_on_none_of_them(tmp_path):
    setup, job = job_for("demo", f"storage={tmp_path}", "train.epochs=2", "model.image_size=16")
    group, labels = setup.groups[0], setup.store.labels
    fold = fold_named(group.name, setup.task, labels, setup.run.search)
    assert set(labels.group[fold.held_out]) == set(group.folds)
    assert set(labels.group[fold.train]) == set(labels.group) - set(group.folds)
    record = run_to_end(job, setup.fit(setup.space.base, *group.column))
    assert tuple(record.by_fold) == group.folds and len(set(record.by_fold.values())) == 2
    assert record.score == pytest.approx(np.mean([*record.by_fold.values()]))
    assert [epoch.score is None for epoch in record.curve] == [True, False]
    assert not job.fits.keys("weights")


@pytest.mark.parametrize("override", ["search.race=false", "search.folds=p1,p2", "search.sealed=p1"])
def test_a_full_table_a_pilot_and_few_people_are_not_screened(override, tmp_path):
    assert job_for("demo", f"storage={tmp_path}", override)[0].groups == []


def first_group_only(params, scores):
    finished = simulate_grid(np.random.default_rng(0)).table()
    table = ScoreTable.empty(finished.columns, [False] * len(params), finished.groups, params)
    table.screened[:, 0] = np.array(scores)[:, None] * np.random.default_rng(1).lognormal(0, 0.1, (len(params), 5))
    return table


def test_a_row_among_good_neighbours_is_expected_to_do_better_than_one_among_bad():
    rates = np.geomspace(1e-4, 1e-1, 15)
    table = first_group_only([{"train.lr": rate} for rate in rates.tolist()], np.linspace(4, 7, 15))
    table.screened[[1, 13], 0] = table.screened[7, 0]
    informed, alone = (forecast(replace(table, params=params)).means for params in (table.params, [{}] * 15))
    assert alone[1] == pytest.approx(alone[13]) and informed[1] < 0.93 * informed[13]


def test_a_rival_with_longer_fits_must_promise_more():
    tables = (
        first_group_only([{key: n} for n in (10, 20, 5)], [4, 4, 4]) for key in ("train.epochs", "model.neighbours")
    )
    weighed, plain = (forecast(table).gains for table in tables)
    assert plain.min() > 0 and weighed == pytest.approx(plain * [1, 0.5, 2])


def test_a_finalist_that_collapses_in_its_true_fits_loses():
    finished = simulate_grid(np.random.default_rng(3)).table()
    finalist = run_race(finished)[0].ranking()[0]
    finished.scores[finalist, ::3] *= 3
    assert run_race(finished)[0].ranking()[0] != finalist


def test_a_control_or_an_earlier_winner_does_not_lead_for_want_of_a_comparison():
    rng = np.random.default_rng(1)
    for _ in range(25):
        finished = simulate_grid(rng, kind="tied").table()
        finished.controls[:2] = True
        finished.scores[:2] *= 1.4
        finished.screened[:2] *= 1.4
        rows = {name: getattr(finished, name)[:5] for name in ("scores", "screened", "controls", "params")}
        assert run_race(replace(finished, **rows))[0].ranking()[0] >= 2


def test_people_whom_no_row_has_tried_are_no_reason_to_screen_more():
    table = first_group_only([{}] * 3, [4, 4.4, 9])
    table.scores[0, :2], table.scores[1, 0] = [4, 7], 5
    table.scores[1, 1] = 4.5
    assert forecast(table).gains.max() < 0.05
