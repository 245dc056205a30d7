"""MLflow as a view of the records: one writer, off the control loop, that can always catch up."""

import logging
import math
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.report.names import show
from facetasks.runtime.background import repeating
from facetasks.runtime.mlflow_runs import Run
from facetasks.runtime.registry import register
from facetasks.storage import Location, cache_root, without_credentials
from facetasks.versioning import digest

SWEEP_TAG, KEY_TAG, SYNCED_TAG = "facetasks.sweep", "facetasks.key", "facetasks.synced"
RETIRED = "retired:0"
MLFLOW_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # the next round catches up; MLflow's own retries block for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
AWAY = (
    "MLflow at {uri} cannot be reached. Training goes on, "
    "and MLflow catches up when it is back or when the command is run again."
)
log = logging.getLogger(__name__)


def tracking_uri(storage: str, chosen: str | None) -> str:
    if chosen:
        return chosen
    # A database cannot live in a bucket. It is only a view of the records, so the cache may hold it.
    folder = Path(storage) if Location(storage).is_local else cache_root() / "mlflow" / digest(storage)
    return f"sqlite:///{folder / 'mlflow.db'}"


def quieten_mlflow() -> None:
    """Call it before MLflow is imported."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://", "databricks"))


@dataclass
class _Known:
    id: str
    start: int
    status: str
    synced: str  # a hash of what was last written, then how many epochs that had
    metrics: dict[str, float]


class Tracker:
    """The runs of one sweep. Constructing it refuses a `tracking_uri` that can never work."""

    def __init__(self, run: RunSettings, sweep_id: str) -> None:
        quieten_mlflow()
        self.run, self.sweep_id = run, sweep_id
        self.uri = tracking_uri(run.storage, run.tracking_uri)
        self._shown_uri = without_credentials(self.uri)
        self._known: dict[str, _Known] | None = None
        self._writing = threading.Lock()
        try:
            self._connect()
        except Exception as error:
            cause = without_credentials(str(error))
            if not (is_server(self.uri) and _may_pass(error)):
                raise UserError(f"tracking_uri={self._shown_uri} cannot be used: {cause[:400]}") from None
            log.warning(AWAY.format(uri=self._shown_uri))

    def following(self, runs: Callable[[], Iterable[Run]]) -> AbstractContextManager[None]:
        return repeating(lambda: self.sync(runs()), 2, 30, AWAY.format(uri=self._shown_uri))

    def finish(self, runs: Iterable[Run]) -> None:
        try:
            self.sync(runs, final=True)
        except Exception as error:
            cause = without_credentials(str(error))[:200]
            log.warning("MLflow at %s is behind (%s). Run the command again to catch it up.", self._shown_uri, cause)

    def sync(self, runs: Iterable[Run], final: bool = False) -> None:
        with self._writing:
            self._sync(runs, final)

    def _sync(self, runs: Iterable[Run], final: bool) -> None:
        known = self._known if self._known is not None else self._connect()
        try:
            current = set()
            for run in runs:
                self._write(run, known)
                current.add(run.key)
            for key in known.keys() - current if final else ():
                self._retire(known[key])
        except Exception:
            self._known = None  # a request may have got through unanswered, so look before writing again
            raise

    def register(self, key: str, model: Location, sweep_id: str | None) -> str | None:
        """Make a synced run's model a registered one, linked to its sweep. Returns its URI, unless MLflow is away."""
        try:
            run_id, tags = (self._known or {})[key].id, {}
            the_sweep = f"tags.`{SWEEP_TAG}` = '{sweep_id}' and tags.`{KEY_TAG}` = 'sweep'"
            for sweep in self._client.search_runs([self._experiment], the_sweep) if sweep_id else []:
                tags["sweep_run_id"] = sweep.info.run_id
                self._client.set_tag(run_id, "mlflow.parentRunId", sweep.info.run_id)
            return register(self._client, run_id, model, self.run.name, tags)
        except Exception as error:
            cause = without_credentials(repr(error))[:200]
            log.warning("The model is not registered in MLflow (%s). Run the command again to register it.", cause)
            return None

    def _retire(self, run: _Known) -> None:
        """A run of other settings or data under this name, or one that a dead driver left open."""
        if run.status == "RUNNING":
            self._client.set_terminated(run.id, "KILLED")
        if run.synced != RETIRED:
            self._client.set_tag(run.id, "state", "superseded")
            self._client.set_tag(run.id, SYNCED_TAG, RETIRED)

    def _connect(self) -> dict[str, _Known]:
        from mlflow import MlflowClient

        if is_server(self.uri):
            self._client = MlflowClient(self.uri)
            self._experiment = self._open_experiment(None)
        else:
            with _database_ready(self.uri):  # two processes creating the schema would collide
                self._client = MlflowClient(self.uri)
                self._experiment = self._open_experiment((Location(self.run.storage) / "mlartifacts").url)
        known, token = {}, None
        while True:
            mine = f"tags.`{SWEEP_TAG}` = '{self.sweep_id}'"
            page = self._client.search_runs([self._experiment], mine, max_results=1000, page_token=token)
            for run in page:
                info, tags = run.info, run.data.tags
                known[tags[KEY_TAG]] = _Known(
                    info.run_id, info.start_time, info.status, tags.get(SYNCED_TAG, ":0"), run.data.metrics
                )
            if not (token := page.token):
                self._known = known
                return known

    def _open_experiment(self, artifacts: str | None) -> str:
        experiment = self._client.get_experiment_by_name(self.run.name)
        if experiment is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # else the UI opens on LLM traces
            return self._client.create_experiment(self.run.name, artifacts, kind)
        if experiment.lifecycle_stage != "active":
            raise UserError(f"its experiment {self.run.name} is deleted. Restore it, or set another name.")
        return experiment.experiment_id

    def _write(self, run: Run, known: dict[str, _Known]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        synced = (
            f"{digest(run.name, run.status, run.tags, run.metrics, list(run.artifacts), run.revision)}:{len(run.curve)}"
        )
        if run.key in known and known[run.key].synced == synced:
            return
        client, now = self._client, int(time.time() * 1000)
        if run.key not in known:
            tags = {SWEEP_TAG: self.sweep_id, KEY_TAG: run.key}
            tags |= {"mlflow.parentRunId": known[run.parent].id} if run.parent else {}
            info = client.create_run(self._experiment, int(run.started * 1000) or now, tags, run.name).info
            known[run.key] = _Known(info.run_id, info.start_time, info.status, ":0", {})
        entry = known[run.key]
        # A metric cannot be deleted, so one that no longer holds becomes NaN.
        values = {
            n: math.nan if v is None else v for n, v in run.metrics.items() if v is not None or n in entry.metrics
        }
        metrics = [Metric(name, value, now, 0) for name, value in values.items() if value != entry.metrics.get(name)]
        # Fixed times make an epoch that is sent twice the same row.
        metrics += [
            Metric(name, value, entry.start + number, number)
            for number, epoch in enumerate(run.curve, 1)
            for name, value in (("train_loss", epoch.loss), ("held_out_score", epoch.score))
            if value is not None and number > int(entry.synced.rpartition(":")[2])
        ]
        client.log_batch(
            entry.id,
            metrics,
            [Param(key, show(value)) for key, value in run.params.items() if entry.synced in (":0", RETIRED)],
            [RunTag(key, show(value)) for key, value in (run.tags | {"mlflow.runName": run.name}).items()],
        )
        for name, location in run.artifacts.items():
            self._upload(entry.id, name, location)
        for name, content in run.documents.items():
            client.log_dict(entry.id, content, name)
        if run.status != "RUNNING":
            client.set_terminated(entry.id, run.status, entry.start + int(run.seconds * 1000) if run.seconds else now)
        elif entry.status != "RUNNING":
            client.update_run(entry.id, run.status)
        client.set_tag(entry.id, SYNCED_TAG, synced)  # last, so that a write cut short is done again
        entry.status, entry.synced, entry.metrics = run.status, synced, entry.metrics | values

    def _upload(self, run_id: str, name: str, location: Location) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(location.url if location.is_local else f"{folder}/{name}")
            if not location.is_local:
                location.filesystem.get(location.url, str(path), recursive=True)
            if path.is_dir():
                self._client.log_artifacts(run_id, str(path), name)
            else:
                link = Path(folder) / name
                if link != path:
                    link.symlink_to(path)
                self._client.log_artifact(run_id, str(link))


def _database_ready(uri: str) -> AbstractContextManager[Any]:
    """Try the database once, as MLflow would retry for minutes, and return a lock for making its schema."""
    import sqlalchemy

    if "://" not in uri or uri.startswith("file:"):
        raise UserError("give a server (http://...) or a database (sqlite:///mlflow.db, postgresql://...).")
    url = sqlalchemy.make_url(uri)
    if url.get_backend_name() == "sqlite" and url.database:
        Path(url.database).parent.mkdir(parents=True, exist_ok=True)
        lock = Path(f"{url.database}.lock")
    else:
        lock = Path(tempfile.gettempdir()) / f"facetasks-{os.getuid()}-{digest(uri)}.lock"
    engine = sqlalchemy.create_engine(url)
    sqlalchemy.inspect(engine).get_table_names()
    engine.dispose()
    return FileLock(lock)


def _may_pass(error: Exception) -> bool:
    """Whether a server's failure looks like an outage, and not like a wrong name, path or key."""
    from mlflow.exceptions import RestException

    if isinstance(error, RestException):
        return error.get_http_status_code() >= 500
    # MLflow keeps only the text of the HTTP library's error.
    signs = r"NewConnectionError|Connection aborted|[Tt]imeout|too many 5\d\d error|error code 5\d\d"
    return bool(re.search(signs, str(error)))
