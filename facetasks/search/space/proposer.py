"""New configurations: a small space is enumerated, and Optuna proposes from a larger one."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from facetasks.errors import UserError
from facetasks.search.race.effects import Floats
from facetasks.search.race.forecaster import tolerated_changes
from facetasks.search.space.dimensions import Dimension, Range, Subsets
from facetasks.search.space.space import Configuration, Space
from facetasks.versioning import digest

DEFAULT_MAX_CONFIGS = 30
ENUMERATED_BY_DEFAULT = 200  # a grid up to this size is trained whole unless search.max_configs is lower
MAX_GRID = 10_000
RANDOM_STARTS = 8
ASKS_PER_SAMPLER = 20
ASKS_UNDER_A_LIMIT = 200  # most of a space may lie over it
# TPE sets the best tenth, and at most 25, against the rest. Of a large sweep's rest, a sample tells it as much.
BEST_TOLD, OTHERS_TOLD = 25, 225


class Proposer:
    """Chooses the next configuration to try, given the scores so far. It never repeats one."""

    def __init__(self, space: Space, admits: Callable[[Configuration], bool] = lambda _: True) -> None:
        """What `admits` refuses is never proposed, and takes nothing from `search.max_configs`."""
        self.space, self._admits = space, admits
        self.controls = list(filter(admits, space.controls))
        budget = space.run.search.max_configs
        # Several points may be one network, so look at a grid somewhat larger than the budget.
        grid = space.grid(min(MAX_GRID, max(4 * (budget or 0), 2 * ENUMERATED_BY_DEFAULT)))
        self._grid = list(filter(admits, grid or []))
        size = len({c.id for c in [*self.controls, *self._grid]}) if grid else math.inf
        self.limit = int(min(size, budget or (size if size <= ENUMERATED_BY_DEFAULT else DEFAULT_MAX_CONFIGS)))
        self.enumerated = self._grid if size <= self.limit else []
        self._seen: set[str] = set()
        self._study: Any = None
        self._tried = self._studied = 0  # how many configurations there were at the last proposal, and the last study

    def propose(self, tried: Sequence[Configuration], scores: Callable[[], Floats]) -> Configuration | None:
        """One that is not among `tried`, which may only grow, or None if none is left. An unknown score is NaN."""
        self._seen.update(configuration.id for configuration in tried[self._tried :])
        self._tried = len(tried)
        # The study is built anew, because every new fold changes the adjusted scores.
        if self._study is None or not 0 < len(tried) - self._studied <= tolerated_changes(len(tried)):
            self._study, self._studied = self._new_study(tried, scores()), len(tried)
        unseen = (new for new in self._candidates(len(tried)) if new.id not in self._seen)
        if proposal := next(filter(self._admits, unseen), None):
            self._seen.add(proposal.id)
        return proposal

    def _new_study(self, tried: Sequence[Configuration], scores: Floats) -> Any:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler())  # each proposal brings its own
        for row in _rows_to_tell(scores):
            study.add_trial(self._as_trial(tried[row], float(scores[row])))
        return study

    def _candidates(self, number: int) -> Iterator[Configuration]:
        import optuna

        study, seed = self._study, int(digest(number, length=8), 16)
        tpe = optuna.samplers.TPESampler(n_startup_trials=RANDOM_STARTS, seed=seed)
        # TPE repeats itself, so fall back to random points, and then to what is left of the grid.
        random_asks = ASKS_UNDER_A_LIMIT if self.space.run.limit.given() else ASKS_PER_SAMPLER
        for sampler, asks in ((tpe, ASKS_PER_SAMPLER), (optuna.samplers.RandomSampler(seed=seed), random_asks)):
            study.sampler = sampler
            for _ in range(asks):
                trial = study.ask()
                params = self.space.choose(lambda key, dimension, trial=trial: _suggest(trial, key, dimension))  # type: ignore[misc]
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                try:
                    yield self.space.configuration(params)
                except UserError:  # values that are each allowed may not go together
                    continue
        yield from random.Random(0).sample(self._grid, len(self._grid))

    def _as_trial(self, configuration: Configuration, score: float) -> Any:
        import optuna

        params: dict[str, Any] = {}
        distributions: dict[str, Any] = {}
        for key, dimension in self.space.dimensions.items():
            if key in configuration.params and configuration.params[key] in dimension:
                params |= encode(key, dimension, configuration.params[key])
                distributions |= distributions_of(key, dimension)
        return optuna.trial.create_trial(params=params, distributions=distributions, value=score)


def _rows_to_tell(scores: Floats) -> list[int]:
    """The best, and the others spread evenly over their ranks; in the order in which they were tried."""
    ranked = np.argsort(scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    best, others = ranked[:BEST_TOLD], ranked[BEST_TOLD:]
    if len(others) > OTHERS_TOLD:
        others = others[np.linspace(0, len(others) - 1, OTHERS_TOLD).astype(int)]
    return sorted([*best.tolist(), *others.tolist()])


def distributions_of(key: str, dimension: Dimension) -> dict[str, Any]:
    """A subset is a switch per item, so that Optuna learns what each item does."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(dimension, Subsets):
        return {f"{key}:{item}": CategoricalDistribution([False, True]) for item in dimension.items}
    if not isinstance(dimension, Range):
        return {key: CategoricalDistribution(range(len(dimension.values)))}
    if dimension.whole:
        return {key: IntDistribution(int(dimension.low), int(dimension.high), dimension.log, int(dimension.step or 1))}
    return {key: FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)}


def encode(key: str, dimension: Dimension, value: Any) -> dict[str, Any]:
    if isinstance(dimension, Subsets):
        return {f"{key}:{item}": item in value for item in dimension.items}
    return {key: value if isinstance(dimension, Range) else dimension.values.index(value)}


def _suggest(trial: Any, key: str, dimension: Dimension) -> Any:
    if isinstance(dimension, Subsets):
        return [item for item in dimension.items if trial.suggest_categorical(f"{key}:{item}", [False, True])]
    if not isinstance(dimension, Range):
        return dimension.values[trial.suggest_categorical(key, range(len(dimension.values)))]
    suggest = trial.suggest_int if dimension.whole else trial.suggest_float
    return dimension.nearest(suggest(key, dimension.low, dimension.high, step=dimension.step, log=dimension.log))
