"""Whole reports of real sweeps."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from facetasks.catalog import TASKS
from facetasks.cli.report import report
from facetasks.exhibits import Chart, Gallery, Note, Picture
from facetasks.exhibits.plotting import panels, png
from facetasks.report.html import sweep_page as pages
from facetasks.report.html.parts.time_spent import compute, seconds_saved
from facetasks.report.html.vega import library
from facetasks.report.html.writing import report_on_sweep, write_report
from facetasks.report.summary import results_csv
from tests.commands import read_json
from tests.report.support import AWKWARD, tables
from tests.test_manual import examples


def changed(snapshot, **settings):
    return snapshot.model_copy(update={"settings": snapshot.settings | settings})


def names(page):
    return {exhibit.name for exhibit in page.exhibits if not isinstance(exhibit, Note)}


def test_a_gaze_report_has_every_part_and_the_sweeps_own_numbers(gaze_sweep, gaze_page):
    folder, snapshot = gaze_sweep
    best, found = read_json(folder.root / "summary.json")["best"], tables(gaze_page.exhibits)
    assert gaze_page.missing == []
    assert names(gaze_page) == {
        *(
            "leaderboard",
            "paired-intervals",
            "heat-map",
            "importance",
            "parameter-effects",
            "learning-curves",
            "failures",
        ),
        *("per-person", "error-by-direction", "difference-by-direction", "calibration"),
        *("best-and-worst", "feature-maps-1", "time"),
        *("commands", "ranges", "settings", "space"),
    }
    assert gaze_page.cards[0].headline == f"window_size={best['params']['model.window_size']} lr=0.003"
    assert [row["state"] for row in found["leaderboard"]] == ["winner", "complete", "diverged", "diverged"]
    winners = {cell.fold: cell.score for cell in snapshot.cells if cell.config == best["config"]}
    assert {person: found["per-person"][0][person] for person in AWKWARD} == pytest.approx(winners)
    assert [found["per-person"][row]["mean"] for row in (0, -1)] == pytest.approx([best["score"], best["baseline"]])
    diverged = [row for row in found["failures"] if row["status"] == "diverged"]
    assert sum(row["fits"] for row in diverged) == 6 and all("Lower train.lr" in row["cause"] for row in diverged)


def test_a_report_imports_no_task_that_the_user_has_not_named(gaze_sweep, tmp_path, monkeypatch):
    folder, snapshot = gaze_sweep
    monkeypatch.chdir(tmp_path)
    (tmp_path / "their_task.py").write_text("open('ran', 'w').close()")
    page = pages.sweep_page(folder, snapshot.model_copy(update={"task": "their_task:Task"}), with_faces=True)
    assert "FACETASKS_ALLOW_CODE=their_task:Task" in page.missing[0] and "leaderboard" in names(page)
    assert not (tmp_path / "ran").exists()


def test_a_landmark_report_agrees_with_the_records(landmark_sweep, landmark_page):
    folder, snapshot = landmark_sweep
    found = tables(landmark_page.exhibits)
    assert landmark_page.missing == [] and {"ced", "per-part", "best-and-worst"} <= names(landmark_page)
    records = [
        folder.fits.record(cell.key) for cell in snapshot.cells if cell.config == found["leaderboard"][0]["config"]
    ]
    for column, metric in (("NME inter-pupil", "nme_inter_pupil"), ("FR@0.1", "failure_rate"), ("AUC@0.1", "auc")):
        assert found["metrics"][0][column] == pytest.approx(np.mean([record.metrics[metric] for record in records]))
    assert found["per-subset"][0]["common (8)"] == pytest.approx(np.mean([record.score for record in records]))
    assert any("choosing by them flatters" in caution for caution in landmark_page.cautions)
    assert "published" not in found and Note(
        "No published figure is shown: this copy has 48 of the 3148 train and 8 of the 689 test faces."
    ) in (landmark_page.exhibits)


def test_names_stay_text_in_every_format(gaze_page):
    files = {name: content.decode() for name, content in gaze_page.files() if name.startswith("per-person")}
    assert set(next(csv.reader(files["per-person.csv"].splitlines()))[2:]) == {AWKWARD[0], "'=1+1", AWKWARD[2]}
    assert "| &lt;b&gt;x&lt;/b&gt; |" in files["per-person.md"]
    assert r"| \$\\bad{\$ &amp; a\|b\_ |" in files["per-person.md"]
    assert r"\textless{}b\textgreater{}x" in files["per-person.tex"]
    assert r"\$\textbackslash{}bad\{\$ \& a\textbar{}b\_" in files["per-person.tex"].replace(r" \\ ", " ")


def test_a_report_leaves_the_users_files_among_its_own(gaze_copy):
    gaze_copy[0].write_report_stamp(None, {"report.html": b""})  # of a release that wrote no PDF
    own = ("figure-for-paper.png", "drafts/leaderboard.tex", "learning-curves.pdf")
    mine = [gaze_copy[0].root / "report" / name for name in own]
    for file in mine:
        file.write(b"mine")
    write_report(*gaze_copy, False)
    assert [file.read() for file in mine] == [b"mine"] * 3 and (gaze_copy[0].root / "report/leaderboard.tex").exists()


def test_without_faces_no_picture_of_one_is_left_anywhere(gaze_copy, gaze_page):
    folder, _ = gaze_copy
    root = Path(folder.root.url)
    (root / "report.html").write_bytes(gaze_page.html())
    report([str(root)], no_faces=True)
    plain = [exhibit for exhibit in gaze_page.exhibits if isinstance(exhibit, Chart)]
    galleries = {exhibit.name for exhibit in gaze_page.exhibits if isinstance(exhibit, Gallery)}
    assert galleries == {"best-and-worst", "feature-maps-1"}
    assert (root / "report.html").read_text().count("<img") == len(plain)
    assert {path.name for path in (root / "report").iterdir()} == dict(gaze_page.files()).keys()
    assert {path.stem for path in root.rglob("*.png")} == {chart.name for chart in plain}
    assert not any(b"data:image/jpeg" in path.read_bytes() for path in (root / "report").iterdir())


def test_an_own_tasks_pictures_are_still_drawn_and_those_of_faces_stay_in_the_page(gaze_sweep, monkeypatch):
    def own(evidence):
        figure, (panel,) = panels(height=1)
        panel.set(title=AWKWARD[2])  # no formula, in the house style
        yield Picture(name="own", title="Own", png=(image := png(figure)))
        yield Picture(name="own-faces", title="Own faces", png=image, shows_faces=True)

    monkeypatch.setattr(pages, "TASKS", {})
    monkeypatch.setattr(type(TASKS["gaze"]), "analyses", lambda self: {"Own": own})
    monkeypatch.setattr(pages, "face_parts", lambda *_: {})
    for with_faces, pictures in ((True, 2), (False, 1)):
        page = pages.sweep_page(*gaze_sweep, with_faces=with_faces)
        assert page.missing == [] and page.html().count(b'src="data:image/png') == pictures
        assert [name for name, _ in page.files() if name.startswith("own")] == ["own.png"]


def test_under_a_limit_on_addresses_charts_are_left_out_and_the_process_lives():
    code = "import resource, facetasks; resource.setrlimit(resource.RLIMIT_AS, (30 * 10**9,) * 2)\n"
    code += "from facetasks.exhibits import Chart\nfrom facetasks.report.html.page import drawn\n"
    code += "print(drawn({'It': lambda: [Chart(name='a', title='', data=[], panels=[{'mark': 'point'}])]}))"
    assert "without that limit" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize(
    ("gone", "said", "lost"),
    [
        ("weights", "its weights are not in", {"feature-maps-1"}),
        ("data", "does not exist", {"feature-maps-1", "best-and-worst"}),
        ("other data", "no longer the data", {"feature-maps-1", "best-and-worst"}),
    ],
)
def test_what_is_gone_is_named_and_the_rest_is_drawn(gaze_copy, gaze_page, gaze_store, gone, said, lost):
    folder, snapshot = gaze_copy
    if gone == "weights":
        shutil.rmtree((folder.fits.root / gone).url)
    else:
        snapshot = changed(snapshot, data=str(gaze_store.path if gone == "other data" else folder.root / "absent"))
    page = pages.sweep_page(folder, snapshot, with_faces=True)
    assert names(gaze_page) - names(page) == lost
    assert page.missing and all(said in note for note in page.missing)


def test_the_state_alone_still_gives_the_answer(gaze_copy, gaze_page):
    folder, snapshot = gaze_copy
    for name in ("predictions", "records"):
        shutil.rmtree((folder.fits.root / name).url)
    page = pages.sweep_page(folder, snapshot, with_faces=True)
    assert page.cards[:3] == gaze_page.cards[:3] and "leaderboard" in names(page)
    assert len(page.missing) == 2 and all("gone" in note for note in page.missing)


@pytest.mark.parametrize("cells", [0, 1])
def test_a_sweep_that_has_hardly_begun_has_a_report(gaze_copy, cells):
    folder, snapshot = gaze_copy
    begun = snapshot.model_copy(update={"cells": snapshot.cells[:cells], "phase": "running"})
    page = pages.sweep_page(folder, begun, with_faces=False)
    assert page.missing == [] and page.cards[0].headline == "None" and b"no winner" in page.html()


def test_it_is_drawn_again_only_when_something_changed_and_never_raises(gaze_copy, caplog):
    folder, snapshot = gaze_copy
    snapshot, page = changed(snapshot, **{"report.faces": False}), Path(folder.root.url, "report.html")
    write_report(folder, snapshot, with_faces=False)
    written = page.stat().st_mtime_ns
    again = {"updated": 1, "reused": 12, "cells": snapshot.cells[::-1]}
    report_on_sweep(folder, snapshot.model_copy(update=again), None)
    assert page.stat().st_mtime_ns == written
    shutil.rmtree(page.with_name("report"))
    page.with_name("report").touch()  # a file, where the figures need a folder
    report_on_sweep(folder, snapshot.model_copy(update={"cells": []}), None)
    assert "The results are safe" in caplog.text and "no winner" in page.read_text()


def test_the_saving_is_what_the_dropped_rows_would_have_taken(gaze_sweep):
    _, snapshot = gaze_sweep
    kept, dropped = (row for row in snapshot.rows if row.params["train.lr"] < 1)
    cells = [cell.model_copy(update={"seconds": 60}) for cell in snapshot.cells if cell.config == kept.id]
    cells.append(cells[0].model_copy(update={"config": dropped.id, "seconds": 90}))
    raced = snapshot.model_copy(update={"rows": [kept, dropped], "cells": cells})
    assert seconds_saved(snapshot) == 0 and seconds_saved(raced) == 180
    (note,) = compute(raced)
    assert "4 min over 4 fits" in note.text and "3 min, or 40%" in note.text


def test_results_keep_a_formula_as_text_and_a_negative_setting_as_a_number(gaze_sweep):
    _, snapshot = gaze_sweep
    rows = [row.model_copy(update={"params": row.params | {"train.lr": -0.5}}) for row in snapshot.rows]
    fits = list(csv.DictReader(results_csv(snapshot.model_copy(update={"rows": rows})).splitlines()))
    assert {fit["train.lr"] for fit in fits} == {"-0.5"}
    assert "'=1+1" in {fit["fold"] for fit in fits}


def test_the_manuals_own_chart_is_drawn(gaze_sweep, monkeypatch):
    namespace = {}
    exec(examples("extending.md", "python")[2], namespace)
    monkeypatch.setattr(pages, "task_named", lambda name: namespace["Charted"]())
    page = pages.sweep_page(*gaze_sweep, with_faces=False)
    people = csv.DictReader(dict(page.files())["error-by-person.csv"].decode().splitlines())
    scores = tables(page.exhibits)["per-person"][0]
    assert page.missing == [] and sorted(float(row["error"]) for row in people) == sorted(map(scores.get, AWKWARD))


def test_a_cache_that_cannot_be_written_costs_no_chart(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "file/cache"))
    assert b"vegaEmbed" in library.__wrapped__()
