"""How long a sweep took, what the race saved, and where the time went."""

from collections.abc import Iterator

from facetasks.exhibits import Exhibit, Note, Table
from facetasks.report.names import count, duration, row_states, usage_line
from facetasks.results.records import Cell
from facetasks.results.snapshot import Snapshot


def seconds_saved(snapshot: Snapshot) -> float:
    """What the full table would have taken, each row at its own pace, less what the race took."""
    table = snapshot.table()
    states = zip(snapshot.rows, row_states(snapshot, table), strict=True)
    left_behind: dict[str, list[Cell]] = {row.id: [] for row, state in states if state in ("dropped", "stopped")}
    saved = -sum(cell.seconds for cell in snapshot.screening if cell.config not in left_behind)
    for cell in snapshot.table_fits:
        if cell.config in left_behind:
            left_behind[cell.config].append(cell)
    for cells in left_behind.values():
        if done := sum(cell.epochs_done * (table.screening_cost if cell.by_fold else 1) for cell in cells):
            saved += sum(cell.seconds for cell in cells) * (cells[0].epochs * len(snapshot.columns) / done - 1)
    return max(saved, 0.0)


def compute(snapshot: Snapshot) -> Iterator[Exhibit]:
    ended = [cell for cell in snapshot.fits if cell.status != "running"]
    spent, saved = sum(cell.seconds for cell in ended), seconds_saved(snapshot)
    gpus = f", and {snapshot.spent.gpu_seconds / 3600:.2f} GPU-hours" if snapshot.spent.gpu_seconds else ""
    text = f"Training adds up to {duration(spent)} over {count(len(ended), 'fit')}"
    text += f", of which {snapshot.reused} came from earlier runs." if snapshot.reused else "."
    text += f" The sweep took {duration(snapshot.spent.seconds)} on the clock{gpus}."
    if saved:
        text += f" The race saved about {duration(saved)}, or {saved / (spent + saved):.0%} of training every fit."
    yield Note(text)


def time_by_activity(snapshot: Snapshot) -> Iterator[Exhibit]:
    """Nothing for a sweep from before these were measured."""
    if not (parts := snapshot.spent.time_by_activity()):
        return
    total = sum(parts.values())
    longest_first = sorted(parts.items(), key=lambda part: -part[1])
    yield Table(
        name="time",
        title="Where the time went",
        note=f"Added up over the fits that ran side by side. {usage_line(snapshot.spent.usage) or ''}".strip(),
        columns=["activity", "seconds", "share, %"],
        rows=[[activity, round(seconds), round(100 * seconds / total)] for activity, seconds in longest_first],
        shades={(line, 2): seconds / total for line, (_, seconds) in enumerate(longest_first)},
    )
