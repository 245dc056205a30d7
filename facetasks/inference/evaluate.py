"""Score a saved model on a dataset."""

import logging
from typing import Any

import numpy as np

from facetasks.catalog import open_data
from facetasks.config import ReadSettings
from facetasks.data.store import Rows, Store
from facetasks.errors import UserError
from facetasks.inference.runner import running
from facetasks.task import UNKNOWN_CONVENTION, Floats, baseline
from facetasks.training.saved_model import SavedModel
from facetasks.training.scoring import score

log = logging.getLogger(__name__)


def evaluate(model: SavedModel, data: str, read: ReadSettings | None = None) -> dict[str, Any]:
    """On the dataset's test split, or on all of it when it has none."""
    task, size = model.task, model.recipe.model.image_size
    store = open_data(data, task, size, read)
    convention = store.manifest.convention
    if len({model.data.convention, convention} - {UNKNOWN_CONVENTION}) > 1:
        raise UserError(f"The model gives {model.data.convention} labels, and {data} has {convention} ones.")
    if store.manifest.crop_rule != model.data.crop_rule and store.manifest.scheme:
        log.warning("The model was trained on %s; here the crop is %s.", model.data.crop_rule, store.manifest.crop_rule)
    test_rows = store.labels.rows_in("test")
    rows = test_rows if len(test_rows) else np.arange(len(store.labels))
    labels = store.labels[rows]
    scored = score(task, _predict(model, store, rows), labels, convention)
    if not np.isfinite(scored.score):
        raise UserError("The model gives predictions that are not finite.")
    return {
        "metric": task.metric,
        "unit": task.unit,
        "score": scored.score,
        "baseline": baseline(task, model.constant, labels, convention),
        "metrics": scored.metrics,
        "subsets": {name: float(scored.errors[part].mean()) for name, part in labels.subsets().items()},
        "split": "test" if len(test_rows) else "all",
        "samples": len(rows),
        "trained_on": int(np.isin(labels.image_hash, model.trained_on).sum()),
        "ignores_image": scored.ignores_image,
        "convention": convention,
        "synthetic": store.manifest.synthetic,
    }


def _predict(model: SavedModel, store: Store, rows: Rows) -> Floats:
    box_share = store.manifest.box_share
    with running(model, len(rows)) as runner:
        parts = runner.map(lambda batch: runner.predict(store.images(batch), box_share), runner.batches(rows))
        return np.concatenate(list(parts))
