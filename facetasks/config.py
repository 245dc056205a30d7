"""Typed settings. Each task narrows `Recipe` with its own models and defaults.

Settings arrive as text under dotted keys, so the field's type decides what `5e-4`, `no` or `007` means.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from facetasks.errors import UserError, suggest
from facetasks.input_scale import IMAGENET, InputScale, input_scale_of
from facetasks.versioning import digest

Proportion = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0)]
DEFAULT_BACKBONE = "resnet18"
MOST_CONFIGS = 10_000
PIPNET_STEPS = [1 / 2, 5 / 6]  # epochs 30 and 50 of 60
NOTHING = {"", "~", "null", "none"}
# Marks a setting that the first release lacked. At its `Recipe.earlier_values` it is no part of an id.
ADDED = "added"
ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
OUTSIDE_THE_GRAPH = (
    *(f"train.{name}" for name in ("epochs", "lr", "backbone_lr", "weight_decay", "optimiser")),
    *(f"train.{name}" for name in ("schedule", "step_down_at", "warmup")),
    *("model.pretrained", "model.start_from", "model.tcam.identity_start", "augment."),
)
# Fits that differ only in these have training losses that can be compared.
OUTSIDE_THE_LOSS = (*OUTSIDE_THE_GRAPH, "train.batch_size", "train.precision", "model.backbone", "model.tcam.")


class Section(BaseModel):
    """A group of settings. It cannot be changed, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)


def as_list(value: Any) -> Any:
    """Let `a,b` stand for `[a, b]`, `a` for `[a]`, and `none` for `[]`."""
    if not isinstance(value, str):
        return value
    return [] if value.lower() in NOTHING else [part.strip() for part in value.split(",")]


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


class SearchSettings(Section):
    """`search.*`: a sweep's folds, seeds and budget."""

    max_configs: Annotated[int, Field(ge=1, le=MOST_CONFIGS)] | None = None
    max_hours: Rate | None = None
    max_gpu_hours: Rate | None = None
    race: bool = True
    complete: list[str] = []  # who else gets every fold: a number of the best, `undecided`, or configurations' ids
    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field([0], min_length=1)
    folds: list[str] = []
    sealed: list[str] = []
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    k_folds: Annotated[int, Field(ge=2, le=200)] | None = None  # None: the task's own folds
    fold_lists: str | None = None  # a file of held-out names, or a folder of them
    score_on: Literal["validation", "test"] = "validation"  # test: train on all, as a paper's table does
    train_winner: bool = False
    keep_weights: int = Field(2, ge=0)

    _lists = field_validator("folds", "sealed", mode="before")(as_list)

    @field_validator("complete", mode="before")
    @classmethod
    def _finalists(cls, given: Any) -> Any:
        wishes = [str(wish).lower() for wish in (given if isinstance(given, list) else as_list(str(given)))]
        if not all(re.fullmatch(r"[1-9]\d{0,4}|undecided|c[0-9a-f]{9}", wish, re.ASCII) for wish in wishes):
            raise ValueError("give how many of the best, `undecided`, or ids such as c0123abcde from the report")
        return wishes

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if not str(seeds).isdecimal():
            return as_list(seeds)
        if not 1 <= int(seeds) <= 1000:
            raise ValueError("give a count from 1 to 1000, or a list such as [0, 1]")
        return list(range(int(seeds)))

    @field_validator("seeds", "folds", "sealed")
    @classmethod
    def _each_once(cls, values: list[Any]) -> list[Any]:
        return list(dict.fromkeys(values))

    @model_validator(mode="after")
    def _one_kind_of_fold(self) -> Self:
        if self.k_folds and self.fold_lists:
            raise ValueError("set search.k_folds or search.fold_lists, not both")
        if self.score_on == "test" and (self.race or self.k_folds or self.fold_lists or self.sealed):
            raise ValueError("search.score_on=test needs search.race=false, and takes no other folds or sealed people")
        return self


@dataclass(frozen=True)
class Flag:
    """Marks a bundled read option, which `prepare` and `evaluate` take as `--its-name`."""

    help: str
    metavar: str | None = None  # None: it takes no value


class ReadSettings(Section):
    """`read.*`: how to read a raw dataset. A task adds its own options in a subclass."""

    format: Annotated[str | None, ANY_CASE, Flag("Told from the layout unless given.", "NAME")] = None
    skip_bad: Annotated[bool, Flag("Leave out, and list, rows with a bad label or image.")] = False

    def __hash__(self) -> int:
        return hash(self.model_dump_json())  # an option may be a list

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def files(self) -> dict[str, str]:
        """The options that name a file or folder. They may be relative or in a bucket: a reader gets local paths."""
        return {}

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        fields = cls.model_fields.items()
        return {name: mark for name, field in fields for mark in field.metadata if isinstance(mark, Flag)}

    @classmethod
    def spelling(cls, name: str) -> str:
        """How a message tells the user to give an option."""
        option = f"--{name.replace('_', '-')}" if name in cls.flags() else f"--read {name}=VALUE"
        return f"{option} (in a sweep, read.{name})"


