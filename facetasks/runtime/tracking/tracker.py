"""MLflow as a view of the records: one writer, off the control loop, that can always catch up."""

import json
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.report.names import show
from facetasks.results.folder import PAGE
from facetasks.runtime.background import repeating
from facetasks.runtime.tracking.artifacts import log_file, register
from facetasks.runtime.tracking.database import Database
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.notes import SIGNATURE, as_links, may_replace
from facetasks.runtime.tracking.ownership import open_experiment
from facetasks.runtime.tracking.run import (
    KEY_TAG,
    NOTE_TAG,
    PARENT_TAG,
    RETIRED,
    SNAPSHOT_TAG,
    STUDY_KEY,
    SWEEP_KEY,
    SWEEP_TAG,
    SYNCED_TAG,
    UNWRITTEN,
    USER_TAG,
    KnownRun,
    Run,
    runs_filter,
)
from facetasks.runtime.tracking.server import cause_of, current_user, is_server, may_pass, patiently
from facetasks.runtime.tracking.views import VIEW_TAG, run_link, view_links, view_tag
from facetasks.storage.location import Location, without_credentials
from facetasks.versioning import digest

CHILDREN_TAG = "facetasks.children"  # on the sweep's run, while all the others are as its last sync left them
LONGEST_NAME = 250  # of a run, in MLflow's schema
TRIES_TO_BACK_UP = 3
AWAY = (
    "MLflow at {uri} is busy or cannot be reached. Training goes on, "
    "and MLflow catches up when it is back or when the command is run again."
)
log = logging.getLogger(__name__)
_writing = threading.RLock()  # of all the trackers: a study's steps would time out on each other's SQLite locks


