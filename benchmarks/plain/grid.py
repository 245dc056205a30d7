"""The plain LOPO script that `benchmarks.sweep` times: every cell of the grid, a process on each core.

usage: python -m benchmarks.plain.grid SPACE.yaml DATA OUT.json
From facetasks it takes only the network, the error, and the grid's settings. It scores a fit once, and saves nothing.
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
from facetasks.data.threads import cores
from facetasks.gaze.geometry import angular_error
from facetasks.gaze.models import GazeNetwork
from facetasks.search.space.space import load_space


def read_samples(data):
    rows = csv.DictReader(Path(data, "labels.csv").read_text().splitlines())
    return [
        SimpleNamespace(
            image=Path(data, row["image"]),
            person=row["person"],
            label=np.array([row["pitch_rad"], row["yaw_rad"]], float),
            box=None,
        )
        for row in rows
    ]


def cells(space, data):
    people = sorted({sample.person for sample in read_samples(data)})
    return [(configuration, person) for person in people for configuration in load_space(space).grid(1000)]


def fit(recipe, data, person, on_epoch=lambda loss: None):
    """The error on `person`, after training on all the others."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    samples, train, size = read_samples(data), recipe.train, recipe.model.image_size
    others, held_out = ([sample for sample in samples if (sample.person == person) is held] for held in (False, True))
    loader = DataLoader(Photos(others, size), train.batch_size, shuffle=True, drop_last=True)
    network = GazeNetwork(recipe.model, None)
    optimiser = torch.optim.AdamW(network.parameters(), train.lr, weight_decay=train.weight_decay)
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
    pixels = np.stack([cv2.imread(str(sample.image), cv2.IMREAD_COLOR_RGB) for sample in held_out])
    with torch.no_grad():
        predicted = answer(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255).numpy()
    return float(angular_error(predicted, np.stack([sample.label for sample in held_out])).mean())


def row(configuration, person, data, **options):
    start = time.perf_counter()
    score = fit(configuration.recipe, data, person, **options)
    return {**configuration.params, "fold": person, "score": score, "seconds": time.perf_counter() - start}


def main(space, data, out):
    torch.optim.AdamW([torch.zeros(1)])  # its late imports, once for all the processes
    with multiprocessing.get_context("fork").Pool(cores()) as pool:
        rows = pool.starmap(row, [(*cell, data) for cell in cells(space, data)], chunksize=1)
    Path(out).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
