"""A storage's fits. Each lies under its key, where any sweep finds it."""

import logging
import re
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from facetasks.errors import Damaged
from facetasks.results.records import SCORED, Record
from facetasks.storage.location import Location, without_credentials
from facetasks.versioning import dump_versioned

FITS = "_fits"
SUFFIXES = {"records": ".json", "predictions": ".parquet", "logs": ".txt", "checkpoints": ".safetensors", "weights": ""}
KEY = r"[0-9a-f]{16}(?:-[0-9a-f]{8})?"
_FIT_FILE = re.compile(
    rf"(?:{'|'.join(SUFFIXES)})/({KEY})(?:\.json|\.parquet|(?:\.\d+)?\.txt|\.safetensors|/model\.(?:json|safetensors))"
)
MAX_LOG_BYTES = 2**20
log = logging.getLogger(__name__)


def plain_key(key: str) -> str:
    """Before 0.4.0 two sweeps could each train one fit, to different scores. The second is kept with a suffix."""
    return key.partition("-")[0]


def key_of(path: str) -> str | None:
    """Of the fit whose file this is, given its path in a `FitStore`."""
    return found[1] if (found := _FIT_FILE.fullmatch(path)) else None


@dataclass(frozen=True)
class FitStore:
    """The records, predictions, logs, checkpoints and weights of fits, in a folder for each kind."""

    root: Location

    @classmethod
    def of(cls, storage: Location) -> "FitStore":
        return cls(storage / FITS)

    def file(self, kind: str, key: str) -> Location:
        return self.root / f"{kind}/{key}{SUFFIXES[kind]}"

    def predictions(self, key: str) -> Location:
        return self.file("predictions", key)

    def weights(self, key: str) -> Location:
        return self.file("weights", key)

    def checkpoint(self, key: str) -> Location:
        return self.file("checkpoints", key)

    def cost(self, network: str) -> Location:
        return self.root / f"costs/{network}.json"

    def log(self, key: str, rank: int = 0) -> Location:
        return self.file("logs", f"{key}.{rank}" if rank else key)

    def keys(self, kind: str) -> set[str]:
        """Of the fits that have a file of this kind."""
        pattern = re.compile(f"({KEY}){re.escape(SUFFIXES[kind])}")
        return {found[1] for name in (self.root / kind).names() if (found := pattern.fullmatch(name))}

    def record(self, key: str) -> Record | None:
        """A damaged record is set aside, so that its fit is trained again."""
        file = self.file("records", key)
        with suppress(Damaged):
            record = Record.read(file)
            if record is None or (record.key == key and record.status != "running"):
                return record
        aside = self.root / f"damaged/{key}.json"
        log.warning(
            "%s is damaged. It is set aside in %s, and its sweep will train that fit again.", file, aside.parent
        )
        with suppress(OSError):  # the storage may be read-only
            file.copy_to(aside)
            file.remove()
        return None

    def records(self, keys: Iterable[str]) -> dict[str, Record]:
        if self.root.is_local:
            return {record.key: record for record in map(self.record, keys) if record}
        with ThreadPoolExecutor(16) as pool:
            return {record.key: record for record in pool.map(self.record, keys) if record}

    def rename_checkpoint(self, earlier_key: str, key: str) -> None:
        if earlier_key != key and self.checkpoint(earlier_key).exists():
            self.checkpoint(earlier_key).copy_to(self.checkpoint(key))
            self.checkpoint(earlier_key).remove()

    def end(self, record: Record) -> Record:
        """The one ending of every fit, whoever sees it end. The record comes last: it says that all is there."""
        record = record.replace(started=record.started or time.time())
        if record.status == "failed" and (stored := self.record(record.key)) and stored.status in SCORED:
            return record  # another run has finished it meanwhile
        self.file("records", record.key).write(dump_versioned(record.model_dump(), Record.FORMAT_VERSION))
        return record

    def add_to_log(self, key: str, text: str, rank: int = 0) -> None:
        file = self.log(key, rank)
        earlier = (file.read_if_there() or b"").decode(errors="replace")
        file.write(without_credentials((earlier + text)[-MAX_LOG_BYTES:]).encode(errors="replace"))
