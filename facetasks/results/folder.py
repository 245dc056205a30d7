"""A sweep's folder, on a disk or in a bucket."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from facetasks.config import RunSettings
from facetasks.errors import UserError
from facetasks.results.records import Record
from facetasks.results.snapshot import Snapshot
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.storage.locks import SILENT_FOR_DEAD_SECONDS
from facetasks.versioning import dump_versioned, load_versioned

RECORD_VERSION = SNAPSHOT_VERSION = 1
HEARTBEAT_SECONDS = 5  # a driver rewrites its snapshot at least this often


@dataclass(frozen=True)
class SweepFolder:
    root: Location

    @classmethod
    def of(cls, run: RunSettings) -> "SweepFolder":
        return cls(Location(run.storage) / run.name)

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
        # As `dump_versioned` would, but ten times as fast: a large sweep's has megabytes, and is rewritten often.
        fields = snapshot.model_dump_json().removeprefix("{")
        (self.root / "state.json").write(f'{{"format_version":{SNAPSHOT_VERSION},{fields}\n'.encode())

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

    def checkpointed(self) -> set[str]:
        """The keys of the fits that were cut short."""
        return {name.removesuffix(".safetensors") for name in (self.root / "checkpoints").names()}


def existing_sweep(path: str) -> tuple[SweepFolder, Snapshot]:
    folder = SweepFolder(Location.parse(path))
    with wrap_io_errors(folder.root):
        snapshot = folder.snapshot()
    if snapshot is None:
        raise UserError(f"There is no sweep at {path}. Give <storage>/<name>, such as runs/demo.")
    return folder, snapshot
