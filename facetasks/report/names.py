"""The words for a sweep's parts, the same in the terminal, the files and MLflow."""

import json
from typing import Any

from facetasks.results.score_table import ScoreTable
from facetasks.results.snapshot import Row, Snapshot


def show(value: Any) -> str:
    """A setting as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def short_key(key: str) -> str:
    return key.removeprefix("model.").removeprefix("train.")


def configuration_name(row: Row) -> str:
    return " ".join(f"{short_key(key)}={show(value)}" for key, value in row.params.items()) or "base settings"


def fold_name(snapshot: Snapshot, fold: str, seed: int) -> str:
    return fold if len(snapshot.settings["search.seeds"]) == 1 else f"{fold}/{seed}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def row_states(snapshot: Snapshot, table: ScoreTable) -> list[str]:
    """Each configuration's state: winner, complete, racing, dropped, unfinished, stopped, diverged or failed."""
    ended = {cell.config: cell.status for cell in snapshot.cells if cell.status in ("stopped", "diverged", "failed")}
    partial = {"running": "racing", "finished": "dropped"}.get(snapshot.phase, "unfinished")
    states = [
        ended.get(row.id) or ("complete" if whole else partial)
        for row, whole in zip(snapshot.rows, table.complete, strict=True)
    ]
    if snapshot.phase in ("finished", "out of budget") and (ranking := table.ranking()):
        states[ranking[0]] = "winner"
    return states
