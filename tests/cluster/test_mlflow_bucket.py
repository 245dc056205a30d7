"""MLflow with a real bucket: behind a server, and with no server on two machines."""

import re
import sqlite3

import pytest

from facetasks.config import RunSettings
from facetasks.runtime.tracking.database import Database
from facetasks.runtime.tracking.runs import sweep_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.runtime.tracking.trying import try_writing
from facetasks.storage.location import Location
from tests.browser import chromium_page
from tests.cluster.stack import artifacts_of
from tests.commands import facetasks, mlflow_runs
from tests.tracking.support import TWO, made_up, tracked

pytestmark = pytest.mark.cluster
BUCKET = Location("s3://faces")


def test_two_machines_with_no_server_keep_each_others_runs(stack, tmp_path, monkeypatch):
    storage, started = BUCKET / "shared", {}
    for machine in ("first", "second"):  # each has its own database open before either ends
        monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / machine))
        driver, snapshot = made_up("demo", f"storage={storage}", f"name={machine}", *TWO)
        started[machine] = Tracker(driver.setup.run, driver.history.id), list(sweep_runs(snapshot, driver.folder))
    for tracker, runs in started.values():
        tracker.sync(runs[:2])
    for tracker, runs in started.values():
        tracker.finish(runs)
    for machine in ("first", "third"):
        monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / machine))
        uri = Database(storage, None).existing_uri()
        assert [sum(map(len, mlflow_runs(uri, name)[1].values())) for name in started] == [7, 7]
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "upgraded"))  # before 0.9.0, no machine noted what it had seen
    database = Database(storage, None)
    database.file.parent.mkdir(parents=True)
    sqlite3.connect(database.file).execute("create table stale (run)").connection.close()
    assert mlflow_runs(database.existing_uri(), "second")[1]
    before = set(storage.files())
    try_writing(RunSettings(name="first", storage=storage.url))
    assert set(storage.files()) == before


def test_a_reader_gets_from_the_printed_link_to_the_report_in_the_bucket(stack, tmp_path):
    snapshot = tracked("demo", f"storage={tmp_path}/runs", f"tracking_uri={stack.mlflow_uri}", *TWO)
    facetasks("report", snapshot.path, "--no-faces", cwd=tmp_path)
    assert [name for name in artifacts_of(stack, "demo") if name.endswith("/report.html")]
    link = re.search(r"Configurations: (\S+)", facetasks("ui", snapshot.path, cwd=tmp_path).stdout)[1]
    with chromium_page() as page:
        page.set_viewport_size({"width": 1600, "height": 900})
        page.goto(link)
        page.locator('.ag-row[row-index="0"]').get_by_text("winner").wait_for()
        page.goto(f"{stack.mlflow_uri}/{page.get_by_role('link', name='Report').get_attribute('href')}")
        page.frame_locator("iframe").get_by_text("window_size=2").first.wait_for()
