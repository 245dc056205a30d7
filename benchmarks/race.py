"""Measure the race beside Optuna's WilcoxonPruner: `python -m benchmarks.race [results.csv ...]`."""

import argparse
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from facetasks.errors import UserError
from facetasks.results.score_table import ScoreTable
from facetasks.search.race.estimate import assess
from facetasks.search.race.replay import run_race
from facetasks.search.race.score_file import read_score_file
from tests.simulated.score_tables import FAMILIES, Simulation, simulate

MANY_SLOTS = 8
OTHER_CONDITIONS: dict[str, dict[str, Any]] = {
    "noise 1%": {"noise": 0.01},
    "noise 20%": {"noise": 0.2},
    "heavy tails": {"heavy_tails": True},
    "6 people": {"people": 6},
    "3 seeds": {"seeds": 3},
}
COST_HEADINGS = ["Pruner: cells", "Pruner: regret", "Race: cells", "Race: regret", f"{MANY_SLOTS} slots"]
HONESTY_HEADINGS = [
    "Own mean: bias",
    "Estimate: bias",
    "Estimate: covered",
    "Rivals: covered",
    "Wrongly worse",
]


def prune(table: ScoreTable, rng: np.random.Generator) -> tuple[ScoreTable, int]:
    """One trial per row under the pruner's defaults, each with its own shuffle of the folds."""
    study = optuna.create_study(pruner=optuna.pruners.WilcoxonPruner())
    seen = np.full_like(table.scores, np.nan)
    fits = 0
    for row, scores in enumerate(table.scores):
        trial = study.ask()
        for column in rng.permutation(len(scores)).tolist():
            fits += 1
            seen[row, column] = scores[column]
            if np.isnan(scores[column]):
                break
            trial.report(scores[column], column)
            if trial.should_prune():
                break
        if np.isnan(seen[row]).any():
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(trial, scores.mean())
    return replace(table, scores=seen), fits


def share_and_regret(finished: ScoreTable, seen: ScoreTable, fits: int) -> tuple[float, float]:
    winner, best = (finished.scores[table.ranking()[0]].mean() for table in (seen, finished))
    return fits / finished.scores.size, winner / best - 1


def cost(tables: Sequence[ScoreTable], rng: np.random.Generator) -> list[str]:
    pruner, race, parallel = (
        np.mean([share_and_regret(table, *method(table)) for table in tables], axis=0)
        for method in (lambda table: prune(table, rng), run_race, lambda table: run_race(table, MANY_SLOTS))
    )
    slots = f"{parallel[0] / race[0]:.2f}x"
    return [f"{pruner[0]:.3f}", f"{pruner[1]:.2%}", f"{race[0]:.3f}", f"{race[1]:.2%}", slots]


def honesty(simulations: Sequence[Simulation]) -> list[str]:
    """Cells and regret, then the figures under `HONESTY_HEADINGS`."""
    costs, own, estimated, covered, rivals_covered, wrongly_worse = [], [], [], [], [], []
    for simulation in simulations:
        raced, fits = run_race(simulation.table)
        costs.append(share_and_regret(simulation.table, raced, fits))
        verdict = assess(raced)
        assert verdict is not None
        truth = simulation.truth[verdict.winner]
        own.append(verdict.score / truth - 1)
        estimated.append((verdict.estimate or verdict.score) / truth - 1)
        if verdict.interval:
            covered.append(verdict.interval[0] <= truth <= verdict.interval[1])
        for rival in verdict.rivals:
            differences = simulation.expected[rival.row] - simulation.expected[verdict.winner]
            difference = differences[~np.isnan(raced.scores[rival.row])].mean()
            if rival.interval:
                rivals_covered.append(rival.interval[0] <= difference <= rival.interval[1])
            wrongly_worse.append(rival.verdict == "worse" and difference <= 0)
    share, regret = np.mean(costs, axis=0)
    biases = [f"{np.mean(errors):+.2%}" for errors in (own, estimated)]
    rates = [f"{np.mean(events):.1%}" for events in (covered, rivals_covered, wrongly_worse)]
    return [f"{share:.3f}", f"{regret:.2%}", *biases, *rates]


def print_heading(title: str, headings: Sequence[str]) -> None:
    print(f"\n{title}\n")
    print_row(*headings)
    print("|---" * len(headings) + "|")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, help="results.csv of sweeps run with the race off")
    parser.add_argument("--count", type=int, default=200, help="simulated tables per family")
    parser.add_argument("--seed", type=int, default=2024)
    args = parser.parse_args()
    if args.count < 1:
        parser.error("--count must be at least 1")
    try:
        real = {path: read_score_file(path)[1] for path in args.tables}
    except UserError as error:
        parser.error(str(error))
    for path, table in real.items():
        if not table.ranking():
            parser.error(f"{path} has no configuration with a score on every fold")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    rng, shuffles = np.random.default_rng(args.seed).spawn(2)
    families = {family: [simulate(family, rng) for _ in range(args.count)] for family in FAMILIES}

    print_heading(f"Resources of cells trained and mean regret, {args.count} tables each", ["Tables", *COST_HEADINGS])
    for family, simulations in families.items():
        print_row(family, *cost([simulation.table for simulation in simulations], shuffles))
    for path, table in real.items():
        print_row(str(path), *cost([table], shuffles))

    print_heading("The winner's score against the truth", ["Tables", *HONESTY_HEADINGS])
    started = time.perf_counter()
    for family, simulations in families.items():
        print_row(family, *honesty(simulations)[2:])
    seconds = time.perf_counter() - started
    print(f"\nRacing and assessing these {args.count * len(FAMILIES)} tables took {seconds:.0f} s.")

    print_heading("The race under other conditions", ["Tables", "Cells", "Regret", *HONESTY_HEADINGS])
    for name, condition in OTHER_CONDITIONS.items():
        for family in ("eyediap", "wide", "tied"):
            print_row(f"{family}, {name}", *honesty([simulate(family, rng, **condition) for _ in range(args.count)]))


if __name__ == "__main__":
    main()
