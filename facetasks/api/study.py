"""`Study`: several sweeps, trainings and evaluations as one job, with one report."""

import os
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

from facetasks.api.functions import Place, Settings, Sweep, merged
from facetasks.errors import TrainingFailed, UserError
from facetasks.runtime.study.parts import Part
from facetasks.runtime.study.step import Step, as_json

if TYPE_CHECKING:
    from facetasks.runtime.study.datasets import Dataset

MAX_STEPS = 1000
OF_THE_STUDY = ("storage", "tracking_uri", "study")


class Study:
    """Declare its steps and its report, and then `run` it. Nothing trains before that.

    `settings` hold for every step, unless the step sets the same key. A step's folder is `<storage>/<study>-<step>`.
    """

    def __init__(self, name: str, settings: Settings = None, /, **keys: Any) -> None:
        from facetasks.search.space.run_settings import place_of

        self.settings = _dotted(as_json({"name": name} | merged(settings, keys)))
        self._run = place_of({key: self.settings.pop(key) for key in ("name", *OF_THE_STUDY) if key in self.settings})
        self.steps: list[Step] = []
        self._parts: dict[str, Part] = {}
        self._data_names: dict[str, str] = {}

    @property
    def path(self) -> str:
        """Its own folder, which holds the report."""
        return f"{self._run.storage}/{self._run.name}"

    @property
    def seeds(self) -> list[int]:
        """Its `search.seeds`, as a list."""
        from facetasks.config import SearchSettings, build

        return build(SearchSettings, {"seeds": self.settings.get("search.seeds", 1)}, "search.").seeds

    def datasets(self, task: str | None = None, labels: Literal["published", "alike"] | None = None) -> list["Dataset"]:
        """Take `data`, which may list several, and `read.*` out of the settings. They must all be of one task.

        Where the data allows it, `labels` converts each to its published convention, or all to one.
        """
        from facetasks.catalog import task_named
        from facetasks.runtime.study.datasets import find_datasets

        given = self.settings.pop("data", None) or os.environ.get("FACETASKS_DATA")
        read = {
            key.removeprefix("read."): self.settings.pop(key) for key in list(self.settings) if key.startswith("read.")
        }
        found = find_datasets(given, read, task_named(task) if task else None, labels)
        self._data_names |= {dataset.data: dataset.name for dataset in found}
        return found

    def sweep(self, space: Place | Sweep | Step, settings: Settings = None, **keys: Any) -> Step:
        """As `facetasks.sweep`. Given a step, it has that sweep's space, or with `search.best` its best ones."""
        return self._add("sweep", space, merged(settings, keys))

    def train(
        self, space: Place | Sweep | Step, settings: Settings = None, config: str | None = None, **keys: Any
    ) -> Step:
        """As `facetasks.train`. Given a step, it trains that sweep's winner or `config`."""
        return self._add("train", space, merged(settings, keys), config)

    def evaluate(self, model: Place | Step, settings: Settings = None, **keys: Any) -> Step:
        """Score a MODEL, or that of a training step, on the `data` that the settings give."""
        settings = merged(settings, keys)
        if "data" not in settings:
            raise UserError("An evaluation needs data=PATH.")
        if other := [
            key for key in settings if key not in ("data", "name") and not key.startswith(("read", "resources"))
        ]:
            raise UserError(f"An evaluation takes data, name, read.* and resources.*, and no {other[0]}.")
        return self._add("evaluate", model, settings)

    def table(
        self,
        title: str,
        steps: Step | Iterable[Step],
        published: Mapping[str, Mapping[str, float]] | None = None,
        plot: bool = False,
    ) -> None:
        """Add a table of these sweeps or evaluations: a column for each dataset, and mean ± SD over seeds.

        `published` adds other methods' figures, by method and then by dataset.
        """
        self._add_part(title, Part(self._own(steps, ("sweep", "evaluate")), published=published, plot=plot))

    def figures(self, title: str, steps: Step | Iterable[Step], *words: str) -> None:
        """Add the figures of each sweep's own report whose names have one of these words, or all of them."""
        self._add_part(title, Part(self._own(steps, ("sweep",)), figures=words))

    def run(self) -> str:
        """Run what is not yet done, and return the report's path.

        If a step fails, those that do not need it go on, and at the end it raises `TrainingFailed`.
        """
        from facetasks.results.folder import PAGE
        from facetasks.runtime.study.running import StudyRun

        if not self.steps:
            raise UserError(f"The study {self._run.name} has no step.")
        every = tuple(step for step in self.steps if step.kind != "train")
        parts = self._parts or ({"Results": Part(every)} if every else {})
        state = StudyRun(self._run, self.settings, self.steps, parts, self._data_names).run()
        if failed := [f"{step.name}: {step.phase}. {step.error}" for step in state.steps if not step.has_succeeded]:
            raise TrainingFailed(
                "\n  ".join([f"{len(failed)} of the study's {len(state.steps)} steps did not succeed:", *failed])
            )
        return f"{self.path}/{PAGE}"

    def _add(
        self, kind: Any, source: Place | Sweep | Step, settings: dict[str, Any], config: str | None = None
    ) -> Step:
        settings = _dotted(settings)
        if fixed := settings.keys() & set(OF_THE_STUDY):
            raise UserError(f"{min(fixed)} is the same for a whole study: give it to Study(...).")
        if isinstance(source, Step):
            self._own(source, ("train",) if kind == "evaluate" else ("sweep",))
        is_plain_winner = kind == "train" and isinstance(source, Step) and not (settings or config)
        name = str(settings.pop("name", None) or _default_name(kind, source, settings))
        if name.casefold() in (step.name.casefold() for step in self.steps):
            raise UserError(f"The study already has a step named {name}. Give this one name=...")
        if len(self.steps) == MAX_STEPS:
            raise UserError(f"A study has at most {MAX_STEPS} steps.")
        if not is_plain_winner:  # whose model lies in its sweep's folder
            settings["name"] = f"{self._run.name}-{name}"
        step = Step(name, kind, source if isinstance(source, Step) else str(source), settings, config)
        self._own(step.needs, ("sweep", "train"))
        self.steps.append(step)
        return step

    def _add_part(self, title: str, part: Part) -> None:
        if self._parts.setdefault(title, part) is not part or title == "Steps":
            raise UserError(f"The report already has a part named {title}.")

    def _own(self, steps: Step | Iterable[Step], kinds: tuple[str, ...]) -> tuple[Step, ...]:
        found = (steps,) if isinstance(steps, Step) else tuple(steps)
        for step in found:
            if step not in self.steps:
                raise UserError(f"{getattr(step, 'name', step)} is no step of the study {self._run.name}.")
            if step.kind not in kinds:
                raise UserError(f"The step {step.name} is a `{step.kind}`, and this takes a `{'` or `'.join(kinds)}`.")
        return found


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """So that a step's `train={"lr": ...}` overrides the study's `train.lr`."""
    from facetasks.config import leaves
    from facetasks.search.space.space import says_what_to_try

    tried = {key: value for key, value in settings.items() if says_what_to_try(key)}
    return dict(leaves({key: value for key, value in settings.items() if key not in tried})) | tried


def _default_name(kind: str, source: Place | Sweep | Step, settings: dict[str, Any]) -> str:
    from facetasks.config import as_name

    name = source.name if isinstance(source, Step) else as_name(PurePosixPath(str(source)).stem)
    if kind == "evaluate":
        from facetasks.report.names import data_name

        return f"{name}-on-" + as_name(data_name(str(settings["data"])))
    return f"{name}-model" if kind == "train" else name
