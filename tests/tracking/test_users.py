"""Several people, each with their own login, on one real MLflow server."""

import logging
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
import requests

import facetasks
from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.runtime.tracking.run import NOTE_TAG, Run
from facetasks.runtime.tracking.runs import sweep_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.runtime.tracking.trying import try_writing
from facetasks.runtime.tracking.ui import describe_links
from facetasks.storage.location import Location
from tests.commands import ROOT, mlflow_runs, wait_for
from tests.tracking.support import TWO, made_up, server_with_users, tracked

pytestmark = pytest.mark.slow
MODEL = Location(str(ROOT / "tests/released/0.1.0/gaze-model"))
TRAINED = Run(key="fit", name="model", status="FINISHED", note="A model.", tags={"level": "train"}, metrics={})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with server_with_users(tmp_path_factory.mktemp("server"), "first", "second") as started:
        yield started


@pytest.fixture
def log_in(server, monkeypatch, tmp_path):
    """Returns the server's address."""
    monkeypatch.chdir(tmp_path)

    def as_user(name):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", name)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", server[1][name])
        return server[0]

    return as_user


def register(uri, name):
    return Tracker(RunSettings(name=name, tracking_uri=uri), None).register(TRAINED, MODEL, None)


def all_finished(uri, experiment):
    _, runs = mlflow_runs(uri, experiment)
    return [run.info.status for level in runs.values() for run in level] == ["FINISHED"] * 7


def test_each_user_gets_their_own_runs_and_models_under_one_name(log_in, caplog):
    caplog.set_level(logging.INFO, "facetasks")
    for user, name in (("first", "demo"), ("second", "demo~second"), ("admin", "demo~admin")):
        uri = log_in(user)
        for _ in range(2):
            snapshot = tracked("demo", f"storage={user}", f"tracking_uri={uri}", *TWO)
            assert register(uri, "demo") == f"models:/{name}/1"
        client, runs = mlflow_runs(uri, name)
        assert {run.info.user_id for level in runs.values() for run in level} == {user}
        assert {level: len(found) for level, found in runs.items()} == {
            "sweep": 1,
            "configuration": 2,
            "fold": 4,
            "train": 1,
        }
        assert snapshot.id[:12] in client.get_experiment_by_name(name).tags[NOTE_TAG]
    assert facetasks.load_model("models:/demo~second/latest", uri).card["task"] == "gaze"
    experiment = client.get_experiment_by_name("demo~second").experiment_id
    assert f"/experiments/{experiment}/" in describe_links(uri, "second/demo")[0]
    assert "Yours is demo~second" in caplog.text and "WARNING" not in caplog.text


def test_a_name_with_no_noted_owner_stays_with_whoever_may_write_to_it(log_in):
    from mlflow import MlflowClient

    client = MlflowClient(uri := log_in("first"), uri)
    client.create_experiment("earlier")
    client.create_registered_model("earlier", description="Mine")
    assert register(log_in("second"), "earlier") == "models:/earlier~second/1"
    assert register(log_in("first"), "earlier") == "models:/earlier/1"
    assert client.get_registered_model("earlier").description == "Mine"
    assert len(mlflow_runs(uri, "earlier")[1]["train"]) == len(mlflow_runs(uri, "earlier~second")[1]["train"]) == 1


def test_a_refusal_is_never_called_an_outage(log_in, caplog, monkeypatch):
    driver, snapshot = made_up("demo", "name=refused", f"tracking_uri={log_in('first')}", *TWO)
    tracker = Tracker(driver.setup.run, driver.history.id)
    tracker.sync([next(sweep_runs(snapshot, driver.folder))])
    log_in("second")  # as if the permission had been taken away
    with tracker.following(lambda: sweep_runs(snapshot, driver.folder)):
        wait_for(lambda: caplog.text)
    assert "(403)" in caplog.text and "reached" not in caplog.text
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "not-the-password")
    for start in (try_writing, lambda run: Tracker(run, None)):
        with pytest.raises(UserError, match=r"\(401\). Set MLFLOW_TRACKING_USERNAME"):
            start(driver.setup.run)


def test_trying_to_write_works_for_each_user_and_leaves_nothing_to_be_seen(log_in, tmp_path_factory):
    from mlflow import MlflowClient

    client = MlflowClient(uri := log_in("first"))
    register(uri, "checked")

    def seen():
        return {own.name: len(client.search_runs([own.experiment_id])) for own in client.search_experiments()}

    before = seen()
    for user in ("first", "second"):
        try_writing(RunSettings(name="checked", tracking_uri=log_in(user)))
    assert seen() == before and not list(tmp_path_factory.getbasetemp().glob("server*/mlartifacts/**/check.txt"))


@contextmanager
def rate_limiter(uri, refused):
    """A proxy that answers 429 to the requests of these numbers."""
    numbers = count()

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body, status, content = self.rfile.read(int(self.headers.get("Content-Length", 0))), 429, b"Slow down"
            if next(numbers) not in refused:
                answer = requests.request(self.command, uri + self.path, data=body, headers=dict(self.headers))
                status, content = answer.status_code, answer.content
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_a_busy_server_is_waited_for(log_in, caplog):
    with rate_limiter(uri := log_in("first"), refused={0, 15, 40}) as limited:
        tracked("demo", "name=busy", f"tracking_uri={limited}", *TWO)
    assert "is busy" in caplog.text and "is behind" not in caplog.text and all_finished(uri, "busy")
