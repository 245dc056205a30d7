"""What a study keeps in its folder: how each step stands, and its evaluations. Its sweeps have folders of their own."""

from typing import Any, Literal

from facetasks.results.records import Stored

StepPhase = Literal["waiting", "running", "finished", "out of budget", "incomplete", "failed", "skipped", "interrupted"]
StudyPhase = Literal["running", "finished", "failed", "interrupted"]


class Evaluation(Stored):
    """A model's scores on a dataset. With the status `running`, it is the order for them."""

    key: str  # a hash of the weights and the data
    model: str
    status: Literal["running", "finished", "failed"] = "running"
    error: str | None = None
    result: dict[str, Any] = {}  # as `facetasks evaluate --json` prints it


class StepState(Stored):
    """How a step stands: `incomplete` if it has a winner but some fit failed, and `skipped` if it lacks an input."""

    name: str
    kind: Literal["sweep", "train", "evaluate"]
    phase: StepPhase = "waiting"
    path: str | None = None  # of its SWEEP or MODEL
    error: str | None = None
    evaluation: dict[str, Any] | None = None

    @property
    def has_result(self) -> bool:
        return self.phase in ("finished", "out of budget", "incomplete")

    @property
    def has_succeeded(self) -> bool:
        return self.has_result and self.phase != "incomplete"


class StudyState(Stored):
    """study.json. It is a view: running the script again gives it anew."""

    name: str
    phase: StudyPhase
    steps: list[StepState]
    tracking_uri: str | None = None  # with no credential
    updated: float = 0
