"""Score tables of real people. `python -m benchmarks.race.real DATA` trains them anew, in about three core-hours.

DATA has the folders pointing04 and ut-eyes. A table has a row for each configuration and run, and a column a person.
"""

import csv
import multiprocessing
import sys
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from tests.simulated.grids import SCREENING_COST, Grid

TABLES = Path(__file__).parent / "tables"
BASE = {"task": "gaze", "model.name": "resnet18-pure", "model.size": "debug", "model.image_size": 24}
BASE |= {"train.batch_size": 32, "train.precision": "fp32"}
EPOCHS = {"pointing04": 3, "ut-eyes": 2}
AXES: dict[str, dict[str, list[Any]]] = {
    "pointing04": {
        "train.lr": [1e-3, 2e-3, 4e-3, 8e-3, 1.6e-2, 3.2e-2],
        "train.optimiser": ["adamw", "muon"],
        "augment.shift": [0, 0.1],
        "augment.colour": [0, 0.4],
    },
    "ut-eyes": {
        "train.lr": [2e-3, 4e-3, 8e-3, 1.6e-2, 3.2e-2, 6.4e-2],
        "train.optimiser": ["adamw", "muon"],
        "augment.zoom": [0, 0.2],
        "augment.mirror": [0, 0.5],
    },
}
# A run scores everyone once: alone, in thirds, or in thirds after a single epoch.
RUNS = [("lopo", 0), ("lopo", 1), ("thirds", 0), ("thirds", 1), ("short", 0)]


def groups_of(kind: str, seed: int, people: int) -> list[list[int]]:
    if kind == "lopo":
        return [[person] for person in range(people)]
    order = np.random.default_rng([3, seed]).permutation(people).tolist()
    return [sorted(order[first::3]) for first in range(3)]


@cache
def read_runs(name: str) -> dict[tuple[str, int], np.ndarray]:
    """Each run's scores, as (rows, people)."""
    runs: dict[tuple[str, int], list[list[float]]] = {}
    with (TABLES / f"{name}.csv").open(newline="") as file:
        for kind, seed, *cells in list(csv.reader(file))[1:]:
            runs.setdefault((kind, int(seed)), []).append([float(cell) for cell in cells[len(AXES[name]) :]])
    return {run: np.array(scores) for run, scores in runs.items()}


def real_grid(name: str, rng: np.random.Generator) -> Grid:
    """With the people and the screening fits in a random order, and either seed as the search's own."""
    runs, seed = read_runs(name), int(rng.integers(2))
    rows, people = runs["lopo", 0].shape
    order = rng.permutation(people)
    rounds = [run for run in runs if run[0] == "thirds"]
    fits = [
        (rounds[i], groups_of(*rounds[i], people)[j]) for i in rng.permutation(len(rounds)) for j in rng.permutation(3)
    ]
    return Grid(
        axes=AXES[name],
        lopo=runs["lopo", seed][:, order],
        fresh=runs["lopo", 1 - seed][:, None, order],
        seconds=np.ones(rows),
        groups=[np.flatnonzero(np.isin(order, group)).tolist() for _, group in fits],
        screened=np.stack(
            [np.where(np.isin(order, group), runs[run][:, order], np.nan) for run, group in fits], axis=1
        ),
        screening_seconds=np.full((rows, len(fits)), SCREENING_COST),
    )


def sixteen_of(grid: Grid, rng: np.random.Generator) -> Grid:
    """A space of four rates and two of the other settings. The third is fixed."""
    rate, *others = grid.axes
    fixed, rates = others[rng.integers(3)], sorted(rng.choice(grid.axes[rate], 4, replace=False).tolist())
    return grid.part(grid.axes | {rate: rates, fixed: [grid.axes[fixed][rng.integers(2)]]})


@cache
def _loader(data: Path) -> Any:
    import torch

    from facetasks.catalog import open_data, task_named
    from facetasks.data.loader import Loader

    torch.set_num_threads(1)
    return Loader(open_data(str(data), task_named("gaze"), 0), torch.device("cpu"))


def _people(data: Path) -> list[str]:
    return sorted(set(_loader(data).store.labels.group.tolist()))


def _scores(data: Path, settings: dict[str, Any], seed: int, held_out: list[str]) -> Iterator[tuple[str, float]]:
    from facetasks.catalog import task_named
    from facetasks.config import build
    from facetasks.data.folds import hold_out
    from facetasks.training.device import Worker
    from facetasks.training.loop import Training

    task, loader = task_named("gaze"), _loader(data)
    labels = loader.store.labels
    fold = hold_out("+".join(held_out), labels, np.isin(labels.group, held_out))
    training = Training(
        task, build(task.recipe, settings).canonical(), loader, fold, seed, None, Worker(device=loader.device)
    )
    while not training.finished:
        training.run_epoch()
    errors = training.score_held_out().errors
    return ((person, float(errors[labels.group[fold.held_out] == person].mean())) for person in held_out)


def train_row(data: Path, run_and_values: tuple[tuple[str, int], tuple[Any, ...]]) -> list[Any]:
    ((kind, seed), values), people = run_and_values, _people(data)
    settings = (
        BASE
        | {"train.epochs": 1 if kind == "short" else EPOCHS[data.name]}
        | dict(zip(AXES[data.name], values, strict=True))
    )
    scores: dict[str, float] = {}
    for group in groups_of(kind, seed, len(people)):
        scores.update(_scores(data, settings, seed, [people[person] for person in group]))
    return [kind, seed, *values, *(f"{scores[person]:.2f}" for person in people)]


def train_tables(folder: Path) -> None:
    for name, axes in AXES.items():
        header = ["kind", "seed", *axes, *_people(folder / name)]
        with multiprocessing.get_context("spawn").Pool() as pool:
            rows = pool.map(partial(train_row, folder / name), product(RUNS, product(*axes.values())), chunksize=1)
        with (TABLES / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    train_tables(Path(sys.argv[1]))
