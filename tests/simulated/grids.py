"""Grids of configurations whose every fit has a known outcome, and a simulator of them with real people's noise."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from facetasks.results.score_table import GROUPS_IN_A_ROUND, SCREENING_ROUNDS, Group, ScoreTable

# Standard deviations of a log score, as measured on pointing04 and ut-eyes.
SUITS_A_PERSON = 0.07  # how well a configuration suits a person, under every seed
OF_A_FIT, OF_A_SCORE = 0.05, 0.07  # the seed's part: for all of a fit's people, and for each
OF_A_SEED = 0.047  # the seed's part that all configurations share
SCREENING_BIAS, SCREENING_STRETCH = 0.02, 0.2  # with less data, configurations differ otherwise, and more
PEOPLE_DIFFER = 0.22
SCREENING_COST = 0.8  # of a LOPO fit's seconds, as measured. It has about 0.72 of its steps
FRESH_SEEDS = 3
AXES = {
    16: {"train.lr": [5e-4, 2e-3, 8e-3, 3.2e-2], "model.window_size": [2, 7], "train.optimiser": ["adamw", "muon"]},
    72: {
        "train.lr": [5e-4, 1e-3, 2e-3, 4e-3, 8e-3, 1.6e-2],
        "model.window_size": [1, 2, 7],
        "train.optimiser": ["adamw", "muon"],
        "augment.shift": [0, 0.08],
    },
}


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Rows are the product of `axes`, the last changing fastest. A NaN score is a fit that diverged."""

    axes: dict[str, list[Any]]
    lopo: np.ndarray  # (rows, people): with the seed that a search uses
    fresh: np.ndarray  # (rows, seeds, people): with other seeds, which judge it
    seconds: np.ndarray  # (rows,): of a LOPO fit
    groups: list[list[int]]  # the people whom each screening fit holds out
    screened: np.ndarray  # (rows, groups, people): NaN outside the group
    screening_seconds: np.ndarray  # (rows, groups)
    truth: np.ndarray | None = None  # (rows,): the mean over all seeds, if the grid is simulated
    population: np.ndarray | None = None  # (rows,): and over all people, if they are all of one kind

    @property
    def params(self):
        return [dict(zip(self.axes, values, strict=True)) for values in product(*self.axes.values())]

    def regret(self, row):
        """How far the row lies above the best one, on fresh seeds."""
        means = self.fresh.mean(axis=(1, 2)) if self.truth is None else self.truth
        return float(np.nan_to_num(means[row], nan=np.nanmax(means)) / np.nanmin(means) - 1)

    def table(self, screening=True):
        """As it would be with every fit trained."""
        columns = [(f"p{person}", 0) for person in range(self.lopo.shape[1])]
        members = self.groups if screening else []
        groups = [Group(f"(group {n})", 0, tuple(f"p{p}" for p in own)) for n, own in enumerate(members, 1)]
        table = ScoreTable.empty(columns, [False] * len(self.lopo), groups, self.params)
        for index, own in enumerate(members):
            table.screened[:, index, : len(own)] = self.screened[:, index, own]
        return replace(table, scores=self.lopo)

    def part(self, axes):
        """The grid of only these values."""
        rows = [row for row, own in enumerate(self.params) if all(own[key] in axes[key] for key in own)]
        arrays = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, axes=axes, **arrays)


def simulate_grid(rng, size=16, people=15, kind="usual"):
    """The first axis has a best value somewhere inside. The others have smaller effects, and they interact.

    `kind` may be "one hard person", "two kinds of people", or "tied" for configurations that are all alike.
    """
    axes = AXES[size]
    places = np.array(list(product(*(np.linspace(0, 1, len(values)) for values in axes.values()))))
    rows = len(places)
    best_rate = rng.uniform(0.2, 0.9) + 0.2 * rng.normal() * (places[:, 2] - 0.5)
    levels = rng.uniform(0.3, 1.2) * (places[:, 0] - best_rate) ** 2
    levels += places[:, 1:] @ rng.normal(0, 0.07, len(axes) - 1) + rng.normal(0, 0.025, rows)
    levels *= kind != "tied"
    logs = math.log(5) + levels[:, None] + rng.normal(0, PEOPLE_DIFFER, people)
    logs += rng.normal(0, SUITS_A_PERSON, (rows, people))
    if kind == "one hard person":
        logs[:, rng.integers(people)] += math.log(5) + rng.normal(0, 0.3, rows)
    if kind == "two kinds of people":
        logs += rng.normal(0, 0.12, (rows, 1)) * rng.choice([-1, 1], people)

    def trained(fits):
        noise = rng.normal(0, OF_A_FIT, (rows, fits)) + rng.normal(0, OF_A_SCORE, (rows, people))
        return np.exp(logs + noise + rng.normal(0, OF_A_SEED, people))

    groups = [
        sorted(part.tolist())
        for _ in range(SCREENING_ROUNDS)
        for part in np.array_split(rng.permutation(people), GROUPS_IN_A_ROUND)
    ]
    held_out = np.array([[person in group for person in range(people)] for group in groups])
    bias = rng.normal(0.1 + SCREENING_STRETCH * levels, SCREENING_BIAS)
    screened = np.stack([trained(1) for _ in groups], axis=1) * np.exp(bias)[:, None, None]
    seeds = OF_A_FIT**2 + OF_A_SCORE**2 + OF_A_SEED**2
    population = 5 * np.exp(levels + (seeds + SUITS_A_PERSON**2 + PEOPLE_DIFFER**2) / 2)
    return Grid(
        axes=axes,
        lopo=trained(people),
        fresh=np.stack([trained(people) for _ in range(FRESH_SEEDS)], axis=1),
        seconds=np.ones(rows),
        groups=groups,
        screened=np.where(held_out, screened, np.nan),
        screening_seconds=np.full((rows, len(groups)), SCREENING_COST),
        truth=np.exp(logs + seeds / 2).mean(axis=1),
        population=population if kind in ("usual", "tied") else None,
    )
