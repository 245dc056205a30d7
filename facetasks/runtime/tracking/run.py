"""One of MLflow's runs: what it should hold, and what it is known to hold."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from facetasks.report.names import data_name
from facetasks.results.records import Epoch
from facetasks.storage.location import Location
from facetasks.versioning import digest

SWEEP_TAG, KEY_TAG, SYNCED_TAG = "facetasks.sweep", "facetasks.key", "facetasks.synced"
SNAPSHOT_TAG = "facetasks.snapshot"  # on the run of a sweep that has ended: when it did
NOTE_TAG, PARENT_TAG, USER_TAG, WEIGHTS_TAG = "mlflow.note.content", "mlflow.parentRunId", "mlflow.user", "weights"
STUDY_KEY, SWEEP_KEY = "study", "sweep"
UNWRITTEN, RETIRED = ":0", "retired:0"
LONGEST_PART = 100  # of a metric's name


@dataclass(frozen=True)
class Dataset:
    """A run's data, as MLflow lists it."""

    place: str
    manifest: Mapping[str, Any]

    def as_input(self) -> Any:
        from mlflow import entities

        about = {key: self.manifest.get(key) for key in ("task", "format", "convention", "crop_rule", "size")}
        dataset = entities.Dataset(
            name=data_name(self.place) or self.place,
            digest=self.manifest["fingerprint"],
            source_type="s3" if self.place.startswith("s3://") else "local",
            source=json.dumps({"uri": self.place}),
            profile=json.dumps(about | {"synthetic": self.manifest["synthetic"]}),
        )
        return entities.DatasetInput(dataset)


@dataclass(frozen=True, kw_only=True)
class View:
    """A saved view of an experiment's runs."""

    key: str
    name: str
    state: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Run:
    """What one of MLflow's runs should hold."""

    key: str  # finds the run again
    parent: str | None = None
    name: str
    status: str
    note: str = ""  # its description, in Markdown
    dataset: Dataset | None = None
    params: dict[str, Any] = field(default_factory=dict)  # these can never change under one key
    tags: dict[str, Any]
    metrics: dict[str, float | None]
    epochs: int = 0
    curve: Callable[[], list[Epoch]] = list  # it may have to be read from storage
    # Whole curves, by metric. MLflow cannot take a point back, so under one name each must never change.
    curves: dict[str, Callable[[], list[float | None]]] = field(default_factory=dict)
    artifacts: dict[str, Location] = field(default_factory=dict)  # by their paths in the run
    documents: dict[str, Any] = field(default_factory=dict)  # name, and JSON content
    started: float = 0
    seconds: float | None = None
    revision: float = 0  # changes when the artifacts do
    view: View | None = None
    describes_experiment: bool = False

    @cached_property
    def stamp(self) -> str:
        """A hash of all that can change, then the number of epochs."""
        files, view = list(self.artifacts), self.view and self.view.state
        shown = digest(
            self.name, self.status, self.note, self.tags, self.metrics, list(self.curves), files, self.revision, view
        )
        return f"{shown}:{self.epochs}"


@dataclass(slots=True, kw_only=True)
class KnownRun:
    """What MLflow has of a run. A sweep keeps thousands, so it has only what decides the next write."""

    id: str
    start: int
    artifacts: str
    status: str
    synced: str  # the stamp of what was last written whole
    metrics: dict[str, float]
    curves: frozenset[str]  # the metrics whose points are all there
    removable_tags: frozenset[str]  # those that go when the run no longer has them
    has_user: bool
    has_note: bool
    has_dataset: bool

    @classmethod
    def of(cls, run: Any) -> "KnownRun":
        info, tags, is_open = run.info, run.data.tags, run.info.status == "RUNNING"
        return cls(
            id=info.run_id,
            start=info.start_time,
            artifacts=info.artifact_uri,
            status=info.status,
            synced=UNWRITTEN if is_open else tags.get(SYNCED_TAG, UNWRITTEN),
            metrics=run.data.metrics,
            curves=frozenset(() if is_open else (name for name in run.data.metrics if "/" in name)),
            removable_tags=_removable(tags),
            has_user=USER_TAG in tags,
            has_note=bool(tags.get(NOTE_TAG)),
            has_dataset=bool(run.inputs and run.inputs.dataset_inputs),
        )

    @property
    def epochs(self) -> int:
        return int(self.synced.rpartition(":")[2])

    def new_points(self, run: Run, values: Mapping[str, float], now: int) -> list[Any]:
        """The metrics that MLflow lacks. Fixed times make an epoch that is sent twice the same row."""
        from mlflow.entities import Metric

        epochs = run.curve() if run.epochs > self.epochs else []
        points = [
            (name, value, number)
            for number, epoch in enumerate(epochs[self.epochs :], self.epochs + 1)
            for name, value in (("train_loss", epoch.loss), ("held_out_score", epoch.score))
        ]
        for name in run.curves.keys() - self.curves:
            points += [(name, value, number) for number, value in enumerate(run.curves[name](), 1)]
        return [
            *(Metric(name, value, now, 0) for name, value in values.items() if value != self.metrics.get(name)),
            *(Metric(name, value, self.start + number, number) for name, value, number in points if value is not None),
        ]

    def has_become(self, run: Run, values: dict[str, float]) -> None:
        self.status, self.synced, self.metrics = run.status, run.stamp, self.metrics | values
        self.curves, self.removable_tags = self.curves.union(run.curves), _removable(run.tags)
        self.has_user = self.has_note = self.has_dataset = True


def _removable(tags: Mapping[str, Any]) -> frozenset[str]:
    """Releases before 0.9.0 gave a sweep's run each base value, searched or not, as `settings.KEY`."""
    return frozenset(key for key in tags if key == WEIGHTS_TAG or key.startswith(("settings.", "searched.")))


def metric_part(text: str) -> str:
    """A person's name as a part of a metric's. MLflow takes few characters, and no two people may get one name."""
    plain = re.sub(r"[^\w .-]|^\.", "_", text)[:LONGEST_PART]
    return plain if plain == text and text else f"{plain} {digest(text, length=4)}"


def runs_filter(sweep_id: str | None, key: str | None = None) -> str:
    """With no `sweep_id`, the runs of `train`."""
    owner = f"tags.`{SWEEP_TAG}` = '{sweep_id}'" if sweep_id else "tags.level = 'train'"
    return f"{owner} and tags.`{KEY_TAG}` = '{key}'" if key else owner
