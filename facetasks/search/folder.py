"""A sweep's folder, on a disk or in a bucket."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.search.records import Record
from facetasks.search.snapshot import Snapshot
from facetasks.storage import Location, reaching
from facetasks.versioning import dump_versioned, load_versioned

RECORD_VERSION = SNAPSHOT_VERSION = 1
HEARTBEAT_SECONDS = 5  # a driver rewrites its snapshot at least this often
SILENT_FOR_DEAD_SECONDS = 30
OUTAGE_SECONDS = 600  # how long a sweep waits for its bucket to come back
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepFolder:
    root: Location

    @classmethod
    def of(cls, run: RunSettings) -> "SweepFolder":
        return cls(Location(run.storage, OUTAGE_SECONDS) / run.name)

    def predictions(self, key: str) -> Location:
        return self.root / f"predictions/{key}.parquet"

    def weights(self, key: str) -> Location:
        return self.root / f"weights/{key}"

    def checkpoint(self, key: str) -> Location:
        return self.root / f"checkpoints/{key}.safetensors"

    @property
    def model(self) -> Location:
        return self.root / "model"

    def write_record(self, record: Record) -> None:
        (self.root / f"records/{record.key}.json").write(dump_versioned(record.model_dump(), RECORD_VERSION))

    def record(self, key: str) -> Record | None:
        file = self.root / f"records/{key}.json"
        try:
            return Record.model_validate(load_versioned(file.read(), RECORD_VERSION, file))
        except FileNotFoundError:
            return None

    def records(self) -> list[Record]:
        """Oldest first."""
        keys = [name.removesuffix(".json") for name in (self.root / "records").names() if name.endswith(".json")]
        with ThreadPoolExecutor(1 if self.root.is_local else 16) as pool:
            found = [record for record in pool.map(self.record, keys) if record]
        return sorted(found, key=lambda record: (record.started, record.key))

    def write_snapshot(self, snapshot: Snapshot) -> None:
        (self.root / "state.json").write(dump_versioned(snapshot.model_dump(), SNAPSHOT_VERSION))

    def snapshot(self) -> Snapshot | None:
        """As the last driver left it; `interrupted` if that one died."""
        file = self.root / "state.json"
        try:
            snapshot = Snapshot.model_validate(load_versioned(file.read(), SNAPSHOT_VERSION, file))
        except (FileNotFoundError, NotADirectoryError):
            return None
        if snapshot.phase == "running" and time.time() - snapshot.updated > SILENT_FOR_DEAD_SECONDS:
            cells = [cell for cell in snapshot.cells if cell.status != "running"]
            return snapshot.model_copy(update={"phase": "interrupted", "cells": cells, "seconds_left": None})
        return snapshot

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuse a second driver. A lock dies with its process; in a bucket, a heartbeat falls silent."""
        taken = UserError(
            f"{self.root} is in use by another run. Follow it with `facetasks status`, or set another name."
        )
        if not self.root.is_local:
            hasty = SweepFolder(Location(self.root.url))  # a wrong bucket or key is not worth waiting for
            with reaching(self.root):
                hasty.root.require_bucket()
                (hasty.root / ".lock").write(b"")
                if hasty._has_heartbeat():
                    raise taken
            yield
            return
        lock = FileLock(Path(self.root.url) / ".lock", timeout=0)
        with reaching(self.root):
            Path(self.root.url).mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise taken from None
        try:
            yield
        finally:
            lock.release()

    def _has_heartbeat(self) -> bool:
        first = latest = self.snapshot()
        if first and first.phase == "running":
            log.info("Waiting to see whether the last run of this sweep is still alive.")
        while first and latest and latest.phase == "running":
            if latest.updated != first.updated:
                return True
            time.sleep(1)
            latest = self.snapshot()
        return False


def existing_sweep(path: str) -> tuple[SweepFolder, Snapshot]:
    folder = SweepFolder(Location.parse(path))
    with reaching(folder.root):
        snapshot = folder.snapshot()
    if snapshot is None:
        raise UserError(f"There is no sweep at {path}. Give <storage>/<name>, such as runs/demo.")
    return folder, snapshot
