"""The settings that are the same for a whole sweep: its data, search, hardware and report."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from facetasks.config.section import ANY_CASE, Rate, Section, as_list

MOST_CONFIGS = 10_000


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
    ray_train: bool | None = None  # for a fit of one worker. None: only for the `train` command's
    compile: bool | None = None  # None: on CUDA, where it pays
    stall_seconds: Annotated[float, Field(ge=3)] = 60  # the least that the watchdog waits for a fit's next step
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


class LimitSettings(Section):
    """`limit.*`: the most that a network may cost. A configuration over a limit is never trained."""

    mparams: Rate | None = None  # millions of parameters
    gflops: Rate | None = None  # for one face, with a multiply-add as two
    latency_ms: Rate | None = None  # for one face, on one CPU thread

    def given(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class ReportSettings(Section):
    """`report.*`: what a sweep's report may show."""

    faces: bool = True  # false: no picture of a face in the report, and so none in MLflow


def as_name(text: str) -> str:
    """With `_` for each character that may not suit a sweep's `name`."""
    return re.sub(r"[^\w.-]", "_", text)


class RunSettings(Section):
    """Where and how widely to run. None of it belongs to a configuration."""

    data: str | None = None
    storage: str = "./runs"
    name: str
    study: str | None = None  # that this is a step of: its runs go to that experiment in MLflow
    tracking_uri: str | None = None
    read: SerializeAsAny[ReadSettings] = ReadSettings()  # the task's own subclass
    search: SearchSettings = SearchSettings()
    limit: LimitSettings = LimitSettings()
    resources: ResourceSettings = ResourceSettings()
    report: ReportSettings = ReportSettings()

    @property
    def experiment(self) -> str:
        return self.study or self.name

    @field_validator("name", "study")
    @classmethod
    def _one_folder(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w .+=@,()-]{0,99}", name):
            raise ValueError("a name is one folder: letters, digits, spaces and ._+=@,()-")
        return name