class Tracker:
    """The runs of one sweep; with no `sweep_id`, those of `train`; with `STUDY_KEY`, a study's own.

    Constructing it refuses a `tracking_uri` that can never work.
    """

    @quiet_mlflow()
    def __init__(self, run: RunSettings, sweep_id: str | None) -> None:
        self.run, self.sweep_id = run, sweep_id
        self.database = Database(Location(run.storage), run.tracking_uri)
        self.uri = self.database.uri
        self._shown_uri = without_credentials(self.uri)
        self._known: dict[str, KnownRun] | None = None
        self._runs_written = 0
        try:
            self._connect()
        except Exception as error:
            if not (is_server(self.uri) and may_pass(error)):
                raise UserError(f"tracking_uri={self._shown_uri} cannot be used. {cause_of(error)}") from None
            log.warning(AWAY.format(uri=self._shown_uri))
        else:
            if (name := self._experiment.name) != run.experiment:
                log.info("In MLflow, the experiment %s is another user's. Yours is %s.", run.experiment, name)

    @contextmanager
    def following(self, runs: Callable[[], Iterable[Run]]) -> Iterator[None]:
        over = threading.Event()

        def catch_up() -> None:  # what is left when the block ends goes to `finish`, which has its final state
            try:
                self.sync(takewhile(lambda _: not over.is_set(), runs()))
            except UserError:
                raise
            except Exception as error:
                raise RuntimeError(cause_of(error)) from None

        trouble = f"Cannot write to MLflow at {self._shown_uri}. Training goes on, and MLflow catches up when it can."
        with quiet_mlflow(), repeating(catch_up, 2, 30, trouble):
            try:
                yield
            finally:
                over.set()

    def finish(self, runs: Iterable[Run], is_all: bool = True) -> None:
        final = is_all and self.sweep_id is not None  # other models' runs are never retired
        try:
            every = list(runs)
            self._to_the_end(lambda: self.sync(every, final))
        except Exception as error:
            self.database.set_aside_if_damaged()
            log.warning(
                "MLflow at %s is behind. %s Run the command again to catch it up.", self._shown_uri, cause_of(error)
            )

    def register(self, run: Run, model: Location, sweep_id: str | None) -> str | None:
        """Write a `train` run, and register its model, linked to its sweep. Returns its URI, unless MLflow is away."""

        def write() -> str:
            self.sync([run])
            run_id, tags, links = (self._known or {})[run.key].id, {}, {}
            experiment = self._experiment.experiment_id
            for sweep in self._client.search_runs([experiment], runs_filter(sweep_id, SWEEP_KEY)) if sweep_id else []:
                tags["sweep_run_id"] = sweep.info.run_id
                links["Its sweep"] = run_link(experiment, sweep.info.run_id)
                self._client.set_tag(run_id, PARENT_TAG, sweep.info.run_id)
            user = self._user if is_server(self.uri) else None
            return register(self._client, run_id, model, self.run.name, tags, user, links)

        try:
            return self._to_the_end(write)
        except Exception as error:
            self.database.set_aside_if_damaged()
            log.warning(
                "The model is not registered in MLflow. %s Run the command again to register it.", cause_of(error)
            )
            return None

    @quiet_mlflow()
    def sync(self, runs: Iterable[Run], final: bool = False) -> None:
        """With `final`, these are all the runs that there should be."""
        with _writing:
            try:
                self._sync(runs, final)
            except Exception:
                self._known = None  # a request may have got through unanswered, so look before writing again
                raise

    def rewrite_sweep(self, sweep: Run, every: Callable[[], Iterable[Run]]) -> None:
        """Write the sweep's own run again. Only if MLflow is behind are all the others made and compared."""

        def write() -> None:
            self._connect()
            found = next(self._search(SWEEP_KEY), None)
            tags = found.data.tags if found and not self.database.has_lost_artifacts else {}
            if CHILDREN_TAG in tags and tags.get(SNAPSHOT_TAG) == sweep.tags[SNAPSHOT_TAG]:
                self._sync_alone(sweep)
            else:
                self.sync([sweep if run.key == SWEEP_KEY else run for run in every()], final=True)

        self._to_the_end(write)

    def _sync_alone(self, run: Run) -> None:
        """Write a run that has no parent, without reading any other."""
        found = next(self._search(run.key), None)
        self._write(run, {run.key: KnownRun.of(found)} if found else {})

    @quiet_mlflow()
    def _to_the_end[T](self, write: Callable[[], T]) -> T:
        """A command's last write waits for a busy server, and is repeated on another machine's newer database."""
        with _writing:
            for _ in range(TRIES_TO_BACK_UP):
                if self.database.is_copied_to_bucket:
                    self._known = None  # connecting takes the newest copy
                result = patiently(write, lambda: self._runs_written)
                if self.database.back_up():
                    return result
        raise UserError("Other machines keep replacing the bucket's copy of its database: give them a server.")

    def _sync(self, runs: Iterable[Run], final: bool) -> None:
        if self._known is None:
            self._connect()
            sweep = next(self._search(SWEEP_KEY), None)
            if sweep and (children := sweep.data.tags.get(CHILDREN_TAG)):
                # Reading thousands of runs takes long, so first see whether any has changed.
                if final and not self.database.has_lost_artifacts:
                    first, *others = runs = list(runs)
                    if children == digest({run.key: run.stamp for run in others}) and not self._any_deleted():
                        return self._sync_alone(first)
                self._client.delete_tag(sweep.info.run_id, CHILDREN_TAG)
            self._known = {run.data.tags[KEY_TAG]: KnownRun.of(run) for run in self._search()}
            for entry in self._known.values() if self.database.has_lost_artifacts else ():
                entry.synced = f"lost:{entry.epochs}"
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

    def _retire(self, run: KnownRun) -> None:
        """A run that is no longer the sweep's, or one that a dead driver left open."""
        if run.synced != RETIRED:
            self._client.set_tag(run.id, "state", "superseded")
            self._client.set_tag(run.id, SYNCED_TAG, RETIRED)
        if run.status == "RUNNING":
            self._client.set_terminated(run.id, "KILLED")

    def _connect(self) -> None:
        from mlflow import MlflowClient

        with self.database.opening() as artifacts:
            self._client, self._user = MlflowClient(self.uri, self.uri), current_user(self.uri)
            user = self._user if is_server(self.uri) else None
            self._experiment = open_experiment(self._client, self.run.experiment, user, artifacts)

    def _search(self, key: str | None = None, **options: Any) -> Iterator[Any]:
        mine, token = runs_filter(self.sweep_id, key), None
        while True:
            page = self._client.search_runs([self._experiment.experiment_id], mine, page_token=token, **options)
            yield from page
            if not (token := page.token):
                return

    def _any_deleted(self) -> bool:
        from mlflow.entities import ViewType

        return any(self._search(run_view_type=ViewType.DELETED_ONLY, max_results=1))

    def _write(self, run: Run, known: dict[str, KnownRun]) -> None:
        """A run is open while it is written, so that a write cut short is done again. Each request costs a commit."""
        from mlflow.entities import Param, RunTag

        entry = known.get(run.key)
        if entry and entry.synced == run.stamp:
            return
        client, now, name = self._client, int(time.time() * 1000), run.name[:LONGEST_NAME]
        tags = {key: show(value) for key, value in run.tags.items()} | {"mlflow.runName": name, SYNCED_TAG: run.stamp}
        tags |= self._description(run, entry) | ({} if entry and entry.has_user else {USER_TAG: self._user.name})
        if entry is None:
            tags |= {SWEEP_TAG: self.sweep_id or "train", KEY_TAG: run.key}
            if parent := known[run.parent].id if run.parent else self._study_run(run):
                tags[PARENT_TAG] = parent
            created = client.create_run(self._experiment.experiment_id, int(run.started * 1000) or now, tags, name)
            entry = known[run.key] = KnownRun.of(created)
            tags = {}
        elif entry.status != "RUNNING":
            client.update_run(entry.id, "RUNNING")
        for key in entry.removable_tags - run.tags.keys():
            client.delete_tag(entry.id, key)
        # A metric cannot be deleted, so one that no longer holds becomes NaN.
        values = {
            n: math.nan if v is None else v for n, v in run.metrics.items() if v is not None or n in entry.metrics
        }
        client.log_batch(
            entry.id,
            entry.new_points(run, values, now),
            [Param(key, show(value)) for key, value in run.params.items() if entry.synced in (UNWRITTEN, RETIRED)],
            [RunTag(key, value) for key, value in tags.items()],
        )
        if run.dataset and not entry.has_dataset:
            client.log_inputs(entry.id, [run.dataset.as_input()])
        for path, file in run.artifacts.items():
            with suppress(FileNotFoundError):  # a file that is lost is left out
                log_file(client, entry.id, entry.artifacts, path, file)
        for path, content in run.documents.items():
            log_file(client, entry.id, entry.artifacts, path, json.dumps(content, indent=2).encode())
        self._write_to_experiment(run, entry)
        if run.status != "RUNNING":
            end = now if run.seconds is None else entry.start + int(run.seconds * 1000)
            client.set_terminated(entry.id, run.status, end)
        entry.has_become(run, values)
        self._runs_written += 1

    def _description(self, run: Run, entry: KnownRun | None) -> dict[str, str]:
        """A sweep's and a study's follow them. Any other is written once, and a user's own is never replaced."""
        if run.key not in (SWEEP_KEY, STUDY_KEY):
            return {} if entry and entry.has_note else {NOTE_TAG: run.note}
        if entry and not may_replace(self._client.get_run(entry.id).data.tags.get(NOTE_TAG)):
            return {}
        return {NOTE_TAG: self._signed(run, {})}

    def _signed(self, run: Run, more_links: dict[str, str]) -> str:
        links = (view_links(self._experiment.experiment_id, run.view.key) if run.view else {}) | more_links
        first, _, rest = run.note.partition("\n\n")
        return "\n\n".join(filter(None, [f"{first} {as_links(links)}".strip(), rest, SIGNATURE]))

    def _write_to_experiment(self, run: Run, entry: KnownRun) -> None:
        if not (run.view or run.describes_experiment):
            return
        experiment = self._experiment.experiment_id
        before, tags = self._client.get_experiment(experiment).tags, {}
        if run.view:
            tags[VIEW_TAG + run.view.key] = view_tag(run.view, before.get(VIEW_TAG + run.view.key))
        if run.describes_experiment and may_replace(before.get(NOTE_TAG)):
            report = {"Report": run_link(experiment, entry.id, PAGE)} if PAGE in run.artifacts else {}
            tags[NOTE_TAG] = self._signed(run, report)
        for key, value in tags.items() - before.items():
            self._client.set_experiment_tag(experiment, key, value)

    def _study_run(self, child: Run) -> str | None:
        """The id of the parent of a study's steps. It is made here if MLflow was away when the study began."""
        if not self.run.study or child.key == STUDY_KEY:
            return None
        experiment = self._experiment.experiment_id
        for found in self._client.search_runs([experiment], runs_filter(STUDY_KEY, STUDY_KEY)):
            return str(found.info.run_id)
        tags = {SWEEP_TAG: STUDY_KEY, KEY_TAG: STUDY_KEY, "level": "study", USER_TAG: self._user.name}
        return str(self._client.create_run(experiment, None, tags, self.run.study).info.run_id)
