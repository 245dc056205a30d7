"""A real sweep's report and configurations, as MLflow shows them."""

import re
from pathlib import Path

import pytest

from tests.browser import chromium_page
from tests.commands import FACETASKS, facetasks, free_port, listens, mlflow_runs, read_json, running, wait_for
from tests.report.support import SMALL

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def swept(gaze_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    command = ["sweep", "demo", f"data={gaze_store.path}", *SMALL, "space.model.window_size=[1,2]"]
    facetasks(*command, cwd=folder)
    return folder, command


def test_the_report_is_logged_drawn_once_and_replaced_without_its_faces(swept):
    folder, command = swept
    page = folder / "runs/demo/report.html"
    client, runs = mlflow_runs(f"sqlite:///{folder}/runs/mlflow.db", "demo")
    run = runs["sweep"][0].info.run_id

    def logged():
        return Path(client.download_artifacts(run, "report.html")).read_text()

    assert logged() == page.read_text() and 'id="best-and-worst"' in logged() and 'id="feature-maps-1"' in logged()
    assert {"report/learning-curves.png", "report/leaderboard.tex"} < {
        a.path for a in client.list_artifacts(run, "report")
    }
    written = page.stat().st_mtime_ns
    facetasks(*command, cwd=folder)
    assert page.stat().st_mtime_ns == written
    facetasks("report", "runs/demo", "--no-faces", cwd=folder)
    assert logged() == page.read_text() and 'id="best-and-worst"' not in logged()
    assert [found.info.status for found in mlflow_runs(client.tracking_uri, "demo")[1]["sweep"]] == ["FINISHED"]


def test_the_printed_links_open_on_the_configurations_and_their_parallel_coordinates(swept):
    folder, _ = swept
    port, log = free_port(), folder / "ui.log"
    best = read_json(folder / "runs/demo/summary.json")["best"]["params"]
    with chromium_page() as browser, running([*FACETASKS, "ui", folder / "runs/demo", "--port", port], log):
        wait_for(lambda: listens(port))
        links = dict(re.findall(r"(Configurations|Parallel coordinates): (\S+)", log.read_text()))
        browser.goto(links["Configurations"])
        browser.get_by_text("4 matching runs").wait_for()
        first = browser.locator('.ag-row[row-index="0"]').get_by_text("window_size=")
        assert first.text_content() == f"window_size={best['model.window_size']} lr={best['train.lr']}"
        browser.goto(links["Parallel coordinates"])
        browser.locator(".axis-title").first.wait_for()
        assert {"model.window_size", "train.lr", "adjusted_score"} <= set(
            browser.locator(".axis-title").all_text_contents()
        )
