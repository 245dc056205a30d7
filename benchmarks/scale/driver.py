"""Run `facetasks sweep` with its training taken out, and note what the driver spends as the fits go by.

usage: python -m benchmarks.scale.driver NOTES.json SPACE [key=value ...]
"""

import json
import sys
import time
from pathlib import Path
from unittest.mock import patch

import psutil

from facetasks.cli.app import app
from facetasks.runtime import launch
from facetasks.runtime.memory import collect_rarely
from facetasks.runtime.pool.driver import Driver
from facetasks.runtime.tracking.tracker import Tracker
from tests.simulated.empty_fits import empty_fit


class Meter:
    """Running totals in seconds and bytes: after each fit, and when the command ends."""

    def __init__(self):
        self.notes, self.writes, self._mlflow, self._process = [], [], 0.0, psutil.Process()

    def note(self):
        cpu = {"cpu": time.process_time(), "loop": time.thread_time(), "mlflow": self._mlflow}
        self.notes.append((time.perf_counter(), *cpu.values(), self._process.memory_info().rss))

    def after(self, fit_ended):
        def noted(driver, record):
            fit_ended(driver, record)
            self.note()

        return noted

    def around(self, write):
        def timed(tracker, run, known):
            start, new = time.thread_time(), run.key not in known
            write(tracker, run, known)
            self._mlflow += (spent := time.thread_time() - start)
            if new and run.tags["level"] in ("fold", "screening"):
                self.writes.append(spent)

        return timed


def with_empty_trials(plan_job):
    """Tune may be imported only once the session has begun, which is when the job is planned."""

    def planned(*arguments, **options):
        from facetasks.runtime.ray import tune

        tune.FitTrial = type("EmptyTrial", (tune.FitTrial,), {"_run": empty_fit})
        return plan_job(*arguments, **options)

    return planned


def main(notes, *arguments):
    collect_rarely()  # as the command does
    meter = Meter()
    with (
        patch.object(launch, "plan_job", with_empty_trials(launch.plan_job)),
        patch.object(Driver, "fit_ended", meter.after(Driver.fit_ended)),
        patch.object(Tracker, "_write", meter.around(Tracker._write)),
    ):
        app(["sweep", *arguments], standalone_mode=False)
    meter.note()
    Path(notes).write_text(json.dumps({"notes": meter.notes, "writes": meter.writes}))


if __name__ == "__main__":
    from benchmarks.scale import driver  # by its name, so that workers import it too

    driver.main(*sys.argv[1:])
