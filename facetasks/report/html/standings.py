"""A report's account of the search: the leaderboard, the heat map, and the failures."""

from collections.abc import Iterator

import numpy as np

from facetasks.data.dataset import natural_order
from facetasks.exhibits import Exhibit, Note, Picture, Table, Value
from facetasks.exhibits.plotting import BLUE, GREY, ORANGE, clipped, panels, png
from facetasks.report.console.board import ENDINGS, reading_order, row_order
from facetasks.report.names import configuration_name, fold_name, name_columns, row_states, state_text
from facetasks.results.records import Cell
from facetasks.results.snapshot import Snapshot
from facetasks.search.race import race
from facetasks.search.race.verdict import Rival, assess

MAX_DRAWN_RIVALS, MAX_LISTED = 15, 5
DARKEST_AT = 1.5  # times the best score of a column
VERDICT_COLOURS = {"tie": BLUE, "worse": ORANGE, "undecided": GREY}


def leaderboard(snapshot: Snapshot) -> Iterator[Exhibit]:
    table = snapshot.table()
    verdict, states, adjusted = assess(table), row_states(snapshot, table), race.adjusted_scores(table)
    rivals = {rival.row: rival for rival in verdict.rivals} if verdict else {}
    order, rows = row_order(snapshot, table), []
    headings, names = name_columns(snapshot)
    for place, index in enumerate(order, 1):
        row, rival = snapshot.rows[index], rivals.get(index)
        paired: list[Value] = [rival.difference, *(rival.interval or (None, None)), rival.verdict] if rival else []
        score = None if table.out[index] or np.isnan(adjusted[index]) else float(adjusted[index])
        state = state_text(row, states[index])
        fits = int((~np.isnan(table.scores[index])).sum())
        to_settle = rival.fits_to_settle if rival else None
        rows.append([place, *names[index], state, fits, score, *(paired or [None] * 4), to_settle, row.id])
    outcome = ["state", "fits", "score", "difference", "95% low", "95% high", "verdict", "fits to settle", "config"]
    yield Table(
        name="leaderboard",
        title=f"Leaderboard: {snapshot.metric} in {snapshot.unit}",
        note="A row that lacks some fits has an estimated score, from those it has and from its screening fits. "
        "The difference is from the winner, over all folds.",
        columns=["#", *headings, *outcome],
        rows=rows,
    )
    shown = [(place, rivals[index]) for place, index in enumerate(order, 1) if index in rivals]
    shown = [pair for rank, pair in enumerate(shown) if rank < MAX_DRAWN_RIVALS or table.controls[pair[1].row]]
    if any(rival.interval for _, rival in shown):
        yield _intervals(snapshot, shown)


def _intervals(snapshot: Snapshot, rivals: list[tuple[int, Rival]]) -> Picture:
    figure, (panel,) = panels(height=0.7 + 0.24 * len(rivals))
    for line, (_, rival) in enumerate(rivals):
        panel.plot(rival.interval or (), [line] * len(rival.interval or ()), color=VERDICT_COLOURS[rival.verdict])
        panel.plot(rival.difference, line, "o", color=VERDICT_COLOURS[rival.verdict])
    panel.axvline(0, color="black", linewidth=0.8)
    names = [f"{clipped(configuration_name(snapshot.rows[rival.row]), 64)}  #{place}" for place, rival in rivals]
    panel.set_yticks(range(len(rivals)), names)
    panel.set(ylim=(len(rivals) - 0.5, -0.5), xlabel=f"worse than the best by, {snapshot.unit}")
    return Picture(
        name="paired-intervals",
        title="Paired 95% intervals",
        note="Orange is worse, blue is a tie, and grey is undecided.",
        png=png(figure),
    )


def heat_map(snapshot: Snapshot) -> Iterator[Exhibit]:
    table, columns = snapshot.table(), reading_order(snapshot)
    cells = {(cell.config, cell.fold, cell.seed): cell for cell in snapshot.cells}
    best = np.fmin.reduce(table.scores, axis=0, initial=np.inf)
    has_fits = table.started[:, : len(columns)].any(axis=1)
    order = [(place, index) for place, index in enumerate(row_order(snapshot, table), 1) if has_fits[index]]
    rows, shades = [], {}
    headings, names = name_columns(snapshot)
    for line, (place, index) in enumerate(order):
        row = snapshot.rows[index]
        start: list[Value] = [place, *names[index]]
        rows.append([*start, *(_score(cells.get((row.id, *column))) for column in columns)])
        for at, column in enumerate(map(table.columns.index, columns), len(start)):
            if not np.isnan(score := table.scores[index, column]):
                shades[line, at] = float(np.interp(score, [best[column], best[column] * DARKEST_AT], [0, 1]))
    baselines = {(cell.fold, cell.seed): cell.baseline for cell in snapshot.cells}
    yield Table(
        name="heat-map",
        title="Every fold",
        note="Darker is further above the best of its column. An empty cell was never trained: the race dropped its "
        "row, or the sweep has not reached it. A score marked ! ignores the image.",
        columns=["#", *headings, *(fold_name(snapshot, *column) for column in columns)],
        rows=[*rows, ["baseline", *[None] * len(headings), *map(baselines.get, columns)]],
        shades=shades,
    )


def screening(snapshot: Snapshot) -> Iterator[Exhibit]:
    if not (cells := {(cell.config, cell.fold): cell for cell in snapshot.screening}):
        return
    table, used = snapshot.table(), {cell.fold for cell in snapshot.screening}
    groups = [group for group in snapshot.groups if group.name in used]
    headings, names = name_columns(snapshot)
    members = "; ".join(
        f"{g.name.strip('()')}: {clipped(', '.join(sorted(g.folds, key=natural_order)), 80)}" for g in groups
    )
    yield Table(
        name="screening",
        title="Screening fits",
        note="Each holds out a third of the folds, so it has less data and scores worse. They choose who gets "
        f"every fold, and are no part of the winner's score. Held out in {members}.",
        columns=["#", *headings, *(group.name.strip("()") for group in groups)],
        rows=[
            [place, *names[index], *(_score(cells.get((snapshot.rows[index].id, group.name))) for group in groups)]
            for place, index in enumerate(row_order(snapshot, table), 1)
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
    if cell.status == "collapsed":
        return f"{cell.score:.2f}!"
    return cell.score if cell.status == "finished" else ENDINGS.get(cell.status, cell.status)
