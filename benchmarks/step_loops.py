"""The loops that `benchmarks.step` times. Each side keeps its own in a process of its own."""

import itertools
import time

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.photos import Photos
from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.feed import Feed
from facetasks.data.store import Store
from facetasks.data.threads import cores
from facetasks.task import Fold
from facetasks.training.device import Worker
from facetasks.training.loop import Training

_loops = {}


def plain_steps(network, photos, batch_size, device, tuned):
    """`tuned` adds mixed precision, channels_last and pinned memory."""
    on_gpu = device.type == "cuda"
    workers = min(cores(), 16 if tuned else 4) if on_gpu else 0  # on a CPU they would take the model's cores
    sampler = torch.utils.data.RandomSampler(photos, replacement=True, num_samples=10**7)
    loading = {"num_workers": workers, "multiprocessing_context": "fork", "pin_memory": tuned} if workers else {}
    loader = DataLoader(photos, batch_size, sampler=sampler, **loading)
    layout = torch.channels_last if tuned else torch.contiguous_format
    network.to(device, memory_format=layout)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4)
    for images, targets in loader:
        images = images.to(device, non_blocking=tuned, memory_format=layout)
        with torch.autocast(device.type, torch.bfloat16, enabled=tuned):
            features = network.features((images - network.pixel_mean) / network.pixel_std)
            loss = network.loss(network.read_out(features).float(), targets.to(device, non_blocking=tuned))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss


def start_plain(name, settings, folder, device, samples, tuned):
    task, store = TASKS[settings["task"]], Store(folder)
    recipe = build(task.recipe, settings)
    network = task.network(recipe, store.manifest, None)
    network.adapt(torch.tensor(task.constant(task.targets(store.labels))).float())
    photos = Photos(samples, recipe.model.image_size)
    _warm_up(name, plain_steps(network, photos, recipe.train.batch_size, device, tuned), device)


def start_ours(name, settings, folder, device):
    task, feed = TASKS[settings["task"]], Feed(Store(folder), device)
    rows = np.arange(len(feed.store.labels))
    fold = Fold(name="", train=rows, held_out=rows)
    training = Training(task, build(task.recipe, settings), feed, fold, 0, None, Worker(device=device))
    _warm_up(name, itertools.chain.from_iterable(training.steps() for _ in itertools.count()), device)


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
