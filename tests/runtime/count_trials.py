"""A program: run a sweep's fits, empty, through Tune, on two workers of which one is slow to start.

It prints the fits, the most trials that were in memory, and the workers that Tune asked for.
"""

import gc
import sys
import time
from pathlib import Path
from unittest.mock import patch

from facetasks.results.folder import SweepFolder
from facetasks.runtime.driver import Driver
from facetasks.runtime.job import Job, Resources
from facetasks.runtime.ray.nodes import Slots
from facetasks.runtime.ray.session import ray_session
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space
from tests.simulated.empty_fits import empty_fit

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
        from ray.air.execution._internal.actor_manager import RayActorManager as Manager

        from facetasks.runtime.ray import tune

        class EmptyTrial(tune.FitTrial):
            _run = empty_fit

            def setup(self, config, job, scratch):
                super().setup(config, job, scratch)
                try:
                    Path(scratch.url, "first").mkdir()
                except FileExistsError:
                    while len((job.folder.root / "records").names()) < 20:
                        time.sleep(0.05)

        tune.FitTrial, driver.count_slots = EmptyTrial, lambda: Slots(2, 2)
        with patch.object(Manager, "add_actor", autospec=True, side_effect=Manager.add_actor) as asked:
            tune.run_trials(driver, Job.of(driver.setup, Resources(0.5, 0), local=True), session)
    print(len(driver.folder.records()), max(alive), asked.call_count)
