"""Score a saved model, or the fits of a sweep's winner, on a dataset."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from facetasks.catalog import open_data, read_for_model
from facetasks.config import ReadSettings
from facetasks.data.dataset import natural_order
from facetasks.data.store import Rows, Store
from facetasks.errors import UserError
from facetasks.exhibits import mean_by
from facetasks.inference.runner import running
from facetasks.models.card import may_be_the_same
from facetasks.results.folder import existing_sweep
from facetasks.search.from_sweep import find_row
from facetasks.task import Floats, baseline
from facetasks.training.saved_model import SavedModel
from facetasks.training.scoring import Scored, score

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Part:
    """One model's scores on some of the samples."""

    rows: Rows
    scored: Scored
    baseline: float
    trained_on: Rows
    has_same_names: bool  # as the people that it trained on, in other images


def evaluate(model: SavedModel, data: str, read: ReadSettings | None = None) -> dict[str, Any]:
    """On the dataset's test split, or on all of it when it has none."""
    store = _open_for(model, data, read or ReadSettings())
    return _result(model, store, [_score(model, store, store.labels.rows_to_evaluate())])


def evaluate_fits(models: Iterable[SavedModel], data: str, read: ReadSettings | None = None) -> dict[str, Any]:
    """A face's error is its mean over those of the models that have not trained on its person or photo."""
    store, parts = None, []
    for model in models:
        store = store or _open_for(model, data, read or ReadSettings())
        labels, rows = store.labels, store.labels.rows_to_evaluate()
        seen = model.trained_on.include(labels[rows])
        if len(unseen := rows[~np.isin(labels.group[rows], labels.group[rows[seen]])]):
            parts.append(_score(model, store, unseen))
    if not (store and parts):
        raise UserError(f"Every fit of the winner has trained on all the people of {data}.")
    return _result(model, store, parts) | {"fits": len(parts)}


def weights_of_winner(sweep: str) -> list[str]:
    """A MODEL for each of its folds and seeds."""
    folder, snapshot = existing_sweep(sweep)
    winner = find_row(snapshot, sweep, None)
    places = [folder.fits.weights(cell.key) for cell in snapshot.cells if cell.config == winner.id]
    if not all(place.exists() for place in places):
        raise UserError(f"{sweep} has no model, and has not kept its winner's weights. Run: facetasks train {sweep}")
    return sorted(place.url for place in places)


def _open_for(model: SavedModel, data: str, read: ReadSettings) -> Store:
    """With the labels in the model's convention."""
    read = read_for_model(data, model.task, read, model.data.convention)
    store = open_data(data, model.task, model.recipe.model.image_size, read)
    if store.manifest.crop_rule != model.data.crop_rule and store.manifest.scheme:
        log.warning("The model was trained on %s; here the crop is %s.", model.data.crop_rule, store.manifest.crop_rule)
    return store


def _score(model: SavedModel, store: Store, rows: Rows) -> _Part:
    labels, convention = store.labels[rows], store.manifest.convention
    scored = score(model.task, _predict(model, store, rows), labels, convention)
    if not np.isfinite(scored.score):
        raise UserError("The model gives predictions that are not finite.")
    seen = rows[model.trained_on.include(labels)]
    same_names = not len(seen) and may_be_the_same(model.card["people"], labels.group.tolist())
    return _Part(rows, scored, baseline(model.task, model.constant, labels, convention), seen, same_names)


def _result(model: SavedModel, store: Store, parts: list[_Part]) -> dict[str, Any]:
    rows, position = np.unique(np.concatenate([part.rows for part in parts]), return_inverse=True)
    errors = np.bincount(position, np.concatenate([part.scored.errors for part in parts])) / np.bincount(position)
    labels, sizes = store.labels[rows], [len(part.rows) for part in parts]
    people = mean_by(labels.group, errors) if store.manifest.grouped_by == "person" else {}
    return {
        "metric": model.task.metric,
        "unit": model.task.unit,
        "score": float(errors.mean()),
        "baseline": float(np.average([part.baseline for part in parts], weights=sizes)),
        "metrics": {
            name: float(np.average([part.scored.metrics[name] for part in parts], weights=sizes))
            for name in parts[0].scored.metrics
        },
        "subsets": {name: float(errors[part].mean()) for name, part in labels.subsets().items()},
        "people": {name: people[name] for name in sorted(people, key=natural_order)},
        "split": "test" if len(store.labels.rows_in("test")) else "all",
        "samples": len(rows),
        "trained_on": sum(len(part.trained_on) for part in parts),
        "same_names": any(part.has_same_names for part in parts),
        "ignores_image": any(part.scored.ignores_image for part in parts),
        "convention": store.manifest.convention,
        "synthetic": store.manifest.synthetic,
    }


def _predict(model: SavedModel, store: Store, rows: Rows) -> Floats:
    box_share = store.manifest.box_share
    with running(model, len(rows)) as runner:
        parts = runner.map(lambda batch: runner.predict(store.images(batch), box_share), runner.batches(rows))
        return np.concatenate(list(parts))
