"""What a finished race says of its winner and rivals, judged against fresh seeds where there are any."""

import numpy as np
import pytest

from facetasks.search.race.replay import run_race
from facetasks.search.race.verdict import assess
from tests.simulated.grids import simulate_grid
from tests.simulated.honesty import judge
from tests.simulated.score_tables import finished_table, simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PEOPLE = np.linspace(0.5, 1.5, 8)


def judged(kind, screening, count=40):
    rng = np.random.default_rng(12)
    grids = [simulate_grid(rng, kind=kind) for _ in range(count)]
    return judge((grid, run_race(grid.table(screening))[0]) for grid in grids)


def noisy(scores, noise, seed=0):
    return scores * np.random.default_rng(seed).lognormal(0, noise, np.shape(scores))


@pytest.mark.parametrize("screening", [True, False])
def test_intervals_hold_on_fresh_seeds(screening):
    found = judged("usual", screening)
    assert found["width"] == pytest.approx(2 * 1.96 * 0.1 * (2 / 15) ** 0.5, rel=0.25)  # two runs of 10% noise
    assert found["again"] > 0.9 and 0.9 < found["rivals"] < 1 and found["new people"] > 0.85
    assert abs(found["estimate bias"]) < 0.012
    assert found["worse"] > 0.35 and found["wrongly worse"] < 0.01


def test_among_equals_it_removes_most_of_the_winners_luck_and_seldom_calls_one_worse():
    found = judged("tied", screening=False, count=25)
    assert found["own bias"] < -0.02 and abs(found["estimate bias"]) < -found["own bias"] / 3
    assert found["wrongly worse"] < 0.03


def test_a_winner_chosen_by_screening_has_a_fresh_score():
    found = judged("tied", screening=True)
    assert abs(found["own bias"]) < 0.01 and abs(found["estimate bias"] - found["own bias"]) < 0.003


def test_a_tie_is_known_to_be_small_and_all_else_is_undecided():
    scores = noisy(np.outer([4.0, 4.0, 6.0, 4.1, 1.0, 4.0, 9.0], PEOPLE), 0.01)
    scores[1] = scores[0] * np.tile([0.99, 1.011], 4)
    scores[2, 3:] = scores[3, 1:] = scores[4, -1] = scores[5] = scores[6, 1:] = np.nan
    table = finished_table(scores)
    table.out[:] = np.arange(7) == 4
    verdict = assess(table)
    rivals = {rival.row: rival for rival in verdict.rivals}
    calls = {row: (rival.shared, rival.verdict, rival.fits_to_settle) for row, rival in rivals.items()}
    assert calls.pop(3)[:2] == (1, "undecided")
    assert calls == {1 - verdict.winner: (8, "tie", None), 2: (3, "worse", None), 6: (1, "undecided", 2)}
    assert rivals[2].difference == pytest.approx(2, rel=0.05)
    assert rivals[1 - verdict.winner].difference == pytest.approx(np.ptp(scores[:2].mean(axis=1)))


def test_noise_that_hides_a_difference_is_no_tie_and_the_fits_it_asks_for_settle_it():
    expected = np.outer([4.0, 4.3], PEOPLE)
    (rival,) = assess(finished_table(expected * np.exp(0.07 * np.outer([1, -1], np.tile([1, -1], 4))))).rivals
    assert rival.verdict == "undecided" and rival.fits_to_settle > 0
    seeds = 1 + -(-rival.fits_to_settle // 16)
    later = [assess(finished_table(noisy(np.tile(expected, seeds), 0.1, seed), seeds)).rivals[0] for seed in range(30)]
    assert np.mean([own.verdict == "worse" for own in later]) > 0.3


def test_a_rival_far_behind_on_all_four_people_is_worse():
    scores = noisy(np.outer([10, 14.2], PEOPLE), 0.08)
    scores[1, 4:] = np.nan
    table = finished_table(scores)
    table.out[:] = False
    assert assess(table).rivals[0].verdict == "worse"


def test_a_winner_by_a_wide_margin_is_not_corrected():
    ours = noisy(21 * PEOPLE, 0.1)
    verdict = assess(finished_table(np.array([ours, ours + np.tile([2, 18, 5, 15], 2)])))
    assert verdict.estimate == verdict.score


def test_rows_that_share_their_noise_do_not_pass_for_certainty():
    once = noisy(4 * PEOPLE, 0.1)
    identical = assess(finished_table(np.tile(once, (4, 1))))
    assert (identical.winner, identical.interval) == (0, None) and identical.estimate == pytest.approx(once.mean())
    assert {rival.verdict for rival in identical.rivals} == {"tie"}
    twice = assess(finished_table(np.tile([*once, *noisy(4 * PEOPLE, 0.1, seed=1)], (4, 1)), seeds=2))
    assert np.ptp(twice.interval) > 0.08 * twice.score


def test_the_headline_has_the_spread_over_people_and_a_wider_interval_for_new_ones():
    table = simulate("mpii", np.random.default_rng(0)).table
    verdict = assess(table)
    own = table.scores[verdict.winner]
    assert (verdict.score, verdict.spread) == pytest.approx((own.mean(), own.std(ddof=1)))
    assert np.ptp(verdict.new_people) == pytest.approx(2 * 2.145 * verdict.spread / 15**0.5, rel=0.02)
    assert np.ptp(verdict.new_people) > 1.5 * np.ptp(verdict.interval)


def test_seeds_of_one_split_give_an_interval():
    verdict = assess(finished_table(np.array([[3.0, 3.1, 2.9, 3.05], [4.0, 4.1, 3.9, 3.95]]), seeds=4))
    assert 2.8 < verdict.interval[0] < verdict.score < verdict.interval[1] < 3.3
    assert (verdict.rivals[0].verdict, verdict.spread, verdict.new_people) == ("worse", None, None)


def test_one_column_gives_no_interval():
    verdict = assess(finished_table(np.array([[5.0], [3.0]])))
    assert (verdict.winner, verdict.score, verdict.estimate, verdict.interval) == (1, 3.0, None, None)
    (rival,) = verdict.rivals
    assert (rival.row, rival.shared, rival.difference, rival.interval, rival.verdict) == (0, 1, 2.0, None, "undecided")


def test_one_row_gives_no_estimate():
    verdict = assess(finished_table(np.array([[2.0, 3.0, 7.0]])))
    assert (verdict.score, verdict.estimate, verdict.interval, verdict.rivals) == (4.0, None, None, [])


def test_no_complete_row_gives_no_verdict():
    assert assess(finished_table(np.array([[1.0, np.nan]]))) is None
