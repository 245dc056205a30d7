"""A program: run a sweep's fits, empty, through Tune, and print the most trials that were ever in memory."""

import gc
import sys

from benchmarks.scale_driver import empty_fit
from facetasks.runtime.driver import Driver
from facetasks.runtime.job import Job, Share
from facetasks.runtime.session import ray_session
from facetasks.search.folder import SweepFolder
from facetasks.search.setup import Setup
from facetasks.search.space import load_space

alive = []


class Counting(Driver):
    def fit_ended(self, record):
        super().fit_ended(record)
        if len(self.searcher.cells) % 20 == 0:
            gc.collect()
            alive.append(sum(type(thing).__name__ == "Trial" for thing in gc.get_objects()))


if __name__ == "__main__":
    space = load_space("gaze", sys.argv[1:])
    driver = Counting(Setup(space, space.extremes()), SweepFolder.of(space.run))
    with ray_session(space.run) as session:
        from facetasks.runtime import tune

        tune.FitTrial = type("EmptyTrial", (tune.FitTrial,), {"_run": empty_fit})
        tune.run_trials(driver, Job.of(driver.setup, Share(1, 0), local=True), session)
    print(len(driver.folder.records()), max(alive))
