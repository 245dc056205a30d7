from types import SimpleNamespace

import pytest

from facetasks.results.records import Epoch
from facetasks.search.race.halving import Halving


def at_first_rung(key, loss, score, **train):
    settings = {f"train.{name}": value for name, value in {"lr": key, "offset_loss": "l1", **train}.items()}
    return SimpleNamespace(key=key, settings=settings, epochs=10, curve=[Epoch(loss=loss, score=score)] * 3)


@pytest.mark.parametrize(
    ("loss", "score", "stops"),
    [
        pytest.param(0.98, 9.5, True, id="learning slowly"),
        pytest.param(0.82, 10.1, False, id="a high rate that has yet to decay"),
        pytest.param(0.5, 13, True, id="overfitting"),
        pytest.param(1.5, 7.9, False, id="strongly augmented"),
    ],
)
def test_only_a_fit_that_is_plainly_behind_stops(loss, score, stops):
    halving = Halving()
    assert not halving.should_stop(at_first_rung("first", 0.87, 8.0))
    assert not halving.should_stop(at_first_rung("second", 2.0, 8.3))
    assert halving.should_stop(at_first_rung("third", loss, score)) == stops


def test_fits_of_an_earlier_run_are_rivals_too():
    halving = Halving()
    for key in ("first", "second"):
        halving.recall(at_first_rung(key, 0.87, 8.0))
    assert halving.should_stop(at_first_rung("third", 0.98, 9.5))


@pytest.mark.parametrize(
    ("function", "rivals_loss", "stops"), [("l1", 0.2, True), ("l2", 0.2, False), ("l1", -3, False)]
)
def test_losses_are_compared_only_as_ratios_of_one_function(function, rivals_loss, stops):
    halving = Halving()
    for key in ("first", "second"):
        halving.recall(at_first_rung(key, rivals_loss, 8.0, offset_loss=function))
    assert halving.should_stop(at_first_rung("third", 0.9, 8.5)) == stops
