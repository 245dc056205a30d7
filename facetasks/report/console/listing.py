"""What `list` and `clean` print."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from facetasks.errors import UserError
from facetasks.models.card import CARD
from facetasks.report.names import configuration_name, count, short_path, size
from facetasks.results.fits import FitStore, key_of
from facetasks.results.folder import LOCK, MARKER, STUDY, VERSIONS, SweepFolder, folders_in, is_sweep
from facetasks.results.snapshot import Snapshot
from facetasks.results.study import StudyState
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.storage.locks import is_locked

if TYPE_CHECKING:
    from facetasks.results.upkeep.cleaning import Garbage

Entry = dict[str, Any]


def list_storage(storage: Location, only: SweepFolder | None = None) -> list[Entry]:
    """`bytes` counts a sweep's folder and its fits, so a fit that two sweeps share counts for both."""
    with wrap_io_errors(storage):
        fit_bytes: Counter[str | None] = Counter()
        for name, file in FitStore.of(storage).root.files().items():
            fit_bytes[key_of(name)] += file.size
        folders = [folder for folder in folders_in(storage) if only in (None, folder, folder.latest)]
        return list(filter(None, (_entry(folder, fit_bytes) for folder in folders)))


def _entry(folder: SweepFolder, fit_bytes: Counter[str | None]) -> Entry | None:
    snapshot = study = None
    with suppress(UserError, OSError):
        snapshot = folder.snapshot()
        study = None if snapshot else _phase_of_study(folder)
    models = [place.url for place in folder.models() if (place / CARD).exists()]
    is_damaged = not snapshot and (folder.latest.root / MARKER).exists() and is_sweep(folder.root)
    if not (snapshot or models or is_damaged or study):
        return None
    without_sweep = f"study, {study}" if study else "unreadable" if is_damaged else "no sweep"
    cells = snapshot.fits if snapshot else []
    own_bytes = sum(file.size for name, file in folder.root.files().items() if not name.startswith(f"{VERSIONS}/"))
    return {
        "path": folder.root.url,
        "name": folder.name,
        "version": folder.version or (snapshot.version if snapshot else None),
        "latest": not folder.version,
        "state": snapshot.phase if snapshot else without_sweep,
        **dict.fromkeys(("task", "data", "metric", "unit", "score", "config", "winner")),
        **(_answer(snapshot) if snapshot else {}),
        "fits": len(cells),
        "models": models,
        "bytes": own_bytes + sum(fit_bytes[cell.key] for cell in cells),
    }


def _phase_of_study(folder: SweepFolder) -> str | None:
    if (study := StudyState.read(folder.root / STUDY)) is None:
        return None
    return "interrupted" if study.phase == "running" and not is_locked(folder.root / LOCK) else study.phase


def _answer(snapshot: Snapshot) -> Entry:
    about = {"task": snapshot.task, "data": snapshot.settings["data"], "metric": snapshot.metric, "unit": snapshot.unit}
    table = snapshot.table()
    for best in table.ranking()[:1]:
        row = snapshot.rows[best]
        about |= {"score": float(table.scores[best].mean()), "config": row.id, "winner": configuration_name(row)}
    return about


def describe_listing(storage: Location, entries: list[Entry]) -> Iterator[str]:
    if not entries:
        yield f"There is no sweep or model in {storage}."
        return
    rows = [["sweep", "state", "score", "fits", "models", "size", "data", "best"]]
    for entry in entries:
        score = "" if entry["score"] is None else f"{entry['score']:.2f} {entry['unit']}"
        numbers = [str(entry["fits"]), str(len(entry["models"])), size(entry["bytes"])]
        data = short_path(entry["data"] or "")
        rows.append([short_path(entry["path"]), entry["state"], score, *numbers, data, entry["winner"] or ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def describe_garbage(found: list["Garbage"], removed: bool) -> Iterator[str]:
    for garbage in found:
        files = count(len(garbage.files), "file")
        yield f"{size(garbage.size):>9}  {garbage.what}: {files} in {short_path(garbage.root)}"
    total = size(sum(garbage.size for garbage in found))
    if not found:
        yield "There is nothing to remove."
    else:
        yield f"Removed {total}." if removed else f"{total} can go."
