"""The landmark task: tune on a part of the training faces, and score the inter-ocular NME in percent."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from facetasks.config import ReadSettings, Recipe, SearchSettings
from facetasks.data.benchmark import Benchmark
from facetasks.data.dataset import Dataset, Format
from facetasks.data.folds import chosen_folds, hold_out
from facetasks.data.store import Labels, Manifest
from facetasks.errors import UserError
from facetasks.landmarks import metrics
from facetasks.landmarks.formats import coco, cofw, dlib, ibug300w, wflw
from facetasks.landmarks.formats import landmark_table as table
from facetasks.landmarks.formats.box_rule import box_rule
from facetasks.landmarks.published import benchmark_of
from facetasks.landmarks.schemes import scheme_of
from facetasks.landmarks.settings import LandmarkRead, LandmarkRecipe
from facetasks.task import BoxRule, Floats, Fold
from facetasks.versioning import digest

if TYPE_CHECKING:
    from facetasks.exhibits import Analysis
    from facetasks.network import Network


class LandmarkTask:
    """A face's points from its box, scored by their distance from the true ones over that between the eyes."""

    name = "landmarks"
    metric = "nme_inter_ocular"
    unit = "percent"
    has_feature_maps = False
    recipe: type[Recipe] = LandmarkRecipe
    read_settings: type[ReadSettings] = LandmarkRead
    formats: Sequence[Format] = (ibug300w.FORMAT, wflw.FORMAT, cofw.FORMAT, coco.FORMAT, dlib.FORMAT, table.FORMAT)

    def folds(self, labels: Labels, search: SearchSettings) -> list[Fold]:
        if chosen := chosen_folds(labels, search):
            return chosen
        photos = sorted(set(labels.group[labels.rows_in("train")].tolist()), key=digest)
        if len(photos) < 2:
            raise UserError(f"Tuning needs training faces from at least two photos, and there are {len(photos)}.")
        held = np.isin(labels.group, photos[: max(1, round(len(photos) * search.validation_share))])
        return [hold_out("validation", labels, held)]

    def targets(self, labels: Labels) -> Floats:
        corner, extent = _frame(labels)
        return (labels.label - corner) / extent

    def to_labels(self, predictions: Floats, labels: Labels) -> Floats:
        corner, extent = _frame(labels)
        return corner + predictions * extent

    def constant(self, targets: Floats) -> Floats:
        return np.ma.masked_invalid(targets).mean(axis=0).filled(0.5)

    def errors(self, predictions: Floats, labels: Labels, convention: str) -> Floats:
        ends = scheme_of(convention, labels.scheme).outer_eye_corners
        return metrics.normalised_errors(self.to_labels(predictions, labels), labels.label, ends)

    def other_metrics(self, predictions: Floats, labels: Labels, convention: str) -> dict[str, float]:
        return metrics.other_metrics(
            self.to_labels(predictions, labels), labels.label, scheme_of(convention, labels.scheme)
        )

    def answers(self, labels: Labels) -> Floats:
        return labels.label

    def answer_names(self, label_shape: list[int]) -> list[str]:
        return [f"{axis}{point}" for point in range(label_shape[0]) for axis in "xy"]

    def marks(self, labels: Labels) -> Floats:
        return np.stack([self.targets(labels)] * 2, axis=2)

    def ranges(self, labels: Labels) -> dict[str, Floats]:
        return {"box width in pixels": labels.box[:, 2] - labels.box[:, 0]}

    def box_rule(self, data: Manifest, constant: Floats) -> BoxRule:
        return box_rule(data.crop_rule, constant)

    def analyses(self) -> Mapping[str, "Analysis"]:
        from facetasks.landmarks.figures import ANALYSES

        return ANALYSES

    def benchmark(self, data: Dataset | Manifest) -> Benchmark | None:
        return benchmark_of(data)

    def default_weights(self, recipe: LandmarkRecipe) -> str:
        return recipe.model.backbone_weights

    def network(self, recipe: LandmarkRecipe, data: Manifest, weights: Path | None) -> "Network":
        from facetasks.landmarks.integral import Integral
        from facetasks.landmarks.pipnet import PipNet

        kind = {"pipnet": PipNet, "integral": Integral}[recipe.model.name]
        return kind(recipe, scheme_of(data.convention, data.scheme), weights)


def _frame(labels: Labels) -> tuple[Floats, Floats]:
    corner = labels.box[:, None, :2]
    return corner, labels.box[:, None, 2:] - corner
