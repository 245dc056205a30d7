"""A sweep as an Optuna study, for Optuna's plots and importances."""

from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from facetasks.results.snapshot import Snapshot
from facetasks.search.race import race
from facetasks.search.space.dimensions import Range, Subsets
from facetasks.search.space.proposer import distributions_of, encode
from facetasks.search.space.space import Space


def as_optuna_study(snapshot: Snapshot, space: Space) -> optuna.Study:
    """A trial for each configuration that has begun. One that lacks some folds has the race's estimate as its value."""
    table = snapshot.table()
    scores, study = race.adjusted_scores(table), optuna.create_study(study_name=snapshot.name, direction="minimize")
    stopped = {fit.config for fit in snapshot.table_fits if fit.status == "stopped"}
    listed = {
        key: CategoricalDistribution(
            list(dict.fromkeys(_plain(row.params[key]) for row in snapshot.rows if key in row.params))
        )
        for key in {key for row in snapshot.rows for key in row.params}
    }
    for index, row in enumerate(snapshot.rows):
        if not table.out[index] and np.isnan(scores[index]):
            continue
        params: dict[str, Any] = {}
        distributions: dict[str, Any] = {}
        for key, value in row.params.items():
            if not isinstance(dimension := space.dimensions.get(key), Range | Subsets):
                params[key], distributions[key] = _plain(value), listed[key]
            elif value in dimension:  # a control may lie outside
                params |= encode(key, dimension, value)
                distributions |= distributions_of(key, dimension)
        ending = TrialState.PRUNED if row.id in stopped else TrialState.FAIL
        study.add_trial(
            optuna.trial.create_trial(
                state=ending if table.out[index] else TrialState.COMPLETE,
                value=None if table.out[index] else float(scores[index]),
                params=params,
                distributions=distributions,
                user_attrs={"config": row.id, "name": row.name, "has_every_fold": bool(table.complete[index])},
            )
        )
    return study


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, list) else value
