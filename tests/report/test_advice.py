"""What a sweep advises, and that its next command does what it says."""

import math
import shlex

import numpy as np
import pytest

from facetasks.report.answer import answer
from facetasks.report.summary import summarise
from facetasks.results.records import Epoch
from facetasks.runtime.sweep import conclude, outcome
from facetasks.search.from_sweep import space_to_sweep
from facetasks.search.space.space_file import parse_overrides
from tests.simulated.driving import driver_of, finished
from tests.simulated.made_up import demo

RATES = "space.train.lr=[1e-4,3e-4,1e-3,3e-3]"


def swept(space, best_rate=5e-4, level=4, last_fall=0, noise=0.02):
    """Only the rate matters."""
    with driver_of(space) as driver:
        while fit := driver.next_fit():
            rng = np.random.default_rng(int(fit.key, 16))
            mean = level * (1 + 0.1 * math.log(fit.settings["train.lr"] / best_rate) ** 2)
            record = finished(
                fit, lambda _, mean=mean, rng=rng: mean * rng.lognormal(0, noise), list(driver.setup.folds)
            )
            curve = [Epoch(loss=1, score=record.score * (1 + last_fall) ** left) for left in range(fit.epochs)[::-1]]
            driver.fit_ended(driver.fits.end(record.replace(curve=curve, epochs_done=fit.epochs)))
        return conclude(driver, outcome(driver))


def advice(snapshot):
    return {item["kind"]: item["text"] for item in summarise(snapshot)["advice"]}


def next_space(snapshot):
    program, command, sweep, *settings = shlex.split(summarise(snapshot)["next"])
    assert (program, command) == ("facetasks", "sweep")
    return space_to_sweep(sweep, parse_overrides(settings))


def test_it_tells_the_settings_that_matter_from_those_that_do_not(tmp_path):
    found = advice(swept(demo(tmp_path, RATES)))
    assert "lr (" in found["matters"] and "window_size" not in found["matters"]
    assert "window_size" in found["no effect"]
    assert not found.keys() & {"edge", "baseline", "still falling", "small folds"}


@pytest.mark.parametrize(
    "rates",
    [RATES, "space.train.lr={low: 1e-4, high: 3e-3, log: true}", "space.train.lr={low: 6e-4, high: 3e-3, step: 6e-4}"],
)
def test_a_winner_at_the_edge_leads_to_a_wider_space_that_extends_the_sweep(rates, tmp_path):
    first = swept(demo(tmp_path, rates, "search.max_configs=20"), best_rate=1e-2)
    assert "highest end" in advice(first)["edge"]
    wider = swept(next_space(first), best_rate=1e-2)
    assert (wider.id, wider.reused) == (first.id, len(first.fits))
    assert summarise(wider)["best"]["params"]["train.lr"] > 3e-3


def test_a_curve_that_still_falls_leads_to_more_epochs_for_the_best(tmp_path):
    first = swept(demo(tmp_path, RATES), last_fall=0.1)
    assert "fell by 9% in the last 1 of its 4 epochs" in advice(first)["still falling"]
    assert [row.settings["train.epochs"] for row in swept(next_space(first)).rows] == [8] * 3


@pytest.mark.parametrize("more", [(), ("search.folds=p1",), ("search.sealed=p1",)])
def test_following_the_advice_trains_something_each_time_and_ends_in_training_the_winner(more, tmp_path):
    snapshot = swept(demo(tmp_path, "train.lr=1e-3", *more), noise=0.1)
    assert "undecided" in advice(snapshot)
    for _ in range(5):
        if " sweep " in summarise(snapshot)["next"]:
            snapshot = swept(next_space(snapshot), noise=0.1)
            assert len(snapshot.fits) > snapshot.reused
    assert summarise(snapshot)["next"] == f"facetasks train {snapshot.path}"
    assert len(snapshot.table().folds) >= 5 and snapshot.sealed_looks <= 1


def test_a_winner_no_better_than_the_baseline_is_not_announced_as_one(tmp_path):
    snapshot = swept(demo(tmp_path, RATES), level=90)
    text = "\n".join(answer(snapshot))
    assert "baseline" in advice(snapshot) and "No better than the baseline: " in text and "Winner" not in text


def test_a_person_with_one_image_is_named_with_what_they_decide(tmp_path):
    snapshot = swept(demo(tmp_path, "model.window_size=2", "space.train.lr=[3e-4,4e-4]", "search.race=false"))
    winner = summarise(snapshot)["best"]["config"]
    cells = [c.replace(score=50) if (c.config, c.fold) == (winner, "p3") else c for c in snapshot.cells]
    text = advice(snapshot.replace(cells=cells, samples=snapshot.samples | {"p3": 1}))["small folds"]
    assert "p3 (1 image)" in text and f"{winner} would win" in text
