"""Past 200 rows, a forecast or a study serves for several decisions."""

from dataclasses import replace

import numpy as np
import pytest

from facetasks.search.race import forecaster
from facetasks.search.race.forecast import forecast
from facetasks.search.race.race import next_fit
from facetasks.search.race.replay import run_race
from facetasks.search.space.proposer import Proposer
from facetasks.search.space.space import load_space
from tests.simulated.score_tables import finished_table, simulate


def wide_table(rows):
    rng = np.random.default_rng(0)
    people = simulate("wide", rng).expected[0]
    return finished_table((1 + rng.gamma(1.5, 0.13, (rows, 1))) * people * rng.lognormal(0, 0.055, (rows, len(people))))


def test_a_large_race_needs_few_forecasts_and_does_as_well_without_the_others(monkeypatch):
    made = []
    monkeypatch.setattr(forecaster, "forecast", lambda table: made.append(1) or forecast(table))
    finished = wide_table(500)
    raced, fits = run_race(finished)
    few = len(made)
    monkeypatch.setattr(forecaster, "STALE_SHARE", 0)
    exact, exact_fits = run_race(finished)
    assert few < (len(made) - few) / 2
    assert fits < 1.06 * exact_fits
    assert finished.scores[raced.ranking()[0]].mean() < 1.01 * finished.scores[exact.ranking()[0]].mean()
    assert next_fit(raced) is None  # so a rerun trains nothing


@pytest.mark.parametrize("rows", [200, 500])
def test_only_a_large_tables_forecast_is_kept_and_not_for_rows_that_changed_or_a_leader_that_is_out(rows):
    table = wide_table(rows)
    table = replace(table, scores=np.where(np.arange(len(table.columns)) < 2, table.scores, np.nan))
    following = forecaster.Forecaster()
    first = following.recent(table)
    rival = np.argsort(first.means)[1]
    table.running[rival, 2] = True
    second = following.recent(table)
    assert (second.fit is first.fit) == (second.gains[rival] == 0) == (rows == 500)
    table = table.with_row(False, {})
    assert len(following.recent(table).gains) == rows + 1
    table.out[first.leader] = True
    assert following.recent(table).leader != first.leader


def test_optuna_is_told_no_more_as_a_sweep_grows_and_still_finds_the_best_region(monkeypatch):
    space = load_space("gaze", ["model.window_size=2", "train.backbone_lr=1e-4", "search.max_configs=5000"])
    tried = [space.configuration({"train.lr": rate}) for rate in np.geomspace(5e-5, 2e-3, 1000).tolist()]
    proposer, told = Proposer(space), []
    as_trial = proposer._as_trial
    monkeypatch.setattr(proposer, "_as_trial", lambda *pair: told.append(pair) or as_trial(*pair))

    def distances():
        return np.abs(np.log([configuration.params["train.lr"] / 4e-4 for configuration in tried]))

    for _ in range(30):
        tried.append(proposer.propose(tried, distances))
    assert len(told) == 2 * 250
    assert len({configuration.id for configuration in tried}) == 1030
    assert np.median(distances()[1000:]) < 0.2
