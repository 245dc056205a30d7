"""The gaze task: leave one person out, and score the angle in degrees."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from facetasks.config import ReadSettings, Recipe, SearchSettings
from facetasks.data.benchmark import Benchmark
from facetasks.data.dataset import Dataset, Format, natural_order
from facetasks.data.folds import chosen_folds, hold_out
from facetasks.data.store import Labels, Manifest
from facetasks.errors import UserError
from facetasks.gaze.formats import eyediap, gazehub, hdf5_faces, mpiifacegaze, recordings
from facetasks.gaze.formats import gaze_table as table
from facetasks.gaze.geometry import angular_error, to_vector
from facetasks.gaze.photos.normaliser import normaliser_for
from facetasks.gaze.published import benchmark_of
from facetasks.gaze.settings import GazeRead, GazeRecipe
from facetasks.task import Floats, Fold, Normaliser

if TYPE_CHECKING:
    from facetasks.exhibits import Analysis
    from facetasks.network import Network

ARROW_LENGTH = 0.9  # of the box, for a gaze straight to the side


class GazeTask:
    """Pitch and yaw from a normalised face crop, scored on people whom the network has not seen."""

    name = "gaze"
    metric = "angular_error"
    unit = "degrees"
    has_feature_maps = True
    recipe: type[Recipe] = GazeRecipe
    read_settings: type[ReadSettings] = GazeRead
    formats: Sequence[Format] = (
        gazehub.FORMAT,
        mpiifacegaze.FORMAT,
        hdf5_faces.MAT,
        hdf5_faces.PERSON_GROUPS,
        hdf5_faces.XGAZE,
        eyediap.FORMAT,
        table.FORMAT,
        recordings.FORMAT,
    )

    def folds(self, labels: Labels, search: SearchSettings) -> list[Fold]:
        if chosen := chosen_folds(labels, search):
            return chosen
        people = sorted(set(labels.group[labels.rows_in("train")].tolist()), key=natural_order)
        if len(people) < 2:
            found = f"only {people[0]}" if people else "nobody"
            raise UserError(f"Leaving one person out needs at least two people, and there is {found}.")
        return [hold_out(name, labels, labels.group == name) for name in people]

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

    def answers(self, labels: Labels) -> Floats:
        return np.degrees(labels.label)

    def answer_names(self, label_shape: list[int]) -> list[str]:
        return ["pitch_deg", "yaw_deg"]

    def marks(self, labels: Labels) -> Floats:
        start = np.full((len(labels), 2), 0.5)
        return np.stack([start, start + ARROW_LENGTH * to_vector(labels.label)[:, :2]], axis=1)[:, None]

    def ranges(self, labels: Labels) -> dict[str, Floats]:
        pitch, yaw = np.degrees(labels.label).T
        return {"pitch in degrees": pitch, "yaw in degrees": yaw}

    def is_normalised(self, data: Manifest) -> bool:
        return data.format in {format.name for format in GazeTask.formats} - {table.FORMAT.name}

    def normaliser(self, data: Manifest, scheme: str, camera: Path | None, assume: bool) -> Normaliser:
        return normaliser_for(data, scheme, camera, assume)

    def analyses(self) -> Mapping[str, "Analysis"]:
        from facetasks.gaze.figures import ANALYSES

        return ANALYSES

    def benchmark(self, data: Dataset | Manifest) -> Benchmark | None:
        return benchmark_of(data.official)

    def default_weights(self, recipe: GazeRecipe) -> str:
        return (
            "swin_tiny_patch4_window7_224.ms_in1k" if recipe.model.name == "swint-ge" else recipe.model.backbone_weights
        )

    def network(self, recipe: GazeRecipe, data: Manifest, weights: Path | None) -> "Network":
        from facetasks.gaze.models import GazeNetwork

        return GazeNetwork(recipe.model, weights)
