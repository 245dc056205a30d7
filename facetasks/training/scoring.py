"""Predict held-out samples, and score the predictions."""

from dataclasses import dataclass

import numpy as np
import torch

from facetasks.config import ModelSettings
from facetasks.data.augment import plain_view
from facetasks.data.loader import Loader
from facetasks.data.store import Labels, Rows
from facetasks.network import Network, predictions
from facetasks.task import Floats, Task
from facetasks.training.gpu import true_fp32

# A model ignores the image when its predictions score nearly as well after they are shuffled.
COLLAPSED_ABOVE = 0.97
SHUFFLES = 5


@dataclass(frozen=True, kw_only=True)
class Scored:
    """The predictions for held-out samples, each one's error, and the task's other metrics."""

    predictions: Floats
    errors: Floats
    metrics: dict[str, float]
    ignores_image: bool

    @property
    def score(self) -> float:
        return float(self.errors.mean())


@torch.no_grad()
@true_fp32()
def predict(network: Network, loader: Loader, rows: Rows, model: ModelSettings, batch_size: int) -> Floats:
    """In fp32 whatever the training used, so that a saved model gives the same score anywhere."""
    network.eval()
    batches = loader.batches([rows[start : start + batch_size] for start in range(0, len(rows), batch_size)])
    views = (plain_view(crops, loader.box_share, model.image_size) for _, crops in batches)
    return torch.cat([predictions(network, images, model.flip_test) for images in views]).cpu().numpy()


def score(task: Task, predictions: Floats, labels: Labels, convention: str) -> Scored:
    errors = task.errors(predictions, labels, convention)
    rng = np.random.default_rng(0)
    shuffled = np.mean([task.errors(rng.permutation(predictions), labels, convention) for _ in range(SHUFFLES)])
    return Scored(
        predictions=predictions,
        errors=errors,
        metrics=task.other_metrics(predictions, labels, convention),
        ignores_image=bool(len(labels) > 1 and errors.mean() > COLLAPSED_ABOVE * shuffled),
    )
