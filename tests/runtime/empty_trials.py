"""A program: run a sweep's fits, empty, through Tune, on two workers of which one is slow to start.

The driver first waits, as if for another sweep. The program prints what it saw of Ray, as JSON.
"""

import gc
import json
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

WAIT_SECONDS = 2


class Watching(Driver):
    """Has no fit for its first seconds, and looks at what Tune holds in memory as fits end."""

    asked_while_waiting = most_trials = ended = 0
    is_waiting, waits_until = False, None

    def next_fit(self):
        self.waits_until = self.waits_until or time.monotonic() + WAIT_SECONDS
        self.is_waiting = time.monotonic() < self.waits_until
        self.asked_while_waiting += self.is_waiting
        return None if self.is_waiting else super().next_fit()

    def fit_ended(self, record):
        super().fit_ended(record)
        self.ended += 1
        if self.ended % 20 == 0:
            from ray.tune.progress_reporter import TrialProgressCallback

            gc.collect()
            kinds = [type(thing) for thing in gc.get_objects()]
            self.most_trials = max(self.most_trials, sum(kind.__name__ == "Trial" for kind in kinds))
            self.progress_callbacks = sorted({k.__name__ for k in set(kinds) if issubclass(k, TrialProgressCallback)})


if __name__ == "__main__":
    space = load_space("gaze", sys.argv[1:])
    driver = Watching(Setup(space, space.extremes()), SweepFolder.of(space.run))
    with ray_session(space.run) as session:
        import ray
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
        addresses = [node["NodeManagerAddress"] for node in ray.nodes()]
    watched = {name: getattr(driver, name) for name in ("most_trials", "progress_callbacks", "asked_while_waiting")}
    print(json.dumps(watched | {"fits": driver.ended, "workers": asked.call_count, "addresses": addresses}))
