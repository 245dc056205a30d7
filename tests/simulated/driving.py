"""A sweep's real driver and storage, with no Ray and no MLflow. The caller runs the fits."""

from contextlib import contextmanager
from statistics import fmean

from facetasks.results.folder import SweepFolder
from facetasks.results.score_table import screening_groups
from facetasks.results.writing import writing_to
from facetasks.runtime.launch import set_up
from facetasks.runtime.pool.driver import Driver
from facetasks.runtime.ray.nodes import Slots
from facetasks.runtime.sweep import begin
from facetasks.search.history import History


def finished(fit, score_on, folds):
    """The record of a fit of a sweep with these folds, given its score on any one of them."""
    for group in screening_groups(folds, fit.seed):
        if group.name == fit.fold:
            by_fold = {fold: 1.1 * score_on(fold) for fold in group.folds}
            return fit.replace(status="finished", score=fmean(by_fold.values()), by_fold=by_fold)
    return fit.replace(status="finished", score=score_on(fit.fold))


@contextmanager
def driver_of(space, slots=1, precision="fp32", kind=Driver):
    """`precision` is what the hardware would make of `auto`. Leaving the block without `conclude` is like a crash."""
    setup, folder = set_up(space), SweepFolder.of(space.run)
    with writing_to(folder) as claims:
        history = History(setup, folder)
        setup.precision = setup.precision or precision
        driver = kind(setup, history, claims)
        driver.count_slots = lambda: Slots(slots, slots)
        begin(driver)
        yield driver
