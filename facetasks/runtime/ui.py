"""MLflow's UI on a sweep's database."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from facetasks.errors import UserError
from facetasks.runtime.tracking import tracking_uri
from facetasks.search.folder import SweepFolder
from facetasks.storage import Location, without_credentials


def find_tracking_uri(sweep: str | None) -> str:
    """The one that the sweep used; with no sweep, the one that a new sweep would use."""
    chosen = os.environ.get("MLFLOW_TRACKING_URI")
    if sweep is None:
        return tracking_uri(Location.parse(os.environ.get("FACETASKS_STORAGE") or "runs").url, chosen)
    root = Location.parse(sweep)
    snapshot = SweepFolder(root).snapshot()
    if snapshot is None and not (root / "model").exists():
        if (root / "mlflow.db").exists():
            return tracking_uri(root.url, None)
        raise UserError(f"There is no sweep at {sweep}. Give <storage>/<name>, such as runs/demo.")
    used = snapshot.settings["tracking_uri"] if snapshot else chosen
    if used and "***" in used:  # the sweep keeps no password
        if not chosen or without_credentials(chosen) != used:
            raise UserError(f"Set MLFLOW_TRACKING_URI to {used}, with its credentials.")
        used = chosen
    return tracking_uri(root.url.rpartition("/")[0], used)


def serve(uri: str, port: int) -> NoReturn:
    """Become MLflow's server, on loopback only."""
    if uri.startswith("sqlite:///") and not Path(uri.removeprefix("sqlite:///")).exists():
        raise UserError(f"There is no MLflow database at {uri}. Run a sweep first, or name one.")
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, where others could read a password
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
