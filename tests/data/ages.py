"""A whole task that shares nothing with the bundled ones: age in years, from `ages.txt` beside the images."""

from typing import Literal

import numpy as np
import torch
from torch import nn

from facetasks.config import ModelSettings, ReadSettings, Recipe
from facetasks.data.dataset import Findings, Format, Sample
from facetasks.data.folds import chosen_folds, hold_out
from facetasks.network import Network

CENTURY = 100  # the network is taught ages in 0-1


class AgeRead(ReadSettings):
    written_in: Literal["years", "months"] = "years"


class AgeModel(ModelSettings):
    name: str = "age-net"
    image_size: int = 16
    pretrained: bool = False
    width: int = 8


class AgeRecipe(Recipe):
    model: AgeModel = AgeModel()


def read_ages(root, settings):
    found, file = Findings(), root / "ages.txt"
    for number, line in enumerate(file.read_text().splitlines(), 1):
        with found.at(origin := f"{file}:{number}"):
            image, person, age = line.split("|")
            years = float(age) / (12 if settings.written_in == "months" else 1)
            found.add(Sample(image=root / image, name=image, origin=origin, group=person, label=np.array([years])))
    return found.dataset(task="age", format="age-list", convention="years", crop_rule="the whole image", size=16)


AGE_LIST = Format(
    name="age-list",
    layout="ages.txt, with image|person|age on each line",
    detect=lambda root: (root / "ages.txt").is_file(),
    read=read_ages,
    options=("written_in",),
)


class AgeNetwork(Network):
    def __init__(self, width):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, width, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Linear(width, 1)

    def features(self, images):
        return self.backbone(images)

    def read_out(self, features):
        return self.head(features)

    @torch.no_grad()
    def adapt(self, constant):
        self.head.bias.copy_(constant)

    def move_targets(self, targets, warp):
        return targets

    def loss(self, output, targets):
        return (output - targets).abs().mean()

    def decode(self, output):
        return output


class AgeTask:
    name, metric, unit = "age", "age_error", "years"
    recipe, read_settings, formats = AgeRecipe, AgeRead, (AGE_LIST,)
    has_feature_maps = False

    def folds(self, labels, search):
        people = np.unique(labels.group).tolist()
        return chosen_folds(labels, search) or [hold_out(name, labels, labels.group == name) for name in people]

    def targets(self, labels):
        return labels.label / CENTURY

    def to_labels(self, predictions, labels):
        return predictions * CENTURY

    def constant(self, targets):
        return np.median(targets, axis=0)

    def errors(self, predictions, labels, convention):
        return np.abs(predictions * CENTURY - labels.label)[:, 0]

    def other_metrics(self, predictions, labels, convention):
        return {}

    def answers(self, labels):
        return labels.label

    def answer_names(self, label_shape):
        return ["age"]

    def marks(self, labels):
        return np.empty((len(labels), 0, 2, 2))

    def ranges(self, labels):
        return {"age in years": labels.label[:, 0]}

    def analyses(self):
        return {}

    def default_weights(self, recipe):
        return recipe.model.backbone_weights

    def network(self, recipe, data, weights):
        return AgeNetwork(recipe.model.width)
