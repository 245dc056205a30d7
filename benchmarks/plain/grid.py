"""The plain LOPO script of `benchmarks.sweep` and `benchmarks.quick`: every cell of the grid, a process on each core.

usage: python -m benchmarks.plain.grid SPACE.yaml DATA OUT.json [PERSON+PERSON ...]
People who are named are held out together, in place of each person in turn.
From facetasks it takes only the network, its weights, the error, and the grid's settings. It scores a fit once, and
saves nothing.
"""

import csv
import json
import math
import multiprocessing
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.plain.photos import Photos
from facetasks.catalog import TASKS
from facetasks.data.threads import cores
from facetasks.gaze.geometry import angular_error
from facetasks.gaze.models import GazeNetwork
from facetasks.models.weights import starting_weights
from facetasks.search.space.space import load_space


def angles(row):
    if "pitch_deg" in row:
        return np.radians([float(row["pitch_deg"]), float(row["yaw_deg"])])
    return np.array([row["pitch_rad"], row["yaw_rad"]], float)


def read_samples(data):
    rows = csv.DictReader(Path(data, "labels.csv").read_text().splitlines())
    return [
        SimpleNamespace(
            image=Path(data, row["image"]),
            person=row["person"],
            label=angles(row),
            box=None,
        )
        for row in rows
    ]


def cells(space, data, folds=()):
    folds = folds or sorted({sample.person for sample in read_samples(data)})
    return [(configuration, fold) for fold in folds for configuration in load_space(space).grid(1000)]


def fit(recipe, data, fold, on_epoch=lambda loss: None):
    """The error on the fold's people, after training on all the others."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    samples, train, size = read_samples(data), recipe.train, recipe.model.image_size
    people = fold.split("+")
    others, held_out = ([sample for sample in samples if (sample.person in people) is held] for held in (False, True))
    loader = DataLoader(Photos(others, size), train.batch_size, shuffle=True, drop_last=True)
    network = GazeNetwork(recipe.model, starting_weights(TASKS["gaze"], recipe))
    groups = [
        {"params": network.backbone.parameters(), "lr": train.backbone_lr},
        {"params": [*network.tail.parameters(), *network.head.parameters()]},
    ]
    optimiser = torch.optim.AdamW(groups, train.lr, weight_decay=train.weight_decay)
    steps = train.epochs * len(loader)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / (train.warmup * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    )

    def answer(images):
        return network.head(network.features((images - network.pixel_mean) / network.pixel_std))

    for _ in range(train.epochs):
        for images, labels in loader:
            loss = torch.nn.functional.l1_loss(answer(images), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        on_epoch(loss.item())
    network.eval()
    with torch.no_grad():
        batches = DataLoader(Photos(held_out, size, augment=False), 128)
        predicted = torch.cat([answer(images) for images, _ in batches]).numpy()
    return float(angular_error(predicted, np.stack([sample.label for sample in held_out])).mean())


def row(configuration, fold, data, **options):
    start = time.perf_counter()
    score = fit(configuration.recipe, data, fold, **options)
    return {**configuration.params, "fold": fold, "score": score, "seconds": time.perf_counter() - start}


def main(space, data, out, *folds):
    torch.optim.AdamW([torch.zeros(1)])  # its late imports, once for all the processes
    with multiprocessing.get_context("fork").Pool(cores()) as pool:
        rows = pool.starmap(row, [(*cell, data) for cell in cells(space, data, folds)], chunksize=1)
    Path(out).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
