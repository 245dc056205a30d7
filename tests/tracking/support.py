"""Sweeps with made-up fits that have curves, and a real MLflow server with users."""

import os
import secrets
import sys
import time
from contextlib import contextmanager

import numpy as np
import requests

from facetasks.results.records import Epoch
from facetasks.results.usage import Usage
from facetasks.runtime.sweep import conclude, outcome
from facetasks.runtime.tracking.runs import sweep_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.search.space.space import load_space
from tests.cluster.stack import answers
from tests.commands import ROOT, free_port, running, wait_for
from tests.simulated.driving import driver_of, finished

SECONDS, BASELINE = 6, 20.0
USAGE = Usage(images=1500, seconds={"train": 5}, memory=2 * 10**9, gpu_memory=10**9, gpu_samples=4, gpu_busy_sum=3)
TWO = ["space.model.window_size=[1,2]", "train.lr=3e-3", "search.folds=p1,p2", "train.epochs=3"]


def ended(fit, folds):
    """Window 2 at a rate of 3e-3 is the best. At a rate of 1 or more, a network ignores the image."""
    rng, settings = np.random.default_rng(int(fit.key, 16)), fit.settings
    quality = 1 + 0.2 * abs(np.log10(settings["train.lr"] / 3e-3)) + 0.3 * (settings.get("model.window_size", 2) != 2)
    record = finished(fit, lambda fold: (5 + folds.index(fold) % 4) * quality * rng.lognormal(0, 0.01), folds)
    curve = [Epoch(loss=record.score / n, score=record.score * (2 - n / fit.epochs)) for n in range(1, fit.epochs + 1)]
    return record.replace(
        status="collapsed" if settings["train.lr"] >= 1 else "finished",
        curve=curve,
        epochs_done=fit.epochs,
        loss=curve[-1].loss,
        baseline=BASELINE,
        seconds=SECONDS,
        started=time.time(),
        usage=USAGE,
    )


def made_up(space, *overrides, most_fits=None):
    """The driver and its snapshot. With `most_fits`, the sweep is still running, and so is one more fit."""
    with driver_of(load_space(space, list(overrides))) as driver:
        while most_fits != 0 and (fit := driver.next_fit()):
            driver.fits.predictions(fit.key).write(b"{}")
            driver.fit_ended(driver.fits.end(ended(fit, list(driver.setup.folds))))
            most_fits = most_fits and most_fits - 1
        if most_fits is None:
            return driver, conclude(driver, outcome(driver))
        first = Epoch(loss=0.4321, score=12)
        report = {"curve": [first], "epochs_done": 1, "loss": first.loss, "seconds": 60, "started": time.time()}
        driver.epoch_ended(driver.next_fit().replace(**report))
        driver.folder.write(snapshot := driver.snapshot())
        return driver, snapshot


def tracked(space, *overrides, **options):
    driver, snapshot = made_up(space, *overrides, **options)
    Tracker(driver.setup.run, driver.history.id).finish(sweep_runs(snapshot, driver.folder))
    return snapshot


@contextmanager
def server_with_users(folder, *users):
    """As cluster/mlflow/auth.ini sets it up, but on SQLite. Yields its address, and a login for each user."""
    settings = (ROOT / "cluster/mlflow/auth.ini").read_text()
    (folder / "auth.ini").write_text(
        settings.replace("postgresql+psycopg://mlflow@postgres/mlflow", "sqlite:///users.db")
    )
    port, passwords = free_port(), {name: secrets.token_hex(12) for name in ("admin", *users)}
    environment = os.environ | {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_AUTH_ADMIN_PASSWORD": passwords["admin"],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(12),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = f"--app-name basic-auth --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///runs.db"
    command, uri = [sys.executable, "-m", "mlflow", "server", *options.split()], f"http://127.0.0.1:{port}"
    with running(command, folder / "server.log", env=environment, cwd=folder):
        wait_for(lambda: answers(f"{uri}/health"))
        for name in users:
            new = {"username": name, "password": passwords[name]}
            address = f"{uri}/api/2.0/mlflow/users/create"
            requests.post(address, json=new, auth=("admin", passwords["admin"]), timeout=60).raise_for_status()
        yield uri, passwords
