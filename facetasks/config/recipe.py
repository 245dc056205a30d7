"""A recipe: the settings that decide a fit, and what its id is hashed from. Each task narrows `Recipe`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from facetasks.config.section import Proportion, Rate, Section, as_list, flatten, leaf_fields
from facetasks.input_scale import IMAGENET, InputScale, input_scale_of
from facetasks.versioning import digest

DEFAULT_BACKBONE = "resnet18"
FULL_STRIDE = 32  # of a trunk with all four stages
PIPNET_STEPS = [1 / 2, 5 / 6]  # epochs 30 and 50 of 60
# Marks a setting that the first release lacked. At its `Recipe.earlier_values` it is no part of an id.
ADDED = "added"
OUTSIDE_THE_GRAPH = (
    *(f"train.{name}" for name in ("epochs", "lr", "backbone_lr", "weight_decay", "optimiser")),
    *(f"train.{name}" for name in ("schedule", "step_down_at", "warmup")),
    *("model.pretrained", "model.start_from", "model.tcam.identity_start", "augment."),
)
OUTSIDE_THE_NETWORK = (*OUTSIDE_THE_GRAPH, "train.batch_size", "train.precision", "model.drop_path")
# Fits that differ only in these have training losses that can be compared.
OUTSIDE_THE_LOSS = (
    *OUTSIDE_THE_GRAPH,
    *("train.batch_size", "train.precision", "model.backbone", "model.tcam."),
    *("model.frozen_stages", "model.standardise", "model.flip_test"),
)


def is_weights_file(source: str) -> bool:
    return source.lower().endswith(".safetensors")


class ModelSettings(Section):
    """`model.*`: which network to build, and the weights that it starts from."""

    name: str
    image_size: int = Field(ge=16, le=1024)
    size: Literal["full", "debug"] = "full"
    pretrained: bool | str = Field(True, union_mode="left_to_right")  # or a timm name, or a file
    network: str | None = None  # module:Class, in place of the one that `name` gives
    start_from: str | None = None  # a MODEL whose weights the whole network starts from
    backbone: str = DEFAULT_BACKBONE  # a timm architecture, with or without the tag of its weights
    stride: Annotated[int, Field(ge=16, le=FULL_STRIDE, multiple_of=16), ADDED] = FULL_STRIDE  # 16: no last stage
    frozen_stages: Annotated[int, Field(ge=0, le=3), ADDED] = 0  # these, and the stem, keep their weights
    standardise: Annotated[bool, ADDED] = False  # each image, by its own mean and deviation
    flip_test: Annotated[bool, ADDED] = False  # average each answer with that for the mirrored image

    @property
    def architecture(self) -> str:
        return self.backbone.partition(".")[0]

    @property
    def backbone_weights(self) -> str:
        # timm's own default for these, a1_in1k, fine-tunes far worse here.
        return f"{self.backbone}.tv_in1k" if re.fullmatch(r"resnet(18|34|50|101|152)", self.backbone) else self.backbone

    @property
    def input_scale(self) -> InputScale:
        """As the starting weights expect. A file's, and random ones, are taken to be `backbone`'s."""
        if self.size == "debug":
            return IMAGENET
        is_timm_name = isinstance(self.pretrained, str) and not is_weights_file(self.pretrained)
        return input_scale_of(str(self.pretrained) if is_timm_name else self.backbone_weights)

    @property
    def has_own_input_scale(self) -> bool:
        """Whether the backbone sets one other than ImageNet's. A starting MODEL and a user's network bring theirs."""
        return not (self.start_from or self.network) and self.input_scale != IMAGENET

    @field_validator("backbone")
    @classmethod
    def _timm_name(cls, name: str) -> str:
        if not re.fullmatch(r"[a-z0-9_]+(\.[a-z0-9_-]+)?", name.lower()):
            raise ValueError("give a timm name, such as resnet34 or convnext_atto.d2_in1k")
        return name.lower()

    @model_validator(mode="after")
    def _no_weights_at_debug_size(self) -> Self:
        if self.size == "debug" and isinstance(self.pretrained, str):
            raise ValueError(f"model.pretrained={self.pretrained} cannot fit a network of model.size=debug")
        return self


class TrainSettings(Section):
    """`train.*`: the optimiser, its schedule, and how long to train."""

    epochs: int = Field(30, ge=1)
    batch_size: int = Field(128, ge=2)  # batch norm needs two
    lr: Rate = 5e-4
    backbone_lr: Annotated[float, Field(ge=0)] | None = None  # None: the same as lr
    weight_decay: float = Field(0.01, ge=0)
    schedule: Literal["cosine", "constant", "step"] = "cosine"
    step_down_at: list[Proportion] = PIPNET_STEPS  # shares of the training at which `step` divides the rate by 10
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    optimiser: Annotated[Literal["adamw", "muon"], ADDED] = "adamw"

    _list = field_validator("step_down_at", mode="before")(as_list)


class AugmentSettings(Section):
    """`augment.*`: the random changes made to each training image."""

    mirror: Proportion = 0.5  # a chance
    shift: Proportion = 0  # at most this share of the side
    turn: Annotated[float, Field(ge=0, le=180)] = 0  # at most this many degrees
    zoom: Annotated[float, Field(ge=0, le=0.5)] = 0  # at most this share, in or out
    colour: Proportion = 0  # at most this change of brightness, contrast and tint
    occlude: Proportion = 0  # a chance
    blur: Proportion = 0  # a chance
    grey: Proportion = 0  # a chance


class Recipe(Section):
    """One configuration: with the data, a fold and a seed, it decides a fit."""

    task: str
    model: ModelSettings
    train: TrainSettings = TrainSettings()
    augment: AugmentSettings = AugmentSettings()

    def canonical(self) -> Self:
        """The one spelling of all the recipes that train the same thing."""
        model, train = self.model, self.train
        if model.start_from or model.network or (model.size == "debug" and model.pretrained is True):
            model = model.model_copy(update={"pretrained": False})
        untagged = model.model_copy(
            update={"backbone": DEFAULT_BACKBONE if model.size == "debug" else model.architecture}
        )
        if model.pretrained is True:
            tag_matters = untagged.backbone_weights != model.backbone_weights
        else:  # it chooses no weights, but it may still say how a file of them was trained
            tag_matters = bool(model.pretrained) and model != untagged and model.input_scale != untagged.input_scale
        model = model if tag_matters else untagged
        if not (model.pretrained or model.start_from):  # random weights are not worth keeping
            model = model.model_copy(update={"frozen_stages": 0})
        if not self.augment.mirror:  # then a mirrored image may be like none that the network has seen
            model = model.model_copy(update={"flip_test": False})
        steps = sorted(train.step_down_at) if train.schedule == "step" else PIPNET_STEPS
        train = train.model_copy(update={"step_down_at": steps})
        if train.backbone_lr is None:
            train = train.model_copy(update={"backbone_lr": train.lr})
        return self.model_copy(update={"model": model, "train": train})

    @classmethod
    def earlier_values(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """For each `ADDED` setting, the value at which these settings train as they did before it existed."""
        return _added_defaults(cls)

    def corrections(self) -> list[str]:
        """The faults of earlier releases whose mending changed this network. They are part of its id."""
        return []

    def aliases(self) -> dict[str, Any]:
        """Settings that have two spellings, in the one that ids use."""
        return {}


def identity(recipe: Recipe) -> dict[str, Any]:
    """What a configuration's id and its records' keys are hashed from."""
    settings = flatten(recipe) | recipe.aliases()
    earlier = recipe.earlier_values(settings)
    decisive = {key: value for key, value in settings.items() if key not in earlier or value != earlier[key]}
    return decisive | dict.fromkeys(recipe.corrections(), True)


def architecture_of(settings: Mapping[str, Any]) -> str:
    """The same for all the flattened recipes that one piece of compiled code serves."""
    return _digest_without(settings, OUTSIDE_THE_GRAPH)


def loss_of(settings: Mapping[str, Any]) -> str:
    """The same for all the flattened recipes that are known to have the same loss function."""
    return _digest_without(settings, OUTSIDE_THE_LOSS)


def network_of(settings: Mapping[str, Any]) -> str:
    """The same for all the flattened recipes whose networks have one size and speed."""
    return _digest_without(settings, OUTSIDE_THE_NETWORK)


def _digest_without(settings: Mapping[str, Any], prefixes: tuple[str, ...]) -> str:
    return digest({key: value for key, value in settings.items() if not key.startswith(prefixes)})


def as_stored(kind: type[Recipe], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A record's, a sweep's or a model's settings, with those that its release did not have."""
    return kind.earlier_values(settings) | dict(settings)


@cache
def _added_defaults(kind: type[Recipe]) -> dict[str, Any]:
    return {key: field.default for key, field in leaf_fields(kind) if ADDED in field.metadata}
