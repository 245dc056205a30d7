"""MLflow as a view of the records: one writer, off the control loop, that can always catch up."""

import json
import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.report.names import show
from facetasks.runtime.background import repeating
from facetasks.runtime.tracking.artifacts import log_file, register
from facetasks.runtime.tracking.database import Database, is_server, quieten_mlflow
from facetasks.runtime.tracking.runs import STUDY_KEY, SWEEP_KEY, WEIGHTS_TAG, Run
from facetasks.storage.location import Location, without_credentials
from facetasks.versioning import digest

SWEEP_TAG, KEY_TAG, SYNCED_TAG = "facetasks.sweep", "facetasks.key", "facetasks.synced"
CHILDREN_TAG = "facetasks.children"  # on the sweep's run, while all the others are as its last sync left them
UNWRITTEN, RETIRED = ":0", "retired:0"
AWAY = (
    "MLflow at {uri} cannot be reached. Training goes on, "
    "and MLflow catches up when it is back or when the command is run again."
)
log = logging.getLogger(__name__)
_writing = threading.RLock()  # of all the trackers: a study's steps would time out on each other's SQLite locks


@dataclass(slots=True)
class _Known:
    id: str
    start: int
    artifacts: str
    status: str
    synced: str  # the stamp of what was last written whole
    metrics: dict[str, float]
    has_weights: bool

    @classmethod
    def of(cls, run: Any) -> "_Known":
        info = run.info
        synced = UNWRITTEN if info.status == "RUNNING" else run.data.tags.get(SYNCED_TAG, UNWRITTEN)
        return cls(
            info.run_id,
            info.start_time,
            info.artifact_uri,
            info.status,
            synced,
            run.data.metrics,
            bool(run.data.tags.get(WEIGHTS_TAG)),
        )


