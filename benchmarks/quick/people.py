"""Fits that are scored on the people who had no say in the recipe: the later half of each dataset's."""

import multiprocessing
import time
from dataclasses import dataclass

import numpy as np
import torch

from facetasks.catalog import TASKS, open_data
from facetasks.data.folds import hold_out
from facetasks.data.loader import Loader
from facetasks.data.threads import cores
from facetasks.exhibits import mean_by
from facetasks.models.weights import starting_weights
from facetasks.runtime.memory import keep_freed_memory
from facetasks.search.space.space import load_space
from facetasks.training.device import Worker
from facetasks.training.loop import Training


@dataclass(frozen=True)
class Sizes:
    """All that differs between the datasets."""

    base_epochs: int  # of the `gaze` space and the plain script
    short: list[str]  # gaze-quick in a fifth of the base configuration's time
    long: list[str]  # and in all of it
    searched: list[str]  # in a search that takes under a tenth of the plain script's time

    @property
    def base(self):
        return ["model.image_size=64", "train.batch_size=32", f"train.epochs={self.base_epochs}"]


def _size(pixels, epochs):
    return [f"model.image_size={pixels}", f"train.epochs={epochs}"]


DATASETS = {
    "pointing04": Sizes(5, short=_size(48, 2), long=_size(64, 8), searched=_size(64, 4)),
    "ut-eyes": Sizes(2, short=_size(40, 1), long=_size(64, 3), searched=_size(64, 1)),
}


def later_half(data):
    store = open_data(str(data), TASKS["gaze"], 0)
    people = sorted(set(store.labels.group.tolist()))
    return hold_out("later half", store.labels, np.isin(store.labels.group, people[(len(people) + 1) // 2 :])), store


def _fit(data, space, overrides, seed):
    torch.set_num_threads(1)
    keep_freed_memory()
    task, recipe, (fold, store) = TASKS["gaze"], load_space(space, overrides).base.recipe, later_half(data)
    worker, weights = Worker(device=torch.device("cpu")), starting_weights(task, recipe)
    start = time.perf_counter()
    training = Training(task, recipe, Loader(store, worker.device), fold, seed, weights, worker)
    while not training.finished:
        training.run_epoch()
    seconds = time.perf_counter() - start
    errors = mean_by(store.labels.group[fold.held_out], training.score_held_out().errors)
    return seconds, [errors[person] for person in sorted(errors)]


def fits(data, orders):
    """For each space, its overrides and a seed: the seconds of training on one core, and each person's error."""
    later_half(data)  # prepared once, before the processes need it
    with multiprocessing.get_context("spawn").Pool(cores()) as pool:
        return pool.starmap(_fit, [(data, *order) for order in orders], chunksize=1)
