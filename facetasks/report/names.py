"""The words for a sweep's parts, the same in the terminal, the files and MLflow."""

import json
import os
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from facetasks.results.records import NetworkCost, Record
from facetasks.results.score_table import ScoreTable
from facetasks.results.snapshot import Row, Snapshot
from facetasks.results.usage import Usage

if TYPE_CHECKING:
    from facetasks.search.race.factors import Factor

LABEL_FILES = (".csv", ".tsv", ".txt", ".json", ".xml", ".h5", ".mat")
MAX_OVER_LIMIT = 8  # networks that are named in the terminal


def show(value: Any) -> str:
    """A setting as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def short_key(key: str) -> str:
    return key.removeprefix("model.").removeprefix("train.")


def factor_name(factor: "Factor") -> str:
    return short_key(factor.key) if factor.item is None else f"{short_key(factor.key)} has {factor.item}"


def configuration_name(row: Row) -> str:
    return row.name or " ".join(f"{short_key(key)}={param_text(row, key)}" for key in row.params) or "base settings"


def param_text(row: Row, key: str) -> str:
    """Beside a user's own networks, a bundled one goes by its name."""
    value = row.params[key]
    return row.settings["model.name"] if key == "model.network" and value is None else show(value)


def name_columns(snapshot: Snapshot) -> tuple[list[str], list[list[str | None]]]:
    """The headings under which a table tells configurations apart, and each one's cells under them."""
    rows = snapshot.rows
    if not any(row.name for row in rows):
        return list(map(short_key, snapshot.keys)), [_param_cells(row, snapshot.keys) for row in rows]
    unnamed = {key for row in rows if not row.name for key in row.params}
    keys = [key for key in snapshot.keys if key in unnamed]
    return ["row", *map(short_key, keys)], [[row.name, *_param_cells(row, keys)] for row in rows]


def _param_cells(row: Row, keys: list[str]) -> list[str | None]:
    return [param_text(row, key) if key in row.params else None for key in keys]


def searched_values(snapshot: Snapshot) -> dict[str, str]:
    """By key: its range, or else the values that the configurations have."""
    specs = (snapshot.space or {}).get("space", {})
    return {key: _range(specs.get(key)) or _tried(snapshot, key) for key in snapshot.keys}


def _range(spec: Any) -> str | None:
    if isinstance(spec, dict) and "low" in spec:
        steps = f", in steps of {show(spec['step'])}" if spec.get("step") not in (None, 1) else ""
        return f"{show(spec['low'])} to {show(spec['high'])}{', log scale' if spec.get('log') else steps}"
    if isinstance(spec, dict) and "subsets" in spec:
        return f"subsets of {show(spec['subsets'])}"
    choices = spec.get("choices") if isinstance(spec, dict) else spec
    return ", ".join(map(show, choices)) if choices else None


def _tried(snapshot: Snapshot, key: str) -> str:
    return ", ".join(dict.fromkeys(param_text(row, key) for row in snapshot.rows if key in row.params))


def state_text(row: Row, state: str) -> str:
    return f"{state}, control" if row.control and not row.name else state


def cost_text(cost: NetworkCost) -> str:
    return f"{cost.mparams:.3g} M parameters, {cost.gflops:.3g} GFLOPs, {cost.latency_ms:.3g} ms a face"


def over_limit_lines(rows: list[Row]) -> list[str]:
    lines = [
        f"Over a limit, and not trained: {configuration_name(row)} ({cost_text(row.cost) if row.cost else 'unknown'})."
        for row in rows[:MAX_OVER_LIMIT]
    ]
    return [*lines, f"So are {len(rows) - len(lines)} more networks."] if len(rows) > len(lines) else lines


def fold_name(snapshot: Snapshot, fold: str, seed: int) -> str:
    return fold if len(snapshot.settings["search.seeds"]) == 1 else f"{fold}/{seed}"


def fold_noun(snapshot: Snapshot) -> str:
    """What one of its folds is."""
    is_mixed = snapshot.settings.get("search.k_folds") or snapshot.settings.get("search.fold_lists")
    return "person" if snapshot.data["grouped_by"] == "person" and not is_mixed else "fold"


def sweep_name(snapshot: Snapshot) -> str:
    return snapshot.name if snapshot.version == 1 else f"{snapshot.name}, version {snapshot.version}"


def data_name(place: str) -> str:
    """Of its folder, or of its file unless that is merely `labels`."""
    path = PurePosixPath(place)
    if path.suffix.lower() in LABEL_FILES:
        return path.parent.name if path.stem.lower() == "labels" else path.stem
    return path.name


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


def usage_line(usage: Usage) -> str | None:
    """None if nothing was measured, as by releases before 0.9.0."""
    parts = []
    if speed := usage.images_per_second:
        parts.append(f"a fit trains on {speed:,.{0 if speed >= 10 else 1}f} images a second")
    if usage.memory:
        on_gpu = f", and {size(usage.gpu_memory)} on the GPU" if usage.gpu_memory else ""
        parts.append(f"peak memory {size(usage.memory)} a worker{on_gpu}")
    if usage.gpu_busy is not None:
        parts.append(f"GPUs {usage.gpu_busy:.0%} busy")
    return f"Hardware: {'; '.join(parts)}." if parts else None


def collapsed_fits(snapshot: Snapshot, table: ScoreTable) -> Counter[str]:
    """By configuration, of the fits that its score rests on: a complete one's owes nothing to screening."""
    complete = {row.id for row, is_complete in zip(snapshot.rows, table.complete, strict=True) if is_complete}
    fits = [*snapshot.cells, *(cell for cell in snapshot.screening if cell.config not in complete)]
    return Counter(cell.config for cell in fits if cell.status == "collapsed")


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
