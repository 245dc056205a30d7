"""A report's account of the search: the leaderboard, the heat map, and the failures."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from facetasks.data.dataset import natural_order
from facetasks.exhibits import Chart, Exhibit, Marked, Note, Table, Value
from facetasks.exhibits.charts import BLUE, GREY, ORANGE, clipped, keyed, named_dots, number
from facetasks.report.console.board import reading_order
from facetasks.report.html.ranking import COLLAPSED, COLLAPSED_MEANS, Entry, marks_explained, ranking
from facetasks.report.html.results_table import metric_words
from facetasks.report.names import configuration_name, fold_name, fold_noun, name_columns
from facetasks.results.records import Cell
from facetasks.results.snapshot import Snapshot

MAX_DRAWN_RIVALS, MAX_LISTED = 15, 5
STRONGEST_AT = 1.5  # times the best score of a column
VERDICT_COLOURS = {"tie": BLUE, "worse": ORANGE, "undecided": GREY}


def leaderboard(snapshot: Snapshot) -> Iterator[Exhibit]:
    entries, rows = ranking(snapshot), []
    headings, names = name_columns(snapshot)
    for entry in entries:
        paired: list[Value] = [None] * 5
        if rival := entry.rival:
            paired = [rival.difference, *(rival.interval or (None, None)), rival.verdict, rival.fits_to_settle]
        rows.append(
            [entry.place, *names[entry.index], entry.state, entry.fits, entry.marked_score, *paired, entry.row.id]
        )
    outcome = ["state", "fits", "score", "difference", "95% low", "95% high", "verdict", "fits to settle", "config"]
    yield Table(
        name="leaderboard",
        title=f"Leaderboard: {metric_words(snapshot.metric)} in {snapshot.unit}",
        note="Lower is better. The difference is from the best configuration that has all its fits, over all folds. "
        + marks_explained(entries),
        columns=["#", *headings, *outcome],
        rows=rows,
    )
    rivals = [entry for entry in entries if entry.rival]
    shown = [entry for rank, entry in enumerate(rivals) if rank < MAX_DRAWN_RIVALS or entry.row.control]
    if any(entry.rival and entry.rival.interval for entry in shown):
        yield _intervals(snapshot, shown)


def _intervals(snapshot: Snapshot, entries: list[Entry]) -> Chart:
    data: list[dict[str, Any]] = [
        {"rival": f"#{entry.place} {entry.name}", "difference": rival.difference}
        | dict(zip(("95% low", "95% high"), rival.interval or (), strict=False))
        | {"unit": snapshot.unit, "verdict": rival.verdict}
        for entry in entries
        if (rival := entry.rival)
    ]
    x = number("difference", f"worse than the best by, {snapshot.unit}", zero=True)
    colour = keyed("verdict", VERDICT_COLOURS) | {"legend": {"direction": "horizontal"}}
    return Chart(
        name="paired-intervals",
        title="How far the closest rivals are behind",
        note="A bar is a paired 95% interval. Where it reaches below zero, the rival may be the better one.",
        data=data,
        panels=[named_dots("rival", len(data), x, ("95% low", "95% high"), colour)],
    )


def heat_map(snapshot: Snapshot) -> Iterator[Exhibit]:
    table, columns = snapshot.table(), reading_order(snapshot)
    cells = {(cell.config, cell.fold, cell.seed): cell for cell in snapshot.cells}
    best = np.fmin.reduce(table.scores, axis=0, initial=np.inf)
    has_fits = table.started[:, : len(columns)].any(axis=1)
    rows, shades = [], {}
    headings, names = name_columns(snapshot)
    for line, entry in enumerate(entry for entry in ranking(snapshot) if has_fits[entry.index]):
        start: list[Value] = [entry.place, *names[entry.index]]
        rows.append([*start, *(_score(cells.get((entry.row.id, *column))) for column in columns)])
        for at, column in enumerate(map(table.columns.index, columns), len(start)):
            if not np.isnan(score := table.scores[entry.index, column]):
                shades[line, at] = float(np.interp(score, [best[column], best[column] * STRONGEST_AT], [0, 1]))
    baselines = {(cell.fold, cell.seed): cell.baseline for cell in snapshot.cells}
    column_is = (
        f"a held-out {fold_noun(snapshot)}{', and a seed' if len(snapshot.settings['search.seeds']) > 1 else ''}"
    )
    yield Table(
        name="heat-map",
        title=f"Every fit's score, in {snapshot.unit}",
        note=f"A column is {column_is}. A stronger blue is further above the best of its column. An empty cell was "
        f"never trained: the race dropped its row, or the sweep has not reached it. {_marks(snapshot.cells)}",
        columns=["#", *headings, *(fold_name(snapshot, *column) for column in columns)],
        rows=[*rows, ["baseline", *[None] * len(headings), *map(baselines.get, columns)]],
        shades=shades,
    )


def screening(snapshot: Snapshot) -> Iterator[Exhibit]:
    if not (cells := {(cell.config, cell.fold): cell for cell in snapshot.screening}):
        return
    used = {cell.fold for cell in snapshot.screening}
    groups = [group for group in snapshot.groups if group.name in used]
    headings, names = name_columns(snapshot)
    members = "; ".join(
        f"{g.name.strip('()')}: {clipped(', '.join(sorted(g.folds, key=natural_order)), 80)}" for g in groups
    )
    yield Table(
        name="screening",
        title=f"Screening fits, in {snapshot.unit}",
        note="Each holds out a third of the folds, so it has less data and scores worse. They choose who gets "
        f"every fold, and are no part of the winner's score. Held out in {members}. {_marks(snapshot.screening)}",
        columns=["#", *headings, *(group.name.strip("()") for group in groups)],
        rows=[
            [entry.place, *names[entry.index], *(_score(cells.get((entry.row.id, group.name))) for group in groups)]
            for entry in ranking(snapshot)
        ],
    )


def failures(snapshot: Snapshot) -> Iterator[Exhibit]:
    names = {row.id: configuration_name(row) for row in snapshot.rows}
    causes: dict[tuple[str, str], list[Cell]] = {}
    for cell in snapshot.fits:
        if cell.status in ("failed", "diverged", "collapsed"):
            cause = cell.error or "It ignores the image: its answers score as well on the wrong faces."
            causes.setdefault((cell.status, cause), []).append(cell)
    if not causes:
        yield Note("No fit failed, diverged or collapsed.")
        return

    def listed(cells: list[Cell]) -> str:
        fits = sorted(f"{names[cell.config]} on {fold_name(snapshot, cell.fold, cell.seed)}" for cell in cells)
        if len(fits) > MAX_LISTED:
            fits = [*fits[:MAX_LISTED], "and more"]
        return "; ".join(fits)

    yield Table(
        name="failures",
        title="Failures and their causes",
        columns=["status", "fits", "cause", "where"],
        rows=[[status, len(cells), cause, listed(cells)] for (status, cause), cells in sorted(causes.items())],
    )


def _score(cell: Cell | None) -> Value:
    if cell is None:
        return None
    if cell.status == "collapsed" and cell.score is not None:
        return Marked(cell.score, COLLAPSED)
    return cell.score if cell.status == "finished" else cell.status


def _marks(cells: list[Cell]) -> str:
    return COLLAPSED_MEANS if any(cell.status == "collapsed" for cell in cells) else ""
