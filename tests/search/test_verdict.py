import numpy as np
import pytest

from facetasks.search.race.verdict import Rival, Verdict, assess
from facetasks.search.race.replay import run_race
from tests.simulated.score_tables import finished_table, simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def raced_verdicts(family, count):
    """Verdicts, and the true mean of each winner."""
    rng = np.random.default_rng(12)
    simulations = [simulate(family, rng) for _ in range(count)]
    verdicts = [assess(run_race(simulation.table)[0]) for simulation in simulations]
    return verdicts, np.array([s.truth[v.winner] for s, v in zip(simulations, verdicts, strict=True)])


def bias(values, truth):
    return np.mean(np.array(values) / truth - 1)


@pytest.fixture(scope="module")
def tied():
    return raced_verdicts("tied", 80)


def test_removes_most_of_the_luck_of_being_chosen(tied):
    verdicts, truth = tied
    optimism = -bias([verdict.score for verdict in verdicts], truth)
    assert optimism > 0.01
    assert abs(bias([verdict.estimate for verdict in verdicts], truth)) < optimism / 3


def test_unlucky_equals_are_seldom_called_worse(tied):
    assert np.mean([rival.verdict == "worse" for verdict in tied[0] for rival in verdict.rivals]) < 0.05


@pytest.mark.parametrize("family", ["mpii", "unstable"])
def test_estimate_and_interval_hold_when_rows_differ(family):
    verdicts, truth = raced_verdicts(family, 60)
    low, high = np.transpose([verdict.interval for verdict in verdicts])
    assert abs(bias([verdict.estimate for verdict in verdicts], truth)) < 0.01
    assert np.mean((low <= truth) & (truth <= high)) > 0.88
    assert np.mean((high - low) / truth) < 0.1


def test_rivals_are_compared_on_the_people_they_share():
    scores = np.outer([4.0, 4.0, 6.0, 4.1, 1.0, 4.0], np.linspace(0.5, 1.5, 8))
    scores *= np.random.default_rng(0).lognormal(0, 0.02, scores.shape)
    scores[1] = scores[0] * np.tile([0.98, 1.02], 4)
    scores[2, 3:] = scores[3, 1:] = scores[4, -1] = scores[5] = np.nan
    table = finished_table(scores)
    table.out[:] = [False, False, False, False, True, False]
    verdict = assess(table)
    rivals = {rival.row: rival for rival in verdict.rivals}
    calls = {row: (rival.shared, rival.verdict) for row, rival in rivals.items()}
    assert calls == {1 - verdict.winner: (8, "tie"), 2: (3, "worse"), 3: (1, "unknown")}
    assert rivals[2].difference == pytest.approx((scores[2] - scores[verdict.winner])[:3].mean())


def test_repeating_the_same_scores_under_more_seeds_adds_no_certainty():
    scores = simulate("eyediap", np.random.default_rng(1)).table.scores
    once, thrice = (assess(finished_table(np.tile(scores, seeds), seeds)) for seeds in (1, 3))
    assert np.ptp(thrice.interval) == pytest.approx(np.ptp(once.interval), rel=0.05)
    assert np.ptp(thrice.rivals[0].interval) == pytest.approx(np.ptp(once.rivals[0].interval), rel=0.05)


def test_seeds_of_one_split_give_an_interval():
    verdict = assess(finished_table(np.array([[3.0, 3.1, 2.9, 3.05], [4.0, 4.1, 3.9, 3.95]]), seeds=4))
    assert 2.8 < verdict.interval[0] < verdict.score < verdict.interval[1] < 3.3
    assert verdict.rivals[0].verdict == "worse"


def test_one_column_gives_no_interval():
    verdict = assess(finished_table(np.array([[5.0], [3.0]])))
    assert verdict == Verdict(1, 3.0, None, None, [Rival(0, 1, 2.0, None, "unknown")])


def test_one_row_gives_no_estimate():
    assert assess(finished_table(np.array([[2.0, 3.0, 7.0]]))) == Verdict(0, 4.0, None, None, [])


def test_identical_rows_tie():
    verdict = assess(finished_table(np.tile([2.0, 3.0, 7.0], (3, 1))))
    assert (verdict.winner, verdict.estimate) == (0, 4.0)
    assert [rival.verdict for rival in verdict.rivals] == ["tie", "tie"]


def test_no_complete_row_gives_no_verdict():
    assert assess(finished_table(np.array([[1.0, np.nan]]))) is None
