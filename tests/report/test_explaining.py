"""A report says what its fits show and no more, and holds what it takes to run the sweep again."""

import re
import shlex
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import typer

from facetasks.cli.app import app
from facetasks.exhibits import Note
from facetasks.gaze.figures import per_person
from facetasks.gaze.task import GazeTask
from facetasks.report.answer import answer
from facetasks.report.html.evidence import evidence_of, featured, read_entry
from facetasks.report.html.parts.cards import answer_cards
from facetasks.report.html.parts.face_pictures import arrow_scale
from facetasks.report.html.parts.parameters import parameter_effects
from facetasks.report.html.parts.time_spent import time_by_activity
from facetasks.report.html.vega import drawing
from facetasks.report.names import configuration_name
from facetasks.results.snapshot import Spent
from facetasks.results.usage import Usage
from facetasks.search.space.space import load_space
from tests.report.support import HOSTILE, tables
from tests.simulated.driving import driver_of


def named(page, name):
    return next(exhibit for exhibit in page.exhibits if getattr(exhibit, "name", None) == name)


def with_a_tie(snapshot):
    """The second best gets the winner's scores, nearly, and lacks one fit."""
    best, second = (snapshot.rows[index] for index in snapshot.table().ranking()[:2])
    scores = {(cell.fold, cell.seed): cell.score for cell in snapshot.cells if cell.config == best.id}
    cells = [
        cell.replace(score=scores[cell.fold, cell.seed] * 1.001, status="finished")
        if cell.config == second.id
        else cell
        for cell in snapshot.cells
        if (cell.config, cell.fold, cell.seed) != (second.id, *snapshot.columns[-1])
    ]
    return snapshot.replace(cells=cells), configuration_name(second)


def test_a_tie_is_named_and_stands_in_the_per_person_table_though_it_lacks_a_fit(seeds_sweep):
    snapshot, name = with_a_tie(seeds_sweep[1])
    card = answer_cards(snapshot)[2]
    assert card.headline == "Tied with 1 rival" and card.lines[1].startswith(name) and card.lines[1].endswith("tie.")
    models = [read_entry(seeds_sweep[0], snapshot, entry) for entry in featured(snapshot)]
    rows = {row["model"]: row for row in tables(per_person(evidence_of(snapshot, models)))["per-person"]}
    assert rows[f"{name} (29 of 30 fits)"]["mean"] is None and rows[f"{name} (29 of 30 fits)"]["p00"] > 0


def test_the_answer_marks_a_collapsed_rival_and_does_not_advise_training_a_collapsed_winner(seeds_sweep, tmp_path):
    snapshot = seeds_sweep[1]
    assert f"{HOSTILE} (collapsed): +" in "\n".join(answer(snapshot))
    winner = snapshot.rows[snapshot.table().ranking()[0]]
    cells = [cell.replace(status="collapsed") for cell in snapshot.cells if cell.config == winner.id]
    first, worth, _, last = answer_cards(snapshot.replace(rows=[winner], cells=cells, path=str(tmp_path / "no curves")))
    assert first.headline == "Best (collapsed)" and first.is_warning and worth.is_warning
    assert last.command.startswith("facetasks show")


def test_too_few_fits_show_no_importance(seeds_sweep):
    snapshot = seeds_sweep[1]
    rows, first = snapshot.rows[:4], snapshot.columns[0]
    cells = [cell for cell in snapshot.cells if (cell.fold, cell.seed) == first and cell.config in {r.id for r in rows}]
    note, chart = parameter_effects(snapshot.replace(rows=rows, cells=cells))
    assert note == Note("There are too few fits to tell which settings matter.")
    assert not any("median" in point for point in chart.data)


def test_a_learning_rate_lies_on_a_log_axis(seeds_sweep):
    snapshot, rates = seeds_sweep[1], [1e-5, 1e-4, 1e-2, 1e-5, 1e-4, 1e-2]
    rows = [row.replace(params={"train.lr": rate}) for row, rate in zip(snapshot.rows, rates, strict=True)]
    *_, chart = parameter_effects(snapshot.replace(rows=rows))
    labels = re.findall(r"translate\(([\d.]+),[^>]*>0\.0+1<", drawing(chart).svg.decode())
    low, middle, high = map(float, labels)
    assert high - middle == pytest.approx(2 * (middle - low), rel=0.01)


def test_the_worst_faces_are_of_every_person_and_no_arrow_leaves_its_tile(gaze_page, gaze_store):
    worst = named(gaze_page, "best-and-worst").rows["The worst"]
    assert set(Counter(tile.sample.rstrip("0123456789")[:2] for tile in worst).values()) == {2}
    assert [tile.error for tile in worst] == sorted((tile.error for tile in worst), reverse=True)
    sideways = replace(gaze_store.labels[np.arange(2)], label=np.radians([[0, 90], [10, 10]]))
    marks = GazeTask().marks(sideways)
    assert np.abs(marks - 0.5).max() > 0.5 > np.abs(marks - 0.5).max() * arrow_scale(marks, 1)
    assert arrow_scale(marks[1:], 1) == 1


def test_its_space_is_the_same_sweep_and_its_commands_parse(gaze_sweep, gaze_page, tmp_path):
    (tmp_path / "space.yaml").write_bytes(dict(gaze_page.files())["space.yaml"])
    shutil.copytree(gaze_sweep[0].storage.url, tmp_path / "runs")
    with driver_of(load_space(str(tmp_path / "space.yaml"), [f"storage={tmp_path / 'runs'}"])) as driver:
        assert driver.next_fit() is None
        assert {cell.key for cell in driver.snapshot("finished").cells} == {cell.key for cell in gaze_sweep[1].cells}
    lines = [shlex.split(line, comments=True) for line in named(gaze_page, "commands").text.splitlines()]
    commands = typer.main.get_command(app).commands
    given = {name: commands[name].make_context(name, rest).params for _, name, *rest in filter(None, lines)}
    assert list(given) == ["sweep", "train", "fit", "ui"] and given["fit"]["fold"] == gaze_sweep[1].columns[0][0]
    found = tables(gaze_page.exhibits)
    assert found["ranges"][1] == {
        "setting": "train.lr",
        "values": "0.003, 1000.0",
        "best": "0.003",
        "at an edge": "lowest tried",
    }
    settings = {row["setting"]: row["value"] for row in found["settings"]}
    assert (settings["data"], settings["train.epochs"]) == (gaze_sweep[1].settings["data"], "2")


def test_it_says_where_the_time_went_if_that_was_measured(seeds_sweep):
    usage = Usage(images=90_000, seconds={"score": 10, "train": 60}, memory=2 * 10**9, gpu_samples=4, gpu_busy_sum=3)
    snapshot = seeds_sweep[1].replace(spent=Spent(usage=usage, slot_seconds=100))
    (table,) = time_by_activity(snapshot)
    assert [(row[0].split()[0], *row[1:]) for row in table.rows] == [
        ("training", 60, 60),
        ("idle,", 30, 30),
        ("scoring", 10, 10),
    ]
    assert all(
        said in table.note for said in ("1,500 images a second", "peak memory 2.0 GB a worker;", "GPUs 75% busy")
    )
    assert list(time_by_activity(snapshot.replace(spent=Spent()))) == []
