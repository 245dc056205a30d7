"""The gaze task: leave one person out, and score the angle in degrees."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from facetasks.config import Recipe, SearchSettings
from facetasks.data.dataset import Format, natural_order
from facetasks.data.store import Labels, Manifest
from facetasks.errors import UserError
from facetasks.gaze.formats import gazehub
from facetasks.gaze.geometry import angular_error
from facetasks.gaze.settings import GazeRecipe
from facetasks.task import Floats, Fold

if TYPE_CHECKING:
    from facetasks.network import Network


class GazeTask:
    name = "gaze"
    metric = "angular_error"
    unit = "degrees"
    recipe: type[Recipe] = GazeRecipe
    formats: Sequence[Format] = (gazehub.FORMAT,)

    def folds(self, labels: Labels, search: SearchSettings) -> list[Fold]:
        rows = labels.rows_in("train")
        person = labels.group[rows]
        people = sorted(set(person.tolist()), key=natural_order)
        if len(people) < 2:
            found = f"only {people[0]}" if people else "nobody"
            raise UserError(f"Leaving one person out needs at least two people, and there is {found}.")
        return [Fold(name=name, train=rows[person != name], held_out=rows[person == name]) for name in people]

    def targets(self, labels: Labels) -> Floats:
        return labels.label

    def to_labels(self, predictions: Floats, labels: Labels) -> Floats:
        return predictions

    def constant(self, targets: Floats) -> Floats:
        return np.median(targets, axis=0)

    def errors(self, predictions: Floats, labels: Labels, convention: str) -> Floats:
        return angular_error(predictions, labels.label)

    def other_metrics(self, predictions: Floats, labels: Labels, convention: str) -> dict[str, float]:
        pitch, yaw = np.degrees(np.abs(predictions - labels.label)).mean(axis=0)
        return {"pitch_error": float(pitch), "yaw_error": float(yaw)}

    def default_weights(self, recipe: GazeRecipe) -> str:
        return "swin_tiny_patch4_window7_224.ms_in1k" if recipe.model.name == "swint-ge" else "resnet18.tv_in1k"

    def network(self, recipe: GazeRecipe, data: Manifest, weights: Path | None) -> "Network":
        from facetasks.gaze.models import GazeNetwork

        return GazeNetwork(recipe.model, weights)
