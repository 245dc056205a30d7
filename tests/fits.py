"""Debug-size fits, in the test's own process."""

import torch

from facetasks.catalog import TASKS
from facetasks.config import SearchSettings, build
from facetasks.data.feed import Feed
from facetasks.training.device import Worker
from facetasks.training.loop import Training


def recipe_for(task, image_size, **settings):
    base = {"task": task, "model.size": "debug", "model.image_size": image_size, "train.precision": "fp32"}
    base |= {"train.epochs": 2, "train.batch_size": 16}
    return build(TASKS[task].recipe, base | {key.replace("__", "."): value for key, value in settings.items()})


def start(store, fold=0, seed=0, device="cpu", compile=False, feed=None, rank=0, count=1, **settings):
    """Settings are named with __ for the dot."""
    task = TASKS[store.manifest.task]
    recipe = recipe_for(task.name, store.manifest.size, **settings)
    worker = Worker(device=torch.device(device), compile=compile, rank=rank, count=count)
    chosen = task.folds(store.labels, SearchSettings())[fold]
    return Training(task, recipe, feed or Feed(store, worker.device), chosen, seed, None, worker)


def finish(training):
    """The loss of each remaining epoch, and the held-out score."""
    losses = [training.run_epoch() for _ in range(training.recipe.train.epochs - training.epochs_done)]
    return losses, training.score_held_out().score