class ResourceSettings(Section):
    """`resources.*`: the hardware that a fit gets."""

    workers: int = Field(1, ge=1)
    cpus: Rate | None = None
    gpus: Annotated[float, Field(ge=0)] | None = None
    ray_train: bool = False
    compile: bool | None = None  # None: on CUDA, where it pays
    # What an autoscaling cluster may grow to.
    max_nodes: Annotated[int, Field(ge=1, le=10_000)] | None = None
    node_cpus: float = Field(1, ge=1)
    node_gpus: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _whole_gpus_where_needed(self) -> Self:
        if self.gpus and self.gpus % 1 and self.workers > 1:
            raise ValueError("the workers of one fit cannot share a GPU: set gpus to 1, or workers to 1")
        if self.gpus and self.gpus > 1:
            raise ValueError(
                f"a worker uses at most one GPU, not {self.gpus:g}: set resources.workers for more GPUs a fit"
            )
        return self


class ReportSettings(Section):
    """`report.*`: what a sweep's report may show."""

    faces: bool = True  # false: no picture of a face in the report, and so none in MLflow


class RunSettings(Section):
    """Where and how widely to run. None of it belongs to a configuration."""

    data: str | None = None
    storage: str = "./runs"
    name: str
    tracking_uri: str | None = None
    read: SerializeAsAny[ReadSettings] = ReadSettings()  # the task's own subclass
    search: SearchSettings = SearchSettings()
    resources: ResourceSettings = ResourceSettings()
    report: ReportSettings = ReportSettings()

    @field_validator("name")
    @classmethod
    def _one_folder(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w .+=@,()-]{0,99}", name):
            raise ValueError("a name is one folder: letters, digits, spaces and ._+=@,()-")
        return name


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def flatten(section: Section) -> dict[str, Any]:
    """Every setting under its dotted key."""
    return dict(leaves(section.model_dump(mode="json")))


def identity(recipe: Recipe) -> dict[str, Any]:
    """What a configuration's id and its records' keys are hashed from."""
    settings = flatten(recipe)
    earlier = recipe.earlier_values(settings)
    decisive = {key: value for key, value in settings.items() if key not in earlier or value != earlier[key]}
    return decisive | dict.fromkeys(recipe.corrections(), True)


def architecture_of(settings: Mapping[str, Any]) -> str:
    """The same for all the flattened recipes that one piece of compiled code serves."""
    return digest({key: value for key, value in settings.items() if not key.startswith(OUTSIDE_THE_GRAPH)})


def loss_of(settings: Mapping[str, Any]) -> str:
    """The same for all the flattened recipes that are known to have the same loss function."""
    return digest({key: value for key, value in settings.items() if not key.startswith(OUTSIDE_THE_LOSS)})


def as_stored(kind: type[Recipe], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A record's, a sweep's or a model's settings, with those that its release did not have."""
    return kind.earlier_values(settings) | dict(settings)


@cache
def _added_defaults(kind: type[Recipe]) -> dict[str, Any]:
    return {key: field.default for key, field in _fields(kind) if ADDED in field.metadata}


def fields_of(kind: type[BaseModel]) -> dict[str, Any]:
    """The type of every setting, under its dotted key."""
    return {key: field.annotation for key, field in _fields(kind)}


def _fields(kind: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from _fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def require_known(key: str, known: Mapping[str, Any], where: str) -> None:
    if key not in known:
        same_ending = [name for name in known if name.endswith(f".{key}") or name.startswith(f"{key}.")]
        raise UserError(f"{where}: there is no setting {key}. {suggest(key, same_ending or known)}")


def build[AnySection: Section](kind: type[AnySection], values: Mapping[str, Any], prefix: str = "") -> AnySection:
    """Make settings from dotted keys, or raise a `UserError` that names each bad one, after `prefix`."""
    types = fields_of(kind)
    tree: dict[str, Any] = {}
    for key, value in values.items():
        require_known(key, types, "The stored settings")  # what a user typed was checked before
        optional = type(None) in getattr(types[key], "__args__", ())
        *parents, leaf = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = None if optional and isinstance(value, str) and value.lower() in NOTHING else value
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        raise UserError("\n".join(prefix + _describe(problem) for problem in error.errors())) from None


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    given = "" if isinstance(problem["input"], Mapping) else f"={problem['input']}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key or 'settings'}{given}: {message[0].lower()}{message[1:]}"
