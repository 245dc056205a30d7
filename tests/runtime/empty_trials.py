"""A program: run a sweep's fits, empty, through Tune, on two workers of which one is slow to start.

Near the end, the driver waits, as if for another sweep. The program prints what it saw of Ray, as JSON.
"""

import gc
import json
import sys
import time
from pathlib import Path
from unittest.mock import patch

from facetasks.runtime.job import Job, Resources
from facetasks.runtime.pool.driver import Driver
from facetasks.runtime.pool.pool import Pool
from facetasks.runtime.ray.session import ray_session
from facetasks.search.space.space import load_space
from tests.simulated.driving import driver_of
from tests.simulated.empty_fits import empty_fit

FITS_BEFORE_WAITING, WAIT_SECONDS, MOST_WAIT_SECONDS = 50, 2, 60


class Watching(Driver):
    """Waits once, until it has been idle for a while and every core is free. It also looks at what Tune holds."""

    asked_while_idle = most_trials = ended = workers_before_waiting = 0
    is_waiting, idle_since, has_freed_all = False, None, False

    @property
    def is_over(self):
        return not self.is_waiting and super().is_over

    def next_fit(self):
        if self.ended >= FITS_BEFORE_WAITING and not self.workers_before_waiting:
            self.is_waiting, self.workers_before_waiting = True, asked.call_count
        if self.is_waiting and not self.searcher.running:
            import ray

            self.idle_since = self.idle_since or time.monotonic()
            idle = time.monotonic() - self.idle_since
            self.asked_while_idle += idle < WAIT_SECONDS
            self.has_freed_all = ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]
            self.is_waiting = idle < (WAIT_SECONDS if self.has_freed_all else MOST_WAIT_SECONDS)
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
    with driver_of(space, slots=2, kind=Watching) as driver, ray_session(space.run) as session:
        import ray
        from ray.air.execution._internal.actor_manager import RayActorManager as Manager

        from facetasks.runtime.ray import tune

        job, pool = Job.of(driver.setup, Resources(0.5, 0), local=True), Pool()
        pool.join(driver, job)

        class EmptyTrial(tune.FitTrial):
            _run = empty_fit

            def setup(self, config, scratch):
                super().setup(config, scratch)
                try:
                    Path(scratch.url, "first").mkdir()
                except FileExistsError:
                    while len(job.fits.keys("records")) < 20:
                        time.sleep(0.05)

        tune.FitTrial = EmptyTrial
        with patch.object(Manager, "add_actor", autospec=True, side_effect=Manager.add_actor) as asked:
            tune.run_trials(pool, session)
        addresses = [node["NodeManagerAddress"] for node in ray.nodes()]
    names = "most_trials", "progress_callbacks", "has_freed_all", "asked_while_idle"
    watched = {name: getattr(driver, name) for name in names}
    print(
        json.dumps(watched | {"fits": driver.ended, "workers": driver.workers_before_waiting, "addresses": addresses})
    )
