"""Three other tuners, each run by its own library over a grid's table of LOPO scores. See requirements.txt."""

import logging
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from tests.simulated.grids import Grid

type Trace = list[tuple[float, int]]  # (seconds paid plus those that would complete the incumbent, its row)

PATIENCE = 500  # known cells in a row, after which a tuner counts as stuck


class Table:
    """Sells each cell once. A configuration is an index into each axis, so that neighbours lie side by side."""

    def __init__(self, grid: Grid, max_fits: int) -> None:
        self.sizes = {key: len(values) for key, values in grid.axes.items() if len(values) > 1}
        self.unordered = {key for key in self.sizes if any(isinstance(value, str) for value in grid.axes[key])}
        self.scores = np.where(np.isnan(grid.lopo), np.nanmax(grid.lopo), grid.lopo)
        self.rows, self.people = self.scores.shape
        self.paid = np.zeros(self.scores.shape, bool)
        self.seconds, self.max_fits, self.repeats = grid.seconds, min(max_fits, self.paid.size), 0
        self.trace: Trace = []

    @property
    def done(self) -> bool:
        return self.paid.sum() >= self.max_fits or self.repeats >= PATIENCE

    def row(self, config: Mapping[str, Any]) -> int:
        return int(np.ravel_multi_index([config[key] for key in self.sizes], list(self.sizes.values())))

    def config(self, row: int) -> dict[str, int]:
        return dict(zip(self.sizes, map(int, np.unravel_index(row, list(self.sizes.values()))), strict=True))

    def fit(self, row: int, person: int) -> float:
        self.repeats = self.repeats + 1 if self.paid[row, person] else 0
        self.paid[row, person] = True
        return float(self.scores[row, person])

    def note(self, incumbent: int) -> None:
        fits = self.paid.sum(axis=1)
        fits[incumbent] = self.people
        entry = (float(fits @ self.seconds), incumbent)
        if not self.repeats or [entry] != self.trace[-1:]:
            self.trace.append(entry)


@contextmanager
def quiet_folder() -> Iterator[Path]:
    """No logs or warnings, and a folder that also takes what a library leaves among the temporary files."""
    with tempfile.TemporaryDirectory() as folder, patch("tempfile.tempdir", folder):
        logging.disable()
        try:
            with warnings.catch_warnings(action="ignore"):
                yield Path(folder)
        finally:
            logging.disable(logging.NOTSET)


def optuna_wilcoxon(grid: Grid, max_configs: int, max_fits: int, seed: int) -> Trace:
    import optuna
    from optuna.distributions import CategoricalDistribution, IntDistribution

    table, rng = Table(grid, max_fits), np.random.default_rng(seed)
    space = {
        key: CategoricalDistribution(range(size)) if key in table.unordered else IntDistribution(0, size - 1)
        for key, size in table.sizes.items()
    }
    with quiet_folder():
        sampler, pruner = optuna.samplers.TPESampler(seed=seed), optuna.pruners.WilcoxonPruner(p_threshold=0.1)
        study = optuna.create_study(sampler=sampler, pruner=pruner)
        if table.rows <= max_configs:
            for row in rng.permutation(table.rows):
                study.enqueue_trial(table.config(row))
        # A row that TPE suggests again does not count against `max_configs`.
        while not table.done and table.paid.any(axis=1).sum() < min(max_configs, table.rows):
            trial, scores = study.ask(space), []
            row = table.row(trial.params)
            for person in rng.permutation(table.people).tolist():
                scores.append(table.fit(row, person))
                trial.report(scores[-1], person)
                if ended := len(scores) == table.people or trial.should_prune():
                    study.tell(trial, float(np.mean(scores)))  # also if pruned, as its docs advise: TPE learns from it
                table.note(table.row(study.best_params) if trial.number else row)
                if ended or table.done:
                    break
    return table.trace


