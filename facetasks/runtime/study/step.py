"""A step of a study as its script declares it, and settings that wait for another step's result."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from facetasks.errors import UserError

if TYPE_CHECKING:
    from facetasks.results.study import StepState


@dataclass(eq=False)
class Step:
    """A sweep, a training or an evaluation that a `Study` will run. A training stands for its MODEL in any setting."""

    name: str
    kind: Literal["sweep", "train", "evaluate"]
    source: "str | Step"  # its space, sweep or model
    settings: dict[str, Any] = field(repr=False)
    config: str | None = None
    state: "StepState | None" = None  # once the study has run

    @property
    def path(self) -> str:
        """Of its SWEEP or MODEL."""
        if not (self.state and self.state.path):
            raise UserError(f"The step {self.name} has no result. Give the step itself to the steps that need it.")
        return self.state.path

    def winner(self, key: str) -> "WinningValue":
        """Stands, in another step's settings, for the value that this sweep's winner will have."""
        if self.kind != "sweep":
            raise UserError(f"The step {self.name} is no sweep, and has no winner.")
        return WinningValue(self, key)

    @property
    def needs(self) -> list["Step"]:
        steps = [value.step if isinstance(value, WinningValue) else value for value in awaited_in(self.settings)]
        return [self.source, *steps] if isinstance(self.source, Step) else steps


@dataclass(frozen=True)
class WinningValue:
    """A setting of a sweep's winner, before that is known."""

    step: Step
    key: str


Awaited = Step | WinningValue


def awaited_in(settings: Any) -> list[Awaited]:
    found: list[Awaited] = []
    as_json(settings, found.append)
    return found


def without_awaited(value: Any) -> Any:
    """Settings as far as they are known now. One whose list or range holds an awaited value is left out whole."""
    if isinstance(value, Mapping):
        return {
            key: [without_awaited(row) for row in own] if key in ("rows", "controls") and isinstance(own, list) else own
            for key, own in value.items()
            if key in ("rows", "controls") or not awaited_in(own)
        }
    return value


def as_json(settings: Mapping[str, Any], resolve: Callable[[Awaited], Any] | None = None) -> dict[str, Any]:
    """A path becomes text, a tuple or a NumPy value a plain one, and a step's result what `resolve` makes of it."""

    def plain(value: Any) -> Any:
        if isinstance(value, Awaited):
            if resolve is None:
                raise UserError("Only a study's steps can wait for another step. Once it has run, use its `path`.")
            return resolve(value)
        return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, range) else str(value)

    return json.loads(json.dumps(settings, default=plain))
