"""The Task protocol: all that the loop and the search know of a kind of label. Read this first.

A task supplies its folds, its network and one error per sample. Only `network` loads torch, so that
settings and data are checked at once, and a sweep's driver stays light.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from facetasks.config import ReadSettings, Recipe, SearchSettings
from facetasks.data.benchmark import Benchmark
from facetasks.data.dataset import Dataset, Format, View
from facetasks.data.folds import Fold
from facetasks.data.store import Labels, Manifest

if TYPE_CHECKING:
    from facetasks.exhibits import Analysis
    from facetasks.network import Network

Floats = NDArray[np.floating[Any]]
UNKNOWN_CONVENTION = "unknown"


class Task(Protocol):
    """What a kind of label needs: its settings, dataset formats, folds, network and error."""

    name: str
    metric: str  # the mean of `errors`; lower is better
    unit: str
    recipe: type[Recipe]
    read_settings: type[ReadSettings]  # what its formats are given. A task that lacks it gets the bundled options
    formats: Sequence[Format]
    has_feature_maps: bool  # whether its networks have `shown_layers`

    def folds(self, labels: Labels, search: SearchSettings) -> list[Fold]:
        """The folds to tune on. No test sample is in any, and no group is on both sides of one."""

    def targets(self, labels: Labels) -> Floats:
        """The labels as a network is taught them. Predictions have the same form."""

    def to_labels(self, predictions: Floats, labels: Labels) -> Floats:
        """The inverse of `targets`."""

    def constant(self, targets: Floats) -> Floats:
        """The best answer that ignores the image: its error is a fold's baseline."""

    def errors(self, predictions: Floats, labels: Labels, convention: str) -> Floats:
        """One error per sample, in `unit`."""

    def other_metrics(self, predictions: Floats, labels: Labels, convention: str) -> dict[str, float]:
        """What is reported beside `metric`."""

    def answers(self, labels: Labels) -> Floats:
        """The labels in the units that `predict` gives."""

    def answer_names(self, label_shape: list[int]) -> list[str]:
        """A column name for each value of a sample's answers."""

    def marks(self, labels: Labels) -> Floats:
        """What to draw on each face: (samples, marks, start and end, x and y), in 0-1 across its box."""

    def ranges(self, labels: Labels) -> dict[str, Floats]:
        """The values, one per sample, whose ranges show whether a dataset was read rightly."""

    def analyses(self) -> Mapping[str, "Analysis"]:
        """Its own tables and figures for a report, by what to call one that cannot be drawn."""

    def benchmark(self, data: Dataset | Manifest) -> Benchmark | None:
        """The published protocol of this dataset, if it is a known one. A task may leave this out."""

    def default_weights(self, recipe: Any) -> str:
        """The timm name that `model.pretrained=true` stands for."""

    def network(self, recipe: Any, data: Manifest, weights: Path | None) -> "Network":
        """A new network, its backbone started from the `weights` file."""


class BoxRule(Protocol):
    """How a landmark model's training boxes lay round their points."""

    spans_face: bool  # else a detector's box says little of where this one lies

    def boxes(self, points: Floats) -> Floats:
        """From (faces, points, 2) to each face's left, top, right and bottom."""


class NormalisedFace(Protocol):
    """A face in a photo, as the virtual camera that a gaze model was trained with sees it."""

    @property
    def view(self) -> View: ...

    @property
    def head(self) -> Floats:
        """The values of `Normaliser.head_columns`."""

    def in_camera_frame(self, label: Floats) -> Floats: ...


class Normaliser(Protocol):
    """From a face's landmarks in a photo to the crop that a gaze model was trained on."""

    @property
    def head_columns(self) -> Sequence[str]: ...

    def face(self, points: Floats, size: tuple[int, int]) -> NormalisedFace:
        """`size` is the photo's width and height. Raises a ValueError if no head fits the points."""


@runtime_checkable
class GivesBoxes(Protocol):
    """A task whose answers say where the face's box should have been, so that `predict` can find faces for it."""

    def box_rule(self, data: Manifest, constant: Floats) -> BoxRule: ...


@runtime_checkable
class TakesNormalisedFaces(Protocol):
    """A task that `predict` can give whole photos, with the help of a landmark model."""

    def is_normalised(self, data: Manifest) -> bool:
        """Whether its training faces are known to have been."""

    def normaliser(self, data: Manifest, scheme: str, camera: Path | None, assume: bool) -> Normaliser:
        """For landmarks of `scheme`. Unless it may `assume` the usual crop, it refuses data whose crop is unknown."""


def baseline(task: Task, constant: Floats, labels: Labels, convention: str) -> float:
    """The score of giving the same answer for every sample."""
    return float(task.errors(np.broadcast_to(constant, (len(labels), *constant.shape)), labels, convention).mean())
