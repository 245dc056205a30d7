"""The loops that `benchmarks.step` times. Each side keeps its own in a process of its own."""

import gc
import itertools
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.plain.photos import Photos
from facetasks.catalog import TASKS
from facetasks.config import Recipe
from facetasks.data.loader import Loader
from facetasks.data.store import Store
from facetasks.data.threads import cores
from facetasks.task import Fold
from facetasks.training.device import DTYPES, Worker
from facetasks.training.loop import Training

_loops = {}


class Case(NamedTuple):
    """The network and data that every loop trains."""

    recipe: Recipe
    folder: Path  # of the store
    samples: list
    device: torch.device


def plain_steps(network, photos, batch_size, device, precision, fits):
    """Mixed precision comes with channels_last, pinned memory and more workers. `fits` share the cores."""
    tuned = precision != "fp32"
    # On a CPU they would take the model's cores.
    workers = min(max(1, cores() // fits), 16 if tuned else 4) if device.type == "cuda" else 0
    sampler = torch.utils.data.RandomSampler(photos, replacement=True, num_samples=10**7)
    loading = {"num_workers": workers, "multiprocessing_context": "fork", "pin_memory": tuned} if workers else {}
    loader = DataLoader(photos, batch_size, sampler=sampler, **loading)
    layout = torch.channels_last if tuned else torch.contiguous_format
    network.to(device, memory_format=layout)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")
    for images, targets in loader:
        images = images.to(device, non_blocking=tuned, memory_format=layout)
        with torch.autocast(device.type, DTYPES[precision], enabled=tuned):
            features = network.features((images - network.pixel_mean) / network.pixel_std)
            loss = network.loss(network.read_out(features).float(), targets.to(device, non_blocking=tuned))
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        yield loss


def start_plain(name, case, fits, precision):
    task, store = TASKS[case.recipe.task], Store(case.folder)
    recipe = case.recipe
    network = task.network(recipe, store.manifest, None)
    network.adapt(torch.tensor(task.constant(task.targets(store.labels))).float())
    photos = Photos(case.samples, recipe.model.image_size)
    _warm_up(name, plain_steps(network, photos, recipe.train.batch_size, case.device, precision, fits), case.device)


def start_ours(name, case, fits, precision, compile):
    task, loader = TASKS[case.recipe.task], Loader(Store(case.folder), case.device, 1 / fits)
    rows = np.arange(len(loader.store.labels))
    fold = Fold(name="", train=rows, held_out=rows)
    recipe = case.recipe.model_copy(update={"train": case.recipe.train.model_copy(update={"precision": precision})})
    training = Training(task, recipe, loader, fold, 0, None, Worker(device=case.device, compile=compile))
    _warm_up(name, itertools.chain.from_iterable(training.steps() for _ in itertools.count()), case.device)
    fast_path = training.fast_path
    if fast_path.warnings or fast_path.compile_seconds:
        print(f"{name}:", *fast_path.warnings or [f"{fast_path.compile_seconds:.0f} s to compile"], flush=True)


def _warm_up(name, steps, device):
    torch.backends.cudnn.benchmark = True
    for loss in itertools.islice(steps, 10 if device.type == "cuda" else 2):
        loss.item()
    _loops[name] = steps


def steps_per_second(name, seconds):
    start, count = time.perf_counter(), 0
    for loss in _loops[name]:
        count += 1
        if time.perf_counter() - start > seconds:
            loss.item()  # the device has finished
            break
    return count / (time.perf_counter() - start)


def forget():
    _loops.clear()
    gc.collect()
    torch.cuda.empty_cache()
