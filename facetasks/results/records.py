"""A fit is one configuration, one fold and one seed. Its record is the truth about how it went."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from facetasks.errors import Damaged
from facetasks.results.usage import Usage
from facetasks.storage.location import Location
from facetasks.versioning import load_versioned

Status = Literal["finished", "collapsed", "stopped", "diverged", "failed", "running"]
SCORED: tuple[Status, ...] = ("finished", "collapsed")  # the fits that count towards a mean
SEALED, EVERYONE = "(sealed)", "(all)"  # the folds that are no part of the search


class Stored(BaseModel):
    """A value that is kept as JSON, alone in a file or as a part of one."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    FORMAT_VERSION: ClassVar[int] = 1

    @classmethod
    def read(cls, file: Location) -> Self | None:
        """None if there is no such file. One that is not whole raises `Damaged`."""
        if (text := file.read_if_there()) is None:
            return None
        try:
            return cls.model_validate(load_versioned(text, cls.FORMAT_VERSION, file))
        except ValidationError as error:
            raise Damaged(f"{file} is damaged, or was not written by facetasks.") from error

    def write(self, file: Location) -> None:
        fields = self.model_dump_json().removeprefix("{")  # ten times as fast as json, on a large sweep's megabytes
        file.write(f'{{"format_version":{self.FORMAT_VERSION},{fields}\n'.encode())

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Epoch(Stored):
    """A point of a fit's learning curve."""

    loss: float
    score: float | None  # on the held-out samples. Only the last epoch's counts


class NetworkCost(Stored):
    """What a network costs to use. Each figure has a `limit.*` setting of its name."""

    mparams: float  # millions of parameters
    gflops: float  # for one face, with a multiply-add as two
    latency_ms: float  # for one face, on one thread of `cpu`
    cpu: str


class Cell(Stored):
    """What a table shows of a fit."""

    key: str  # a hash of all that decides the result
    config: str
    fold: str
    seed: int
    status: Status = "running"
    score: float | None = None
    baseline: float | None = None
    seconds: float = 0
    epochs_done: int = 0
    epochs: int
    loss: float | None = None  # of the latest epoch's training. Releases before 0.9.0 kept it only in the curve
    error: str | None = None
    by_fold: dict[str, float] = {}  # of a screening fit, whose score is their mean


class Record(Cell):
    """With the status `running`, it is the order for a fit, or a report on one under way."""

    params: dict[str, Any]
    settings: dict[str, Any]
    data_fingerprint: str
    convention: str
    starting_weights: str | None
    workers: int
    code_version: str
    started: float = 0  # seconds since 1970
    device: str = ""
    threads: int = 0
    precision: str = ""  # what `auto` stood for
    fast_path: list[str] = []  # what the step used: compiled code, a CUDA graph
    warnings: list[str] = []  # the worker's, for the driver to show
    curve: list[Epoch] = []
    metrics: dict[str, float] = {}
    usage: Usage = Usage()  # since it last went on from a checkpoint. Empty before 0.9.0
    host: str = ""  # where it ended

    def abridged(self, params: dict[str, Any], settings: dict[str, Any]) -> "Record":
        """For keeping by the thousand: with no curve, and with the dicts that its configuration already has."""
        fields: dict[str, Any] = {**vars(self), "curve": [], "params": params, "settings": settings}
        return Record.model_construct(set(), **fields)  # a full set of the given fields' names would double its size
