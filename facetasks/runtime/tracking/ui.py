"""A finished sweep in MLflow: finding its database, serving the UI on it, and links into that."""

import logging
import os
import sys
import time
from dataclasses import replace
from typing import NoReturn
from urllib.parse import quote, urlencode

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.report.names import show
from facetasks.results.fits import FitStore
from facetasks.results.folder import DATABASE, STUDY, SweepFolder, default_storage
from facetasks.results.snapshot import Snapshot
from facetasks.results.study import StudyState
from facetasks.runtime.tracking.database import Database, quieten_mlflow
from facetasks.runtime.tracking.runs import sweep_run, sweep_runs
from facetasks.runtime.tracking.tracker import SWEEP_TAG, Tracker
from facetasks.search.race.verdict import assess
from facetasks.storage.location import Location, without_credentials

MAX_COMPARED = 30  # each makes the link 40 characters longer
NOT_GENAI = {"workflowType": "machine_learning"}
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


def log_report(folder: SweepFolder, snapshot: Snapshot) -> None:
    """Put a redrawn report on the sweep's run, and fill MLflow again if it has lost the sweep."""
    if snapshot.phase == "running":  # it logs its own at its end
        return
    try:
        database = find_database(folder.root.url)
        if database.is_absent and not FitStore.of(folder.storage).root.exists():  # the folder lies in no storage
            return
        study = snapshot.settings.get("study")
        run = RunSettings(name=folder.name, study=study, storage=folder.storage.url, tracking_uri=database.chosen)
        tracker = Tracker(run, snapshot.id)
        if tracker.has_sweep():
            tracker.sync_alone(replace(sweep_run(snapshot, folder, assess(snapshot.table())), revision=time.time()))
        else:
            tracker.finish(sweep_runs(folder.rebuilt_snapshot() or snapshot, folder))
    except Exception as error:
        log.warning("MLflow still has the earlier report (%s).", without_credentials(str(error))[:200])


def describe_links(uri: str, sweep: str | None, address: str | None = None) -> list[str]:
    """Links into the UI at `address` that open on a sweep's configurations. There are none if MLflow cannot say."""
    snapshot = SweepFolder.named(sweep).snapshot() if sweep else None
    if snapshot is None or not (address or uri.startswith("http")):
        return []
    quieten_mlflow()
    from mlflow import MlflowClient

    chosen = f"tags.level = 'configuration' and tags.`{SWEEP_TAG}` = '{snapshot.id}' and tags.state != 'superseded'"
    try:
        client = MlflowClient(uri)
        if (
            experiment := client.get_experiment_by_name(snapshot.settings.get("study") or snapshot.settings["name"])
        ) is None:
            return []
        ids = [experiment.experiment_id]
        runs = client.search_runs(ids, chosen, max_results=MAX_COMPARED, order_by=["metrics.adjusted_score"])
    except Exception as error:
        log.warning("Cannot look up the sweep in MLflow (%s).", without_credentials(str(error))[:200])
        return []
    home = address or without_credentials(uri).replace("***@", "").rstrip("/")
    table = {"searchFilter": chosen, "orderByKey": "metrics.`adjusted_score`", "orderByAsc": "true"} | NOT_GENAI
    lines = [f"Configurations: {home}/#/experiments/{ids[0]}/runs?{urlencode(table, quote_via=quote)}"]
    if len(scored := [run.info.run_id for run in runs if run.data.metrics.get("adjusted_score", -1) >= 0]) > 1:
        compared = {"runs": show(scored), "experiments": show(ids)} | NOT_GENAI
        lines.append(f"Parallel coordinates: {home}/#/compare-runs?{urlencode(compared, quote_via=quote)}")
    return lines


def serve(database: Database, port: int, sweep: str | None) -> NoReturn:
    """Become MLflow's server, on loopback only."""
    uri = database.existing_uri()
    address = f"http://127.0.0.1:{port}"
    print(f"MLflow is starting at {address}", *describe_links(uri, sweep, address), sep="\n")
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, where others could read a password
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
