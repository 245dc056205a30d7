"""Debug-size fits, in the test's own process."""

from dataclasses import fields

import torch

from facetasks.catalog import TASKS
from facetasks.config import SearchSettings, build
from facetasks.data.loader import Loader
from facetasks.runtime.fit import FitRun
from facetasks.runtime.job import Job, Resources
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space
from facetasks.training.device import Worker
from facetasks.training.fast_path import choice as fast_path
from facetasks.training.loop import Training

QUICK = {"model__name": "integral", "model__stride": 16, "train__optimiser": "muon"}  # as in landmarks-quick
SHORTCUTS = {"model__frozen_stages": 1, "model__standardise": True, "model__flip_test": True}  # as in the quick spaces
GAZE_QUICK = {"model__name": "plain", "train__optimiser": "muon", "train__loss": "angular"} | SHORTCUTS


def recipe_for(task, image_size, /, **settings):
    base = {"task": task, "model.size": "debug", "model.image_size": image_size, "train.precision": "fp32"}
    base |= {"train.epochs": 2, "train.batch_size": 16}
    return build(TASKS[task].recipe, base | {key.replace("__", "."): value for key, value in settings.items()})


def start(store, fold=0, seed=0, device="cpu", compile=False, loader=None, **settings):
    """Settings are named with __ for the dot. Those that a `Worker` has go to it."""
    task = TASKS[store.manifest.task]
    given = {field.name: settings.pop(field.name) for field in fields(Worker) if field.name in settings}
    recipe = recipe_for(task.name, store.manifest.size, **settings)
    worker = Worker(device=torch.device(device), compile=compile, **given)
    chosen = task.folds(store.labels, SearchSettings())[fold]
    return Training(task, recipe, loader or Loader(store, worker.device), chosen, seed, None, worker)


def use_backend(monkeypatch, backend):
    """As in a new process, but with `backend` in Inductor's place. A break in the graph is an error."""
    compile = torch.compile
    monkeypatch.setattr(fast_path, "_compiled", {})
    monkeypatch.setattr(fast_path, "_given_up", set())
    monkeypatch.setattr(
        torch, "compile", lambda code, **_: compile(code, backend=backend, dynamic=False, fullgraph=True)
    )


def job_for(space_name, *overrides, gpus=0):
    space = load_space(space_name, map(str, overrides))
    setup = Setup(space, space.extremes())
    return setup, Job.of(setup, Resources(1, gpus), local=True)


def finish(training):
    """The loss of each remaining epoch, and the held-out score."""
    losses = [training.run_epoch() for _ in range(training.recipe.train.epochs - training.epochs_done)]
    return losses, training.score_held_out().score


def run_to_end(job, fit, goes_on=lambda record: True):
    """As a worker runs it. The record is still `running` if the fit was told not to go on."""
    run = FitRun(job, fit, Worker(device=torch.device("cpu")))
    while (record := run.advance()).status == "running" and goes_on(record):
        pass
    if record.status != "running":
        record = job.fits.end(record)
    run.close()
    return record


def sweep_here(space_name, *overrides):
    """A whole sweep with no Ray and no MLflow: the real driver, one fit after another."""
    from facetasks.runtime.sweep import conclude, outcome  # with Optuna, which the CUDA tests do without
    from tests.simulated.driving import driver_of

    with driver_of(load_space(space_name, map(str, overrides))) as driver:
        job = Job.of(driver.setup, Resources(1, 0), local=True)
        while fit := driver.next_fit():
            if (record := run_to_end(job, fit, driver.epoch_ended)).status != "running":
                driver.fit_ended(record)
        return driver.folder, conclude(driver, outcome(driver))
