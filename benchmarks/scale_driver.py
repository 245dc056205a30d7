"""Run `facetasks sweep` with its training taken out, and note what the driver spends as the fits go by.

usage: python -m benchmarks.scale_driver NOTES.json SPACE [key=value ...]
"""

import json
import sys
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.scale_fits import reports
from facetasks.cli.app import app
from facetasks.data.store import Store, to_table
from facetasks.gaze.geometry import angular_error
from facetasks.results.records import Record
from facetasks.runtime import sweep
from facetasks.runtime.driver import Driver
from facetasks.runtime.memory import collect_rarely
from facetasks.runtime.tracking.tracker import Tracker


@cache
def predictions(store, person):
    labels = Store(Path(store)).labels
    rows = np.flatnonzero(labels.group == person)
    held_out = labels[rows]
    predicted = held_out.label + np.random.default_rng(rows[0]).normal(0, 0.05, held_out.label.shape)
    columns = {"name": held_out.name, "row": rows, "group": held_out.group, "subset": held_out.subset}
    columns |= {"truth": held_out.label, "predicted": predicted, "error": angular_error(predicted, held_out.label)}
    sink = pa.BufferOutputStream()
    pq.write_table(to_table(columns), sink)
    return sink.getvalue().to_pybytes()


def empty_fit(trial, config):
    """In place of `FitTrial._run`: the same reports and files, with no network."""
    folder, started = trial._job.folder, time.time()
    for fit in reports(Record.model_validate_json(config["fit"]).replace(started=started)):
        if fit.status != "running":
            fit = fit.replace(seconds=time.time() - started)
            (folder.weights(fit.key) / "model.json").write(b"{}")
            folder.predictions(fit.key).write(predictions(trial._job.store_path, fit.fold))
            folder.write_record(fit)
        yield fit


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
            if new and run.tags["level"] == "fold":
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
        patch.object(sweep, "plan_job", with_empty_trials(sweep.plan_job)),
        patch.object(Driver, "fit_ended", meter.after(Driver.fit_ended)),
        patch.object(Tracker, "_write", meter.around(Tracker._write)),
    ):
        app(["sweep", *arguments], standalone_mode=False)
    meter.note()
    Path(notes).write_text(json.dumps({"notes": meter.notes, "writes": meter.writes}))


if __name__ == "__main__":
    from benchmarks import scale_driver  # by its name, so that workers import it too

    scale_driver.main(*sys.argv[1:])