class Tracker:
    """The runs of one sweep; with no `sweep_id`, those of `train`; with `STUDY_KEY`, a study's own.

    Constructing it refuses a `tracking_uri` that can never work.
    """

    def __init__(self, run: RunSettings, sweep_id: str | None) -> None:
        quieten_mlflow()
        self.run, self.sweep_id = run, sweep_id
        self.database = Database(Location(run.storage), run.tracking_uri)
        self.uri = self.database.uri
        self._shown_uri = without_credentials(self.uri)
        self._known: dict[str, _Known] | None = None
        try:
            self._connect()
        except Exception as error:
            cause = without_credentials(str(error))
            if not (is_server(self.uri) and _may_pass(error)):
                raise UserError(f"tracking_uri={self._shown_uri} cannot be used: {cause[:400]}") from None
            log.warning(AWAY.format(uri=self._shown_uri))

    @contextmanager
    def following(self, runs: Callable[[], Iterable[Run]]) -> Iterator[None]:
        over = threading.Event()

        def catch_up() -> None:  # what is left when the block ends goes to `finish`, which has its final state
            self.sync(takewhile(lambda _: not over.is_set(), runs()))

        with repeating(catch_up, 2, 30, AWAY.format(uri=self._shown_uri)):
            try:
                yield
            finally:
                over.set()

    def finish(self, runs: Iterable[Run], is_all: bool = True) -> None:
        try:
            self.sync(runs, final=is_all and self.sweep_id is not None)  # other models' runs are never retired
            self.database.back_up()
        except Exception as error:
            cause = without_credentials(str(error))[:200]
            self.database.set_aside_if_damaged()
            log.warning("MLflow at %s is behind (%s). Run the command again to catch it up.", self._shown_uri, cause)

    def sync(self, runs: Iterable[Run], final: bool = False) -> None:
        """With `final`, these are all the runs that there should be."""
        with _writing:
            try:
                self._sync(runs, final)
            except Exception:
                self._known = None  # a request may have got through unanswered, so look before writing again
                raise

    def has_sweep(self) -> bool:
        return not self.database.has_lost_artifacts and any(self._search(SWEEP_KEY))

    def sync_alone(self, run: Run) -> None:
        """Write a run that has no parent, without reading any other."""
        with _writing:
            found = next(self._search(run.key), None)
            self._write(run, {run.key: _Known.of(found)} if found else {})

    def _sync(self, runs: Iterable[Run], final: bool) -> None:
        if self._known is None:
            self._connect()
            sweep = next(self._search(SWEEP_KEY), None)
            if sweep and (children := sweep.data.tags.get(CHILDREN_TAG)):
                if (
                    final and not self.database.has_lost_artifacts
                ):  # reading thousands of runs takes long, so first see whether any has changed
                    first, *others = runs = list(runs)
                    if children == digest({run.key: run.stamp for run in others}) and not self._any_deleted():
                        return self.sync_alone(first)
                self._client.delete_tag(sweep.info.run_id, CHILDREN_TAG)
            self._known = {run.data.tags[KEY_TAG]: _Known.of(run) for run in self._search()}
            for entry in self._known.values() if self.database.has_lost_artifacts else ():
                entry.synced = f"lost:{entry.synced.rpartition(':')[2]}"
        known, stamps = self._known, {}
        for run in runs:
            self._write(run, known)
            stamps[run.key] = run.stamp
        if final:
            for key in known.keys() - stamps.keys():
                self._retire(known[key])
            if stamps.pop(SWEEP_KEY, None):
                self._client.set_tag(known[SWEEP_KEY].id, CHILDREN_TAG, digest(stamps))
                self._known = None  # a later write must first take that tag away

    def register(self, key: str, model: Location, sweep_id: str | None) -> str | None:
        """Make a synced run's model a registered one, linked to its sweep. Returns its URI, unless MLflow is away."""
        try:
            run_id, tags = (self._known or {})[key].id, {}
            for sweep in self._client.search_runs([self._experiment], _filter(sweep_id, SWEEP_KEY)) if sweep_id else []:
                tags["sweep_run_id"] = sweep.info.run_id
                self._client.set_tag(run_id, "mlflow.parentRunId", sweep.info.run_id)
            uri = register(self._client, run_id, model, self.run.name, tags)
            self.database.back_up()
            return uri
        except Exception as error:
            cause = without_credentials(repr(error))[:200]
            log.warning("The model is not registered in MLflow (%s). Run the command again to register it.", cause)
            return None

    def _retire(self, run: _Known) -> None:
        """A run that is no longer the sweep's, or one that a dead driver left open."""
        if run.synced != RETIRED:
            self._client.set_tag(run.id, "state", "superseded")
            self._client.set_tag(run.id, SYNCED_TAG, RETIRED)
        if run.status == "RUNNING":
            self._client.set_terminated(run.id, "KILLED")

    def _connect(self) -> None:
        from mlflow import MlflowClient

        with self.database.opening() as artifacts:
            self._client = MlflowClient(self.uri)
            self._experiment = self._open_experiment(artifacts)

    def _search(self, key: str | None = None, **options: Any) -> Iterator[Any]:
        mine, token = _filter(self.sweep_id, key), None
        while True:
            page = self._client.search_runs([self._experiment], mine, page_token=token, **options)
            yield from page
            if not (token := page.token):
                return

    def _any_deleted(self) -> bool:
        from mlflow.entities import ViewType

        return any(self._search(run_view_type=ViewType.DELETED_ONLY, max_results=1))

    def _open_experiment(self, artifacts: str | None) -> str:
        experiment = self._client.get_experiment_by_name(self.run.experiment)
        if experiment is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # else the UI opens on LLM traces
            return self._client.create_experiment(self.run.experiment, artifacts, kind)
        if experiment.lifecycle_stage != "active":
            raise UserError(f"its experiment {self.run.experiment} is deleted. Restore it, or set another name.")
        return experiment.experiment_id

    def _write(self, run: Run, known: dict[str, _Known]) -> None:
        """A run is open while it is written, so that a write cut short is done again. Each request costs a commit."""
        from mlflow.entities import Metric, Param, RunTag

        entry = known.get(run.key)
        if entry and entry.synced == run.stamp:
            return
        client, now = self._client, int(time.time() * 1000)
        tags = {key: show(value) for key, value in run.tags.items()}
        tags |= {"mlflow.runName": run.name, SYNCED_TAG: run.stamp}
        if entry is None:
            tags |= {SWEEP_TAG: self.sweep_id or "train", KEY_TAG: run.key}
            if parent := known[run.parent].id if run.parent else self._study_run(run):
                tags["mlflow.parentRunId"] = parent
            created = client.create_run(self._experiment, int(run.started * 1000) or now, tags, run.name)
            entry = known[run.key] = _Known.of(created)
            tags = {}
        elif entry.status != "RUNNING":
            client.update_run(entry.id, "RUNNING")
        if entry.has_weights and WEIGHTS_TAG not in run.tags:
            tags[WEIGHTS_TAG] = ""
        entry.has_weights = WEIGHTS_TAG in run.tags
        sent = int(entry.synced.rpartition(":")[2])
        # A metric cannot be deleted, so one that no longer holds becomes NaN.
        values = {
            n: math.nan if v is None else v for n, v in run.metrics.items() if v is not None or n in entry.metrics
        }
        metrics = [Metric(name, value, now, 0) for name, value in values.items() if value != entry.metrics.get(name)]
        # Fixed times make an epoch that is sent twice the same row.
        metrics += [
            Metric(name, value, entry.start + number, number)
            for number, epoch in enumerate(run.curve()[sent:] if run.epochs > sent else [], sent + 1)
            for name, value in (("train_loss", epoch.loss), ("held_out_score", epoch.score))
            if value is not None
        ]
        client.log_batch(
            entry.id,
            metrics,
            [Param(key, show(value)) for key, value in run.params.items() if entry.synced in (UNWRITTEN, RETIRED)],
            [RunTag(key, value) for key, value in tags.items()],
        )
        for name, location in run.artifacts.items():
            self._upload(entry, name, location)
        for name, content in run.documents.items():
            log_file(client, entry.id, entry.artifacts, name, json.dumps(content, indent=2).encode())
        if run.status != "RUNNING":
            client.set_terminated(entry.id, run.status, entry.start + int(run.seconds * 1000) if run.seconds else now)
        entry.status, entry.synced, entry.metrics = run.status, run.stamp, entry.metrics | values

    def _study_run(self, child: Run) -> str | None:
        """The id of the parent of a study's steps. It is made here if MLflow was away when the study began."""
        if not self.run.study or child.key == STUDY_KEY:
            return None
        for found in self._client.search_runs([self._experiment], _filter(STUDY_KEY, STUDY_KEY)):
            return str(found.info.run_id)
        tags = {SWEEP_TAG: STUDY_KEY, KEY_TAG: STUDY_KEY, "level": "study"}
        return str(self._client.create_run(self._experiment, None, tags, self.run.study).info.run_id)

    def _upload(self, run: _Known, name: str, file: Location) -> None:
        """A file that is lost is left out. Those of one disk are linked, and take no room."""
        with suppress(FileNotFoundError):
            log_file(self._client, run.id, run.artifacts, name, file)


def _filter(sweep_id: str | None, key: str | None) -> str:
    owner = f"tags.`{SWEEP_TAG}` = '{sweep_id}'" if sweep_id else "tags.level = 'train'"
    return f"{owner} and tags.`{KEY_TAG}` = '{key}'" if key else owner


def _may_pass(error: Exception) -> bool:
    """Whether a server's failure looks like an outage, and not like a wrong name, path or key."""
    from mlflow.exceptions import RestException

    if isinstance(error, RestException):
        return error.get_http_status_code() >= 500
    # MLflow keeps only the text of the HTTP library's error.
    signs = r"NewConnectionError|Connection aborted|[Tt]imeout|too many 5\d\d error|error code 5\d\d"
    return bool(re.search(signs, str(error)))
