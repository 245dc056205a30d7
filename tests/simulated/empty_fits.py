"""Fits that report simulated scores and write their files, but train nothing."""

import pickle
import time
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.store import Store, to_table
from facetasks.gaze.geometry import angular_error
from facetasks.results.records import NetworkCost
from facetasks.search.costs import Costs
from tests.simulated.sweep import reports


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


class MadeUpCosts(Costs):
    def _measure(self, recipe):
        return NetworkCost(mparams=1, gflops=1, latency_ms=1, cpu="none")


@cache
def costs(store, fits):
    return MadeUpCosts(TASKS["gaze"], Store(Path(store)).manifest, fits)


def empty_fit(trial, config):
    """In place of `FitTrial._run`: the same reports and files, with no network."""
    (job, order, _), started = pickle.loads(config["order"]), time.time()
    fits = job.fits
    for fit in reports(order.replace(started=started)):
        if fit.status != "running":
            fit = fit.replace(seconds=time.time() - started)
            (fits.weights(fit.key) / "model.json").write(b"{}")
            fits.predictions(fit.key).write(predictions(job.store_path, next(iter(fit.by_fold), fit.fold)))
            costs(job.store_path, fits).of(build(TASKS["gaze"].recipe, fit.settings))
            fits.end(fit)
        yield fit
