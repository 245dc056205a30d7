"""The tables that the benchmark prints. docs/race.md says what each figure means."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from benchmarks.race.competitors import COMPETITORS
from benchmarks.race.real import AXES, read_runs, real_grid, sixteen_of
from benchmarks.race.searches import Released, Today, search
from facetasks.search.race.replay import run_race
from tests.simulated.grids import Grid, simulate_grid
from tests.simulated.honesty import judge
from tests.simulated.score_tables import finished_table

MANY_SLOTS, PROPOSALS = 8, 40
SOURCES = [*AXES, "simulated"]
KINDS = ["one hard person", "two kinds of people", "tied"]
MOST_FITS = {16: 120, PROPOSALS: 160}  # of a competitor
AS_GOOD = 0.003
FIGURES = ["own bias", "estimate bias", "again", "new people", "rivals", "worse", "wrongly worse", "ties", "false ties"]
Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


def grids(source: str, size: int, count: int) -> list[Grid]:
    """Of 16 configurations, or more for Optuna to choose from."""
    rng = np.random.default_rng([2027, size])
    if source not in AXES:
        return [
            simulate_grid(rng, 16 if size == 16 else 72, kind=source if source in KINDS else "usual")
            for _ in range(count)
        ]
    whole = [real_grid(source, rng) for _ in range(count)]
    return [sixteen_of(grid, rng) for grid in whole] if size == 16 else whole


def searched(size: int, kind: Any, slots: int, grid: Grid, surrogate: bool = True) -> tuple[float, float]:
    outcome = search(grid, kind, size, slots, surrogate)
    return outcome.seconds, grid.regret(outcome.winner)


def cost(each: Map, count: int) -> Iterator[list[str]]:
    yield [
        "Search",
        "0.2.0: training",
        "regret",
        "Today: training",
        "regret",
        "Ratio",
        f"{MANY_SLOTS} slots",
        "Regret, no surrogate",
    ]
    for size, source in ((size, source) for size in MOST_FITS for source in SOURCES):
        problems = grids(source, size, count if size == 16 else count // 4)
        ways = [partial(searched, size, *way) for way in ((Released, 1), (Today, 1), (Today, MANY_SLOTS))]
        old, new, many, alone = (np.array(each(way, problems)) for way in [*ways, partial(ways[1], surrogate=False)])
        error = (new - old)[:, 1].std(ddof=1) / len(new) ** 0.5
        old, new, many, alone = (found.mean(axis=0) for found in (old, new, many, alone))
        regrets = f"{old[1]:.1%}", f"{new[1]:.1%} ± {error:.1%}"
        ratios = f"{new[0] / old[0]:.2f}", f"{many[0] / new[0]:.2f}x"
        yield [
            f"{source}, {size}",
            f"{old[0]:.0f}",
            regrets[0],
            f"{new[0]:.0f}",
            regrets[1],
            *ratios,
            f"{alone[1]:.1%}",
        ]


def regret_by_budget(name: str, size: int, numbered: tuple[int, Grid]) -> list[float]:
    """After each whole number of fits, with the incumbent's missing ones paid for."""
    seed, grid = numbered
    trace, budgets = COMPETITORS[name](grid, size, MOST_FITS[size], seed), range(MOST_FITS[size] + 1)
    return [grid.regret(next((row for paid, row in trace[::-1] if paid <= budget), trace[0][1])) for budget in budgets]


def competitors(each: Map, count: int) -> Iterator[list[str]]:
    yield [
        "Search",
        "Race: training",
        "regret",
        *(f"{name}: needs (regret at the race's cost)" for name in COMPETITORS),
    ]
    for size, source in ((size, source) for size in MOST_FITS for source in SOURCES):
        problems = grids(source, size, max(count // (16 if size == 16 else 32), 2))
        paid, regret = np.mean(each(partial(searched, size, Today, 1), problems), axis=0)
        needs = []
        for name in COMPETITORS:
            regrets = np.mean(each(partial(regret_by_budget, name, size), list(enumerate(problems))), axis=0)
            enough = np.flatnonzero(regrets <= regret + AS_GOOD)
            enough = enough[enough >= problems[0].lopo.shape[1]]
            needs.append(f"{enough[0] if len(enough) else f'over {MOST_FITS[size]}'} ({regrets[round(paid)]:.1%})")
        yield [f"{source}, {size}", f"{paid:.0f}", f"{regret:.1%}", *needs]


def raced(screening: bool, grid: Grid) -> Any:
    """A plain table is as `replay` reads it, with no settings."""
    table = grid.table(screening)
    return run_race(table if screening else replace(table, params=[{}] * len(table.out)))[0]


def verdicts(each: Map, count: int) -> Iterator[list[str]]:
    yield ["Tables", "Cells", "Over 3% behind", *(name.capitalize() for name in FIGURES)]
    for screening, source in ((screening, source) for screening in (False, True) for source in [*SOURCES, *KINDS]):
        problems = grids(source, 16, count)
        races = list(zip(problems, each(partial(raced, screening), problems), strict=True))
        behind = [grid.lopo[table.ranking()[0]].mean() / grid.lopo.mean(axis=1).min() > 1.03 for grid, table in races]
        plain = [f"{np.mean([table.scored.mean() for _, table in races]):.2f}", f"{np.mean(behind):.1%}"]
        found = judge(races)
        figures = [
            "" if np.isnan(found[name]) else f"{found[name]:{'+' * name.endswith('bias')}.1%}" for name in FIGURES
        ]
        yield [f"{source}, screened", "", "", *figures] if screening else [source, *plain, *figures]


def ties(each: Map, count: int) -> Iterator[list[str]]:
    """With one seed, real noise allows no tie. These tables are whole, with four."""
    yield ["Four seeds", "Rivals", "Ties", "False ties"]
    for source in ("simulated", *KINDS):
        problems = grids(source, 16, count)
        found = judge(
            (grid, finished_table(np.hstack([grid.lopo, *grid.fresh.swapaxes(0, 1)]), 4)) for grid in problems
        )
        yield [
            source,
            *("" if np.isnan(found[name]) else f"{found[name]:.1%}" for name in ("rivals", "ties", "false ties")),
        ]


def ranks(each: Map, count: int) -> Iterator[list[str]]:
    """How well each kind of run agrees with LOPO under another seed."""
    yield ["Rank correlation", "LOPO", "Three screening fits", "The same, of one epoch"]
    for name in AXES:
        means = {run: scores.mean(axis=1) for run, scores in read_runs(name).items()}
        others = [("lopo", 0), ("thirds", 0), ("short", 0)]
        yield [name, *(f"{spearmanr(means[run], means['lopo', 1]).statistic:.2f}" for run in others)]


def decisions(each: Map, count: int) -> Iterator[list[str]]:
    yield ["Configurations", "Fits", "CPU a decision"]
    for copies in (1, 4, 14, 135):
        rng = np.random.default_rng(0)
        tables = [simulate_grid(rng, 72).table() for _ in range(copies)]
        params = [own | {"train.weight_decay": copy} for copy, table in enumerate(tables) for own in table.params]
        arrays = {
            name: np.concatenate([getattr(table, name) for table in tables])
            for name in ("scores", "screened", "controls")
        }
        start = time.process_time()
        _, fits = run_race(replace(tables[0], params=params, **arrays))
        yield [str(len(params)), str(fits), f"{(time.process_time() - start) / fits * 1000:.1f} ms"]
