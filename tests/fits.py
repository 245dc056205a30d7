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


def sweep_here(space_name, *overrides):
    """A whole sweep with no Ray and no MLflow: the real driver, one fit after another."""
    from facetasks.report.summary import write_results
    from facetasks.runtime.driver import Driver  # with Optuna, which the CUDA tests do without

    setup, job = job_for(space_name, *overrides)
    driver, folder = Driver(setup, job.folder), job.folder
    while fit := driver.next_fit():
        run = FitRun(job, fit, Worker(device=torch.device("cpu")))
        while (record := run.advance()).status == "running" and driver.epoch_ended(record):
            pass
        if record.status != "running":
            driver.fit_ended(record)
        run.close()
    snapshot = driver.snapshot("finished")
    folder.write_snapshot(snapshot)
    write_results(folder, snapshot)
    return folder, snapshot
