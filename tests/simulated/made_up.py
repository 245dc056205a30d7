"""Sweeps of the demo space on a real storage, whose fits end at once with made-up scores."""

import math

from facetasks.results.records import Epoch
from facetasks.runtime.sweep import conclude, outcome
from facetasks.search.space.space import load_space
from tests.simulated.driving import driver_of, finished

SMALL = ["space.model.window_size=[1,2]", "train.lr=3e-3", "search.race=false", "search.keep_weights=1"]


def after_an_epoch(fit):
    return fit.replace(epochs_done=fit.epochs_done + 1, curve=[*fit.curve, Epoch(loss=1, score=9)])


def end(driver, fit, error=None):
    """Smaller windows, larger rates and more epochs do better."""
    score = fit.settings["model.window_size"] + 1 / fit.settings["train.lr"] / 1000 + 1 / fit.epochs
    record = finished(after_an_epoch(fit).replace(seconds=1), lambda fold: score, list(driver.setup.folds))
    record = fit.replace(status="failed", error=error) if error else record
    for file in (driver.fits.weights(fit.key) / "model.json", driver.fits.predictions(fit.key)):
        file.write(b"{}")
    driver.fit_ended(driver.fits.end(record))


def run(driver, error=lambda fit: None, most_fits=math.inf):
    trained = 0
    while trained < most_fits and (fit := driver.next_fit()):
        end(driver, fit, error(fit))
        trained += 1
    return conclude(driver, "interrupted" if trained == most_fits else outcome(driver))


def demo(storage, *overrides):
    return load_space("demo", [f"storage={storage}", *overrides])


def sweep(storage, *overrides, **options):
    with driver_of(demo(storage, *overrides)) as driver:
        return run(driver, **options)


def trained(snapshot):
    return len(snapshot.screening) + len(snapshot.cells) - snapshot.reused


def scores(snapshot):
    return {(cell.config, cell.fold, cell.seed): cell.score for cell in snapshot.cells}