def smac_intensifier(grid: Grid, max_configs: int, max_fits: int, seed: int) -> Trace:
    from ConfigSpace import Categorical, ConfigurationSpace, Integer
    from smac import AlgorithmConfigurationFacade as Facade
    from smac import Scenario
    from smac.main.exceptions import ConfigurationSpaceExhaustedException
    from smac.runhistory import TrialValue

    table, space = Table(grid, max_fits), ConfigurationSpace(seed=seed)
    for key, size in table.sizes.items():
        space.add(Categorical(key, range(size)) if key in table.unordered else Integer(key, (0, size - 1)))
    features = {str(person): [float(person)] for person in range(table.people)}  # lets its forest tell people apart
    one_core = patch.dict(os.environ, LOKY_MAX_CPU_COUNT="1")  # or it starts a pool of threads for each prediction
    with quiet_folder() as folder, one_core, suppress(ConfigurationSpaceExhaustedException, StopIteration):
        scenario = Scenario(
            space,
            output_directory=folder,
            deterministic=True,
            n_trials=table.paid.size,
            instances=list(features),
            instance_features=features,
            seed=seed,
        )
        # With the default of 16 retries, it gives up on a small grid while rows are still untried.
        selector = Facade.get_config_selector(scenario, retries=20 * table.rows)
        smac = Facade(scenario, config_selector=selector, logging_level=False)
        while not table.done:
            trial = smac.ask()
            smac.tell(trial, TrialValue(table.fit(table.row(trial.config), int(trial.instance))), save=False)
            table.note(table.row(smac.intensifier.get_incumbent()))
    return table.trace


def fcvopt_hgp(grid: Grid, max_configs: int, max_fits: int, seed: int) -> Trace:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import torch
    from ConfigSpace import Configuration, Integer
    from fcvopt import ConfigurationSpace, FCVOpt
    from linear_operator.settings import cholesky_max_tries

    table, space = Table(grid, max_fits), ConfigurationSpace(seed=seed)
    space.add([Integer(key, (0, size - 1)) for key, size in table.sizes.items()])  # it has no wider categoricals
    configs = [Configuration(space, table.config(row)) for row in range(table.rows)]
    places = torch.from_numpy(np.array([config.get_array() for config in configs]))[:, None]

    class OnGrid(FCVOpt):
        """Its own two criteria, over the unknown cells. As shipped, it rounds a continuous optimum to a row and
        may choose a known fold, so on a grid it soon asks for nothing new."""

        def _select_next_candidates(self, i: int) -> list[Configuration]:
            with torch.no_grad():
                bounds = self._create_acquisition_function()(places).numpy()
            row = np.where(table.paid.all(axis=1), -np.inf, bounds).argmax()
            self.curr_acq_val, self.curr_acq_opt_time = -float(bounds[row]), 0.0  # for its log
            return [configs[row]]

        def _select_fold_indices(self, cand_confs: list[Configuration]) -> list[int]:
            row = table.row(cand_confs[0])
            people = np.random.default_rng(table.paid.sum()).permutation(np.flatnonzero(~table.paid[row]))
            return [people[np.argmin(self.model._fold_selection_metric(places[row], people))] if len(people) else 0]

    def objective(config: Mapping[str, int], fold_idxs: list[int]) -> float:
        return float(np.log(table.fit(table.row(config), int(fold_idxs[0]))))  # its GP assumes additive noise

    with quiet_folder() as folder, patch.dict(os.environ, MLFLOW_ALLOW_FILE_STORE="true"):
        tuner = OnGrid(objective, space, n_folds=table.people, seed=seed, verbose=0, tracking_dir=str(folder / "runs"))
        with cholesky_max_tries(8):  # with the default jitter, its GP fails on some real tables
            while not table.done:
                table.note(table.row(tuner.run(n_iter=1, n_init=min(10, max_fits))))
    return table.trace


COMPETITORS: dict[str, Callable[[Grid, int, int, int], Trace]] = {
    "Optuna Wilcoxon": optuna_wilcoxon,
    "SMAC3": smac_intensifier,
    "FCVOpt": fcvopt_hgp,
}
