"""The words for a sweep's parts, the same in the terminal, the files and MLflow."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facetasks.results.records import Record
from facetasks.results.score_table import ScoreTable
from facetasks.results.snapshot import Row, Snapshot

if TYPE_CHECKING:
    from facetasks.search.race.factors import Factor


def show(value: Any) -> str:
    """A setting as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def short_key(key: str) -> str:
    return key.removeprefix("model.").removeprefix("train.")


def factor_name(factor: "Factor") -> str:
    return short_key(factor.key) if factor.item is None else f"{short_key(factor.key)} has {factor.item}"


def configuration_name(row: Row) -> str:
    return " ".join(f"{short_key(key)}={show(value)}" for key, value in row.params.items()) or "base settings"


def fold_name(snapshot: Snapshot, fold: str, seed: int) -> str:
    return fold if len(snapshot.settings["search.seeds"]) == 1 else f"{fold}/{seed}"


def fold_noun(snapshot: Snapshot) -> str:
    """What one of its folds is."""
    is_mixed = snapshot.settings.get("search.k_folds") or snapshot.settings.get("search.fold_lists")
    return "person" if snapshot.data["grouped_by"] == "person" and not is_mixed else "fold"


def sweep_name(snapshot: Snapshot) -> str:
    return snapshot.name if snapshot.version == 1 else f"{snapshot.name}, version {snapshot.version}"


def short_path(place: object) -> str:
    """From the current folder, if it lies there."""
    return str(place).removeprefix(f"{Path.cwd()}{os.sep}")


def epoch_line(fit: Record) -> str:
    last = fit.curve[-1]
    held_out = "" if last.score is None else f", held out {last.score:.3f}"
    return f"epoch {fit.epochs_done} of {fit.epochs}: loss {last.loss:.4f}{held_out}, {duration(fit.seconds)}"


def size(number: float) -> str:
    """Of bytes."""
    unit, name = next((pair for pair in ((1e9, "GB"), (1e6, "MB")) if number >= pair[0]), (1e3, "kB"))
    return f"{number / unit:.1f} {name}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {'people' if noun == 'person' else f'{noun}s'}"


def row_states(snapshot: Snapshot, table: ScoreTable) -> list[str]:
    """Each configuration's state: winner, complete, racing, dropped, unfinished, stopped, diverged or failed."""
    fits = snapshot.table_fits
    ended = {cell.config: cell.status for cell in fits if cell.status in ("stopped", "diverged", "failed")}
    partial = {"running": "racing", "finished": "dropped"}.get(snapshot.phase, "unfinished")
    states = [
        ended.get(row.id) or ("complete" if whole else partial)
        for row, whole in zip(snapshot.rows, table.complete, strict=True)
    ]
    if snapshot.has_answer and (ranking := table.ranking()):
        states[ranking[0]] = "winner"
    return states
