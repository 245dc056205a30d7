"""Move the fits of a sweep from before 0.4.0 out of its own folder, into those that the storage shares.

Until its marker is written, the folder is as the earlier release left it. After that, only copies are removed.
"""

import json
import logging
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from facetasks.errors import Damaged
from facetasks.results.fits import FitStore, key_of
from facetasks.results.folder import MARKER, PAGE, REPORT, STATE, SweepFolder
from facetasks.results.records import EVERYONE, SCORED, SEALED, Cell, Record
from facetasks.results.snapshot import Snapshot
from facetasks.versioning import digest

TRIED = ".tried.json"
KINDS = ("predictions", "weights", "checkpoints", "records")
EXHIBIT_FILES = ("png", "csv", "md", "tex")
log = logging.getLogger(__name__)


def needs_migrating(folder: SweepFolder) -> bool:
    """`train` too left a record, and a sweep that was stopped early only checkpoints."""
    return any(FitStore(folder.root).keys(kind) for kind in KINDS)


def migrate(folder: SweepFolder) -> None:
    """The caller holds the folder's lock. Run again, it goes on from wherever it was cut short."""
    own, shared = FitStore(folder.root), FitStore.of(folder.storage)
    records = own.records(own.keys("records"))
    new_keys = {key: _key_in(shared, own, record) for key, record in records.items()}
    files = [
        (kind, name, key) for kind in KINDS for name in (own.root / kind).files() if (key := key_of(f"{kind}/{name}"))
    ]
    if records and not (folder.root / MARKER).exists():
        log.info("Moving the %d fits of %s to %s, where all sweeps share them.", len(records), folder.root, shared.root)
    present = {kind: (shared.root / kind).files().keys() for kind in KINDS}
    for kind, name, key in files:
        new_name = name.replace(key, new_keys.get(key, key))
        if kind == "records":
            if key in records and (new_name not in present[kind] or _is_improved(shared, new_keys[key], records[key])):
                shared.end(records[key].replace(key=new_keys[key]))
        elif new_name not in present[kind]:
            (own.root / kind / name).copy_to(shared.root / kind / new_name)
    if not (folder.root / MARKER).exists():
        stamp_earlier_report(folder)
        _write_manifest(folder, records, new_keys)
        (folder.root / MARKER).write(b"")
    for kind, name, _ in files:
        (own.root / kind / name).remove()
        (own.root / kind / name).parent.remove_if_empty()
    for kind in KINDS:
        (own.root / kind).remove_if_empty()


def tried_before(folder: SweepFolder) -> list[dict[str, Any]]:
    """The settings of the configurations that had records in the folder, and no row in its snapshot."""
    with suppress(ValueError):
        return json.loads((folder.root / TRIED).read_if_there() or b"")
    return []


def stamp_earlier_report(folder: SweepFolder) -> None:
    """Earlier releases kept no list of a report's files. But each is named after an exhibit on its page."""
    if folder.report_stamp()["files"] or not (page := (folder.root / PAGE).read_if_there()):
        return
    exhibits = re.findall(r' id="([^"]+)"', page.decode(errors="replace"))
    written = {f"{exhibit}.{kind}" for exhibit in exhibits for kind in EXHIBIT_FILES}
    names = [f"{REPORT}/{name}" for name in written.intersection((folder.root / REPORT).names())]
    folder.write_report_stamp(None, {PAGE: page} | {name: (folder.root / name).read() for name in names})


def _key_in(shared: FitStore, own: FitStore, record: Record) -> str:
    """Two sweeps may have trained one fit to different ends. The first to put its predictions there keeps the key."""
    apart, other = f"{record.key}-{digest(record.status, record.score, length=8)}", shared.record(record.key)
    if shared.record(apart):
        return apart
    if other and other.status not in ("failed", "stopped"):
        return record.key if (other.status, other.score) == (record.status, record.score) else apart
    predictions = own.predictions(record.key).read_if_there()
    return apart if predictions and shared.predictions(record.key).create(predictions) != predictions else record.key


def _is_improved(shared: FitStore, key: str, record: Record) -> bool:
    other = shared.record(key)
    return other is None or (other.status in ("failed", "stopped") and record.status != "failed" and other != record)


def _write_manifest(folder: SweepFolder, records: dict[str, Record], new_keys: dict[str, str]) -> None:
    snapshot = None
    with suppress(Damaged):
        snapshot = Snapshot.read(folder.root / STATE)
    rows = {row.id for row in snapshot.rows} if snapshot else set()
    listed = {cell.key for cell in snapshot.cells} if snapshot else set()
    others = sorted(
        (r for r in records.values() if r.key not in listed and r.fold != EVERYONE), key=lambda r: r.started
    )
    if tried := {record.config: record.settings | record.params for record in others if record.config not in rows}:
        (folder.root / TRIED).write(json.dumps(list(tried.values())).encode())
    if snapshot is None:
        return

    def moved(cell: Cell) -> Cell:
        return cell.replace(key=new_keys.get(cell.key, cell.key))

    automatic = [r for r in records.values() if r.key in listed and r.settings["train.precision"] == "auto"]
    precisions = Counter(record.precision for record in automatic if record.precision)
    looks = {record.config for record in records.values() if record.fold == SEALED and record.status in SCORED}
    folder.write(
        snapshot.replace(
            cells=list(map(moved, snapshot.cells)),
            sealed=snapshot.sealed and moved(snapshot.sealed),
            precision=snapshot.precision or max(precisions, key=precisions.__getitem__, default=None),
            looks=sorted(looks),
        )
    )
