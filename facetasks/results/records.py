"""A fit is one configuration, one fold and one seed. Its record is the truth about how it went."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["finished", "collapsed", "stopped", "diverged", "failed", "running"]
SCORED: tuple[Status, ...] = ("finished", "collapsed")  # the fits that count towards a mean


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Epoch(Stored):
    loss: float
    score: float | None  # on the held-out samples. Only the last epoch's counts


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
    error: str | None = None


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
    precision: str = ""
    fast_path: list[str] = []  # what the step used: compiled code, a CUDA graph
    warnings: list[str] = []  # the worker's, for the driver to show
    curve: list[Epoch] = []
    metrics: dict[str, float] = {}

    def replace(self, **changes: Any) -> "Record":
        return self.model_copy(update=changes)

    def abridged(self, params: dict[str, Any], settings: dict[str, Any]) -> "Record":
        """For keeping by the thousand: with no curve, and with the dicts that its configuration already has."""
        fields: dict[str, Any] = {**vars(self), "curve": [], "params": params, "settings": settings}
        return Record.model_construct(set(), **fields)  # a full set of the given fields' names would double its size
