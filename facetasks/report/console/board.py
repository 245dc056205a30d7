"""The configuration x fold table."""

import numpy as np
from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from facetasks.data.dataset import natural_order
from facetasks.report.names import (
    collapsed_fits,
    configuration_name,
    count,
    duration,
    fold_name,
    name_columns,
    row_states,
    state_text,
)
from facetasks.results.records import SCORED, Cell
from facetasks.results.score_table import Column, ScoreTable
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.race import race

STATE_STYLES = {
    "winner": "bold green",
    "dropped": "dim",
    "stopped": "dim",
    "diverged": "red",
    "failed": "red",
}
LEGEND = {
    "collapsed": "! ignores the image",
    "running": "n/m epochs done",
    "stopped": "stop: stopped early, losing",
    "diverged": "div: diverged",
}
ENDINGS = {"stopped": "stop", "diverged": "div", "failed": "fail"}


def row_order(snapshot: Snapshot, table: ScoreTable) -> list[int]:
    """The best first. Once a sweep is over, the complete rows come before the others."""
    return race.best_first(table, complete_first=snapshot.phase != "running")


def reading_order(snapshot: Snapshot) -> list[Column]:
    return sorted(snapshot.columns, key=lambda column: (column[1], natural_order(column[0])))


def board(snapshot: Snapshot, max_rows: int, width: int) -> Group:
    """The best rows first. Where the folds do not fit in `width`, each shrinks to a mark."""
    table = snapshot.table()
    states, adjusted = row_states(snapshot, table), race.adjusted_scores(table)
    cells = {(cell.config, cell.fold, cell.seed): cell for cell in snapshot.cells}
    columns, order = reading_order(snapshot), row_order(snapshot, table)
    busy = [index for index in order[max_rows:] if table.running[index].any() or table.controls[index]][: max_rows // 2]
    order = order[: max_rows - len(busy)] + busy
    baselines = {(cell.fold, cell.seed): cell.baseline for cell in snapshot.cells}
    screening: dict[str, list[Cell]] = {}
    for cell in snapshot.screening:
        screening.setdefault(cell.config, []).append(cell)
    extra = ["screened"] if screening else []
    (headings, names), collapsed = name_columns(snapshot), collapsed_fits(snapshot, table)
    known = [baselines.get(column) for column in columns]

    def build(numbers: bool) -> Table:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
        folds = [fold_name(snapshot, *column) for column in columns] if numbers else ["folds"]
        for title in [*headings, *extra, *folds, "mean"]:
            grid.add_column(Text(title), justify="right", no_wrap=True)
        grid.add_column("", no_wrap=True)
        for index in order:
            row = snapshot.rows[index]
            own = [cells.get((row.id, *column)) for column in columns]
            values = [Text(name or "-") for name in names[index]]
            scores = [_number(cell) for cell in own] if numbers else [Text("".join(map(_mark, own)))]
            known_mean = not (table.out[index] or np.isnan(adjusted[index]))
            mean = f"{'' if table.complete[index] else '~'}{adjusted[index]:.2f}" if known_mean else ""
            state = states[index]
            if state == "racing":
                state = "training" if table.running[index].any() else "waiting"
            state = state_text(row, state) + (", ignores the image" if collapsed[row.id] else "")
            marks = [Text("".join(map(_mark, screening.get(row.id, []))))] if screening else []
            grid.add_row(*values, *marks, *scores, mean, state, style=STATE_STYLES.get(states[index]))
        floor = [f"{value:.2f}" if value else "" for value in known] if numbers else [""]
        mean = f"{np.mean(known):.2f}" if None not in known else ""  # type: ignore[arg-type]
        grid.add_row(*[""] * len([*headings, *extra]), *floor, mean, "baseline", style="italic")
        return grid

    grid = build(numbers=True)
    statuses = {cell.status for cell in snapshot.cells}
    notes = [note for status, note in LEGEND.items() if status in statuses]
    if Console(width=10_000).measure(grid).maximum > width:
        grid, notes = (
            build(numbers=False),
            ["# done", "> running", "! ignores the image", "x out", ". not trained"],
        )
    if screening:
        notes.append("screened: a mark for each quick first fit, which held out a third of the folds")
    if any(not (table.complete[i] or table.out[i] or np.isnan(adjusted[i])) for i in order):
        notes.append("~ estimated from the fits that it has")
    if any(states[index] == "dropped" for index in order):
        notes.append("dropped: too unlikely to win to be trained further")
    if len(order) < len(snapshot.rows):
        notes.append(f"{len(snapshot.rows) - len(order)} more in report.html")
    scale = f"{snapshot.metric} in {snapshot.unit}: lower is better. The baseline gives one answer for every image."
    return Group(grid, *(Text(line, style="dim") for line in (scale, "; ".join(notes)) if line))


def running_lines(snapshot: Snapshot, most: int) -> list[str]:
    """A line for each fit that is being trained, the furthest first."""
    fits = sorted((fit for fit in snapshot.fits if fit.status == "running"), key=lambda fit: -fit.epochs_done)
    shown = fits if len(fits) <= most else fits[: most - 1]
    rows = {row.id: row for row in snapshot.rows}
    lines = [f"  {fit_line(snapshot, rows[fit.config], fit)}" for fit in shown]
    return [*lines, f"  and {len(fits) - len(shown)} more running"] if len(shown) < len(fits) else lines


def fit_line(snapshot: Snapshot, row: Row, fit: Cell) -> str:
    where = f"{configuration_name(row)} | {fold_name(snapshot, fit.fold, fit.seed)}"
    if fit.status == "running" and not fit.epochs_done:
        return f"{where}: in its first epoch of {fit.epochs}"
    return f"{where}: {_outcome(fit)}, {duration(fit.seconds)}"


def _outcome(fit: Cell) -> str:
    if fit.status == "running":
        return f"epoch {fit.epochs_done} of {fit.epochs}" + ("" if fit.loss is None else f", loss {fit.loss:.4f}")
    if fit.status == "stopped":
        return f"stopped after epoch {fit.epochs_done} of {fit.epochs}, at {fit.score:.2f}"
    if fit.score is None:
        return fit.status
    ending = "ignores the image, at" if fit.status == "collapsed" else fit.status
    return f"{ending} {fit.score:.2f} (baseline {fit.baseline:.2f})"


def standing(snapshot: Snapshot) -> str:
    """Fits done, the best so far and the time left, on one line."""
    table = snapshot.table()
    running = int(table.running.sum())
    parts = [f"{count(len(snapshot.table_fits) - running, 'fit')} done" + (f", {running} running" if running else "")]
    adjusted = np.where(table.out, np.nan, race.adjusted_scores(table))
    if not np.isnan(adjusted).all():
        best = int(np.nanargmin(adjusted))
        score = f"{'' if table.complete[best] else '~'}{adjusted[best]:.2f}"
        parts.append(f"best so far {score} ({configuration_name(snapshot.rows[best])})")
    if snapshot.seconds_left is not None:
        parts.append(f"about {duration(snapshot.seconds_left)} left")
    return "; ".join(parts)


def _number(cell: Cell | None) -> Text:
    if cell is None:
        return Text(".", style="dim")
    if cell.status in SCORED:
        return Text(f"{cell.score:.2f}!", style="yellow") if cell.status == "collapsed" else Text(f"{cell.score:.2f}")
    if cell.status == "running":
        return Text(f"{cell.epochs_done}/{cell.epochs}", style="cyan")
    return Text(ENDINGS[cell.status])


def _mark(cell: Cell | None) -> str:
    return "." if cell is None else {"finished": "#", "collapsed": "!", "running": ">"}.get(cell.status, "x")
