"""For `check`: try all that a sweep does in MLflow, and leave nothing to be seen."""

import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.runtime.tracking.artifacts import log_file
from facetasks.runtime.tracking.database import SQLITE, Database, local_folder
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.ownership import find_experiment
from facetasks.runtime.tracking.server import cause_of, current_user, is_server, may_pass, patiently
from facetasks.storage.location import Location, without_credentials

NAME, FILE = "facetasks check", "check.txt"


@quiet_mlflow()
def try_writing(run: RunSettings) -> None:
    """Raises `UserError`, with the step that failed, its cause and the remedy. Unlike a sweep, also for an outage."""
    probe = _Probe(run)
    try:
        patiently(probe.run)
    except Exception as error:
        message = f"Cannot {probe.step} in MLflow at {without_credentials(probe.uri)}. {cause_of(error)}"
        raise UserError(f"{message} {probe.remedy(error)}".strip()) from None


class _Probe:
    def __init__(self, settings: RunSettings) -> None:
        self.settings, self.step = settings, "open the experiment"
        self.database = Database(Location(settings.storage), settings.tracking_uri)
        self.uri = self.database.uri

    def run(self) -> None:
        from mlflow import MlflowClient

        with ExitStack() as undo:
            database = self._database(undo)
            with database.opening() as artifacts:
                client = MlflowClient(database.uri)
                user = current_user(self.uri) if is_server(self.uri) else None
                _, found = find_experiment(client, self.settings.experiment, user)
            if found:
                experiment = found.experiment_id
            else:  # a deleted experiment keeps its name taken, so this cannot be the sweep's
                self.step = "create an experiment"
                experiment = client.create_experiment(f"{NAME} {uuid.uuid4().hex}", artifacts)
                undo.callback(client.delete_experiment, experiment)
            self.step = "create a run"
            run = client.create_run(experiment, run_name=NAME).info
            undo.callback(client.delete_run, run.run_id)
            client.log_metric(run.run_id, "check", 1)
            client.set_terminated(run.run_id)
            self.step = "store an artifact"
            undo.callback(self._remove_artifacts, run, database.uri, _missing_folders(run.artifact_uri))
            log_file(client, run.run_id, run.artifact_uri, FILE, b"check\n")
            self.step = "delete a run"

    def remedy(self, error: Exception) -> str:
        if self.step == "store an artifact":
            if is_server(self.uri):
                return "Check the server's --artifacts-destination, and the keys for it."
            return f"Check that {self.database.artifacts} can be written."
        if is_server(self.uri):
            return "Check that the server runs, and that this machine can reach it." if may_pass(error) else ""
        return "" if isinstance(error, UserError) else "Check that the database can be written, or set tracking_uri."

    def _database(self, undo: ExitStack) -> Database:
        """One that is not there yet is tried in a temporary folder on its disk."""
        self.database.take_newer_copy()
        if not (self.database.file and self.database.is_absent):
            return self.database
        nearest = next(folder for folder in self.database.file.parents if folder.exists())
        scratch = undo.enter_context(tempfile.TemporaryDirectory(prefix=".check-", dir=nearest))
        return Database(self.database.storage, f"{SQLITE}{quote(scratch)}/check.db")

    @staticmethod
    def _remove_artifacts(run: Any, tracking_uri: str, new_folders: list[Path]) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with suppress(Exception):  # a sweep deletes no artifact, and a deleted run's are out of sight
            if folder := local_folder(run.artifact_uri):
                (folder / FILE).remove()
            else:
                get_artifact_repository(run.artifact_uri, tracking_uri).delete_artifacts(FILE)
        for new in new_folders:
            Location(str(new)).remove_if_empty()


def _missing_folders(artifacts: str) -> list[Path]:
    """The innermost first."""
    if (folder := local_folder(artifacts)) is None:
        return []
    return [path for path in (Path(folder.url), *Path(folder.url).parents) if not path.exists()]
