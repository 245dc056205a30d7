"""What a reader sees in MLflow's UI, in Chromium: of a real sweep, and of made-up ones of other kinds."""

import json
import re
from pathlib import Path

import pytest

from facetasks.runtime.tracking.ui import describe_links
from tests.browser import chromium_page
from tests.commands import FACETASKS, facetasks, free_port, listens, mlflow_runs, read_json, running, wait_for
from tests.report.support import SMALL
from tests.simulated import sweep as simulated
from tests.tracking.support import TWO, tracked

pytestmark = pytest.mark.slow
MARKUP = "<img src=x> **a** [b](c) @d _e_ `f` www.g.h"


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


class Reader:
    """A browser, and `facetasks ui` on a storage."""

    def __init__(self, page, storage, address):
        self.page, self.storage, self.address = page, storage, address

    def open(self, sweep, link):
        lines = describe_links(f"sqlite:///{self.storage}/mlflow.db", f"{self.storage}/{sweep}", self.address)
        self.page.goto("about:blank")
        self.page.set_viewport_size({"width": 1280, "height": 2200 if link == "Charts" else 900})  # it draws lazily
        self.page.goto(dict(line.split(": ") for line in lines)[link])

    def row(self, number):
        """Its cells by their columns, of which the table draws only those on the screen or near it."""
        cells = self.page.locator(f'.ag-row[row-index="{number}"] .ag-cell')
        cells.and_(self.page.locator('[col-id*="outcome"]')).wait_for()
        read = "cells => cells.map(c => [c.getAttribute('col-id').split('`')[1], c.innerText.split('\\n').pop()])"
        return dict(cells.evaluate_all(read))

    def chart(self, title):
        return self.page.get_by_test_id("experiment-view-compare-runs-card").filter(has_text=title).first

    def axes(self):
        labels = self.chart("Parallel Coordinates").locator(".dimension .label")
        labels.first.wait_for()
        return labels.all_text_contents()

    def drawn(self, title, marks):
        found = self.chart(title).locator(marks)
        found.first.wait_for(state="attached")
        return len(set(found.evaluate_all("paths => paths.map(path => path.getAttribute('d'))")))


@pytest.fixture(scope="module")
def reader(swept):
    folder, port = swept[0], free_port()
    with chromium_page() as page, running([*FACETASKS, "ui", folder / "runs/demo", "--port", port], folder / "ui.log"):
        wait_for(lambda: listens(port))
        page.set_viewport_size({"width": 1280, "height": 900})
        yield Reader(page, folder / "runs", f"http://127.0.0.1:{port}")


def test_the_home_page_and_the_printed_links_lead_to_the_answer(swept, reader):
    page, best = reader.page, read_json(reader.storage / "demo/summary.json")["best"]
    name = f"window_size={best['params']['model.window_size']} lr={best['params']['train.lr']}"
    page.goto(reader.address)
    page.get_by_role("link", name="demo", exact=True).click()
    page.get_by_text("matching runs").wait_for()  # and not LLM traces
    page.get_by_text(f"{name}, with angular_error {best['score']:.2f} degrees").wait_for()
    links = dict(re.findall(r"(Configurations|Charts): (\S+)", (swept[0] / "ui.log").read_text()))
    page.goto(links["Configurations"])
    page.get_by_text("4 matching runs").wait_for()
    first = reader.row(0)
    assert (first["Run Name"], first["outcome"].split(";")[0]) == (name, "winner")
    assert float(first["score"]) == pytest.approx(best["score"])
    assert first["model.window_size"] == str(best["params"]["model.window_size"])
    page.goto(links["Charts"])
    assert reader.axes() == ["model.window_size", "train.lr", "adjusted_score"]


def test_configurations_of_several_seeds_overlay_by_epoch_and_by_person(reader):
    tracked("demo", f"storage={reader.storage}", "name=seeds", *TWO, "search.seeds=2", "search.race=false")
    reader.open("seeds", "Charts")
    assert reader.drawn("held_out_score/mean: 4 fits", ".scatterlayer .js-line") == 2
    assert reader.drawn("score/p1 vs score/p2", ".barlayer .point path") == 4


def test_a_running_sweep_shows_its_standing(reader):
    tracked("demo", f"storage={reader.storage}", "name=running", *TWO, "train.epochs=5", most_fits=1)
    reader.open("running", "Configurations")
    reader.page.get_by_text("Running: 1 fit done, 1 running; best so far").wait_for()
    first = reader.row(0)
    assert first["outcome"] == "running: 1 of 2 fits" and float(first["adjusted_score"]) > 0


def test_a_landmark_sweep_has_its_own_axes_and_a_users_text_stays_text(reader, landmark_store, tmp_path):
    space = {
        "task": "landmarks",
        "model": {"size": "debug", "image_size": 64},
        "search": {"race": False},
        "rows": [{"name": MARKUP, "train.lr": 3e-3}],
        "space": {"model.tcam.stages": [[], [3, 4]], "train.lr": [1e-4]},
    }
    (tmp_path / "points.yaml").write_text(json.dumps(space))
    tracked(str(tmp_path / "points.yaml"), f"storage={reader.storage}", f"data={landmark_store.path}", "train.epochs=2")
    reader.open("points", "Charts")
    assert reader.axes() == ["model.tcam.stages", "train.lr", "adjusted_score"]
    assert reader.drawn("held_out_score/mean: 1 fit", ".scatterlayer .js-line") == 3
    note = reader.page.get_by_text(f"Winner: {MARKUP}, with nme_inter_ocular")
    assert note.locator("*").all_text_contents() == ["Configurations", "Charts", "Report"]


def test_the_best_of_200_configurations_comes_first(reader, tmp_path):
    store = simulated.write_store(tmp_path / "store", people=15, faces=2)
    settings = simulated.overrides(store, reader.storage, 200, epochs=2)
    snapshot = tracked(
        "gaze", *settings, "name=large", *simulated.grid(20, 10), "model.window_size=2", "model.size=debug"
    )
    assert len(snapshot.rows) == 200
    reader.open("large", "Configurations")
    first, second = reader.row(0), reader.row(1)
    assert first["outcome"] == "winner" and "dropped after screening" in second["outcome"]
    reader.open("large", "Charts")
    assert reader.axes() == ["train.lr", "train.backbone_lr", "adjusted_score"]
    assert reader.drawn("train_loss/screening", ".scatterlayer .js-line") > 1


def test_a_registered_model_says_what_it_takes_gives_and_scored(swept, reader):
    facetasks("train", "runs/demo", "resources.ray_train=false", cwd=swept[0])
    score = read_json(reader.storage / "demo/summary.json")["best"]["score"]
    reader.page.goto(f"{reader.address}/#/models/demo/versions/1")
    for words in (f"angular_error (degrees) {score:.2f}", "uint8 RGB faces", "pitch and yaw in degrees", "144 faces"):
        reader.page.get_by_text(words).first.wait_for(state="attached")
    reader.page.get_by_role("link", name="Its sweep").wait_for(state="attached")
    reader.page.get_by_text("Inputs (1)").click()
    reader.page.get_by_role("cell", name="crops").wait_for()
