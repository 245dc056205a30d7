"""A finished sweep in MLflow: finding its database, serving the UI on it, and links into that."""

import logging
import os
import socket
import sys
import time
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NoReturn

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.report.console.next_steps import command, suggest
from facetasks.results.fits import FitStore
from facetasks.results.folder import DATABASE, STUDY, SweepFolder, default_storage
from facetasks.results.snapshot import Snapshot
from facetasks.results.study import StudyState
from facetasks.runtime.tracking.database import Database
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.ownership import SEPARATOR, own_name
from facetasks.runtime.tracking.run import SWEEP_KEY, runs_filter
from facetasks.runtime.tracking.runs import sweep_run, sweep_runs
from facetasks.runtime.tracking.server import cause_of, current_user
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.runtime.tracking.views import VIEW_TAG, configurations_query, runs_link, view_key, view_links
from facetasks.search.race.verdict import assess
from facetasks.storage.location import Location, without_credentials

APP = "facetasks"  # pyproject.toml's name for `create_app`
# The UI keeps its mode in the browser, and starts in the one for LLMs, behind an assistant's panel.
OPEN_ON_RUNS = """<script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
</script>"""
log = logging.getLogger(__name__)


def find_database(sweep: str | None) -> Database:
    """The one that the sweep used; with no sweep, the one that a new sweep would use."""
    chosen = os.environ.get("MLFLOW_TRACKING_URI")
    if sweep is None:
        return Database(default_storage(), chosen)
    root, folder = Location.parse(sweep), SweepFolder.named(sweep)
    snapshot = folder.snapshot()
    study = None if snapshot else StudyState.read(folder.root / STUDY)
    if not (snapshot or study or folder.model.exists()):
        if (root / DATABASE).exists():
            return Database(root, None)
        raise UserError(f"There is no sweep at {sweep}. Give <storage>/<name>, such as runs/demo.")
    used = snapshot.settings["tracking_uri"] if snapshot else study.tracking_uri if study else chosen
    if used and "***" in used:  # the sweep keeps no password
        if not chosen or without_credentials(chosen) != used:
            raise UserError(f"Set MLFLOW_TRACKING_URI to {used}, with its credentials.")
        used = chosen
    return Database(folder.storage, used)


@quiet_mlflow()
def log_report(folder: SweepFolder, snapshot: Snapshot) -> None:
    """Put a redrawn report on the sweep's run, and write all its runs if they are lost, or an earlier release's."""
    if snapshot.phase == "running":  # it logs its own at its end
        return
    try:
        database = find_database(folder.root.url)
        if database.is_absent and not FitStore.of(folder.storage).root.exists():  # the folder lies in no storage
            return
        study = snapshot.settings.get("study")
        run = RunSettings(name=folder.name, study=study, storage=folder.storage.url, tracking_uri=database.chosen)
        Tracker(run, snapshot.id).rewrite_sweep(
            replace(sweep_run(snapshot, folder, assess(snapshot.table())), revision=time.time()),
            lambda: sweep_runs(folder.rebuilt_snapshot() or snapshot, folder),
        )
    except Exception as error:
        log.warning("MLflow still has the earlier report. %s", cause_of(error))


@quiet_mlflow()
def describe_links(uri: str, sweep: str | None, address: str | None = None) -> list[str]:
    """Links into the UI at `address` that open on a sweep's configurations. There are none if MLflow cannot say."""
    snapshot = SweepFolder.named(sweep).snapshot() if sweep else None
    if snapshot is None:
        return []
    try:
        experiment = _experiment_with(snapshot, uri)
    except Exception as error:
        log.warning("Cannot look up the sweep in MLflow. %s", cause_of(error))
        return []
    catch_up = command("report", sweep)
    if experiment is None:
        return [f"MLflow does not have this sweep yet. To add it: {catch_up}"]
    home = address or without_credentials(uri).replace("***@", "").rstrip("/")
    if VIEW_TAG + view_key(snapshot) not in experiment.tags:
        link = runs_link(experiment.experiment_id, configurations_query(snapshot))
        return [f"Configurations: {home}/{link}", f"To add the columns and charts of this release: {catch_up}"]
    links = view_links(experiment.experiment_id, view_key(snapshot))
    return [f"{words}: {home}/{link}" for words, link in links.items()]


def _experiment_with(snapshot: Snapshot, uri: str) -> Any:
    """The user's own if that has the sweep, or else that of whoever ran it."""
    from mlflow import MlflowClient

    client, name = MlflowClient(uri), snapshot.settings.get("study") or snapshot.settings["name"]
    own = own_name(name, current_user(uri))
    others = f"name LIKE '{name}{SEPARATOR}%'"
    found = [client.get_experiment_by_name(name), *client.search_experiments(filter_string=others)]
    for experiment in sorted(filter(None, found), key=lambda experiment: experiment.name != own):
        if client.search_runs([experiment.experiment_id], runs_filter(snapshot.id, SWEEP_KEY)):
            return experiment
    return None


def serve(database: Database, port: int, sweep: str | None) -> NoReturn:
    """Become MLflow's server, on loopback only."""
    uri = database.existing_uri()
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise UserError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    address = f"http://127.0.0.1:{port}"
    print(f"MLflow is starting at {address}", *describe_links(uri, sweep, address), sep="\n")
    suggest("open a link in your browser, in a few seconds. Ctrl-C ends the server.")
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, where others could read a password
        "MLFLOW_REGISTRY_STORE_URI": uri,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PYTHONWARNINGS": "ignore",
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--uvicorn-opts", "--log-level warning"]
    if entry_points(group="mlflow.app", name=APP):  # an editable install lacks it until it is installed again
        options += ["--app-name", APP]
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)


def create_app() -> Any:
    """MLflow's own server, whose page opens on runs and not on LLM traces."""
    from mlflow.server import app as flask_app
    from mlflow.server.fastapi_app import app
    from starlette.responses import HTMLResponse
    from starlette.routing import Route

    page = Path(str(flask_app.static_folder), "index.html").read_text().replace("<head>", f"<head>{OPEN_ON_RUNS}", 1)
    app.router.routes.insert(0, Route("/", lambda request: HTMLResponse(page)))
    return app
