"""A sweep's folder, on a disk or in a bucket: its manifest, its views, its model and its earlier versions."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from facetasks.config import RunSettings
from facetasks.errors import Damaged, UserError
from facetasks.results.fits import FITS, FitStore
from facetasks.results.manifest import SweepManifest
from facetasks.results.snapshot import Snapshot
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.storage.locks import SILENT_FOR_DEAD_SECONDS, is_locked

MANIFEST, STATE, RESULTS, SUMMARY = "sweep.json", "state.json", "results.csv", "summary.json"
STUDY = "study.json"  # makes the folder a study's, and no sweep's
PAGE, REPORT, REPORT_STAMP = "report.html", "report", ".report-stamp"
REPORT_FILE = re.compile(rf"{re.escape(PAGE)}|{REPORT}/[^/.][^/]*")
MODEL, EARLIER_MODELS, VERSIONS = "model", "models", "versions"
MARKER, LOCK = ".facetasks", ".lock"
DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"  # beside the sweeps
HEARTBEAT_SECONDS = 5  # a driver rewrites its snapshot at least this often


def default_storage() -> Location:
    return Location.parse(os.environ.get("FACETASKS_STORAGE") or "runs")


def numbered(folder: Location) -> list[int]:
    return sorted(int(name) for name in folder.names() if name.isascii() and name.isdecimal() and name[0] != "0")


@dataclass(frozen=True)
class SweepFolder:
    """`<storage>/<name>`, or with a `version`, the earlier sweep of that name which is kept inside it."""

    storage: Location
    name: str
    version: int | None = None

    @classmethod
    def of(cls, run: RunSettings) -> "SweepFolder":
        return cls(Location(run.storage), run.name)

    @classmethod
    def at(cls, root: Location) -> "SweepFolder":
        latest = root.parent.parent
        if root.parent.name == VERSIONS and root.name.isdecimal() and not (root.parent / FITS).exists():
            return cls(latest.parent, latest.name, int(root.name))
        return cls(root.parent, root.name)

    @classmethod
    def named(cls, path: str) -> "SweepFolder":
        """As a user typed it. A link from a storage to a folder elsewhere stays that storage's sweep."""
        folder = cls.at(Location.parse(path))
        if folder.storage.is_local and not (folder.storage / FITS).exists():
            typed = cls.at(Location(os.path.normpath(Path(path).expanduser().absolute())))
            if (typed.storage / FITS).exists():
                return cls(Location.parse(typed.storage.url), typed.name, typed.version)
        return folder

    @property
    def root(self) -> Location:
        return self.storage / (f"{self.name}/{VERSIONS}/{self.version}" if self.version else self.name)

    @property
    def latest(self) -> "SweepFolder":
        return SweepFolder(self.storage, self.name)

    @property
    def model(self) -> Location:
        return self.root / MODEL

    @property
    def holds_own_fits(self) -> bool:
        """As every sweep's folder did before 0.4.0, and does until it is migrated."""
        return (self.root / "records").exists() and not any((self.root / n).exists() for n in (MARKER, MANIFEST))

    @property
    def fits(self) -> FitStore:
        return FitStore(self.root) if self.holds_own_fits else FitStore.of(self.storage)

    def earlier_versions(self) -> list["SweepFolder"]:
        return [SweepFolder(self.storage, self.name, number) for number in numbered(self.latest.root / VERSIONS)]

    def models(self) -> list[Location]:
        """The places of its model, and of those that a later `train` put aside."""
        return [self.model, *(self.root / f"{EARLIER_MODELS}/{n}" for n in numbered(self.root / EARLIER_MODELS))]

    def report_stamp(self) -> dict[str, Any]:
        """Of the last report: a hash of the `state` that it shows, and of each of its `files`."""
        with suppress(ValueError, TypeError, KeyError):
            stamp = json.loads((self.root / REPORT_STAMP).read_if_there() or b"")
            files = {name: stamp["files"][name] for name in stamp["files"] if REPORT_FILE.fullmatch(name)}
            return {"state": stamp["state"], "files": files}
        return {"state": None, "files": {}}

    def write_report_stamp(self, state: str | None, files: dict[str, bytes]) -> None:
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        (self.root / REPORT_STAMP).write(json.dumps({"state": state, "files": hashes}).encode())

    def write(self, snapshot: Snapshot) -> SweepManifest:
        manifest = SweepManifest.of(snapshot)
        manifest.write(self.root / MANIFEST)
        snapshot.write(self.root / STATE)
        return manifest

    def manifest(self) -> SweepManifest | None:
        """If it is lost or damaged, the snapshot tells the same."""
        with suppress(Damaged):
            if manifest := SweepManifest.read(self.root / MANIFEST):
                return manifest
        with suppress(Damaged):
            if snapshot := Snapshot.read(self.root / STATE):
                return SweepManifest.of(snapshot)
        return None

    def snapshot(self) -> Snapshot | None:
        """As the last driver left it; `interrupted` if that one died."""
        snapshot = None
        with suppress(Damaged):
            snapshot = Snapshot.read(self.root / STATE)
        if snapshot is None:
            return self.rebuilt_snapshot()
        # Its time is by another host's clock, so the lock has the last word.
        is_recent = abs(time.time() - snapshot.updated) < SILENT_FOR_DEAD_SECONDS
        if snapshot.phase == "running" and (self.version or not (is_recent or is_locked(self.root / LOCK))):
            snapshot = snapshot.as_interrupted()
        return self._located(snapshot)

    def rebuilt_snapshot(self) -> Snapshot | None:
        """From the manifest and the records, which are its cells. A folder that was copied alone has no records."""
        if (manifest := self.manifest()) is None:
            return None
        records = self.fits.records(manifest.fits)
        if manifest.fits and not records and manifest.phase != "running":
            return None
        return self._located(manifest.snapshot(records))

    def _located(self, snapshot: Snapshot) -> Snapshot:
        """The storage may have been moved since, and the data with it."""
        settings = snapshot.settings | {"storage": self.storage.url, "name": self.name}
        before, data = snapshot.settings["storage"], settings["data"]
        if data.startswith(f"{before}/"):
            moved = self.storage / data.removeprefix(f"{before}/")
            settings["data"] = moved.url if before == self.storage.url or moved.exists() else data
        elif data.startswith("/") and before.startswith("/") and self.storage.is_local and not Location(data).exists():
            moved = Location.parse(f"{self.storage}/{os.path.relpath(data, before)}")
            settings["data"] = moved.url if moved.exists() else data
        if (settings["tracking_uri"] or "").startswith(f"sqlite:///{before}/"):  # a copy must not write to its original
            settings["tracking_uri"] = settings["tracking_uri"].replace(before, quote(self.storage.url), 1)
        return snapshot.replace(settings=settings, path=self.root.url)


def folders_in(storage: Location) -> Iterator[SweepFolder]:
    """Every folder that may be a sweep's, each after its earlier versions."""
    for name in storage.names():
        if name not in (FITS, ARTIFACTS) and not name.startswith((".", DATABASE)):
            folder = SweepFolder(storage, name)
            with suppress(PermissionError, NotADirectoryError):  # lost+found, or a file
                yield from [*folder.earlier_versions(), folder]


def is_sweep(root: Location) -> bool:
    return any((root / name).exists() for name in (MANIFEST, STATE))


def existing_sweep(path: str) -> tuple[SweepFolder, Snapshot]:
    root = Location.parse(path)
    with wrap_io_errors(root):
        folder = SweepFolder.named(path)
        if snapshot := folder.snapshot():
            return folder, snapshot
        if (root / STUDY).exists():
            raise UserError(f"{path} is a study. Run its script again, or give one of its steps: see `facetasks list`.")
        if folder.manifest():
            raise UserError(f"{path} has no whole {STATE}, and its fits are not in {folder.fits.root}.")
        if is_sweep(root) or folder.holds_own_fits or ((root / MARKER).exists() and (root / RESULTS).exists()):
            remedy = "Run its `facetasks sweep` command again, which finds its fits."
            raise UserError(f"{path} has no whole {MANIFEST} or {STATE}. {remedy}")
    raise UserError(
        f"There is no sweep at {path}. Give <storage>/<name>, such as runs/demo; `facetasks list` shows them."
    )


def existing_storage(path: str | None, must_exist: bool = True) -> tuple[Location, SweepFolder | None]:
    """Given a sweep, its storage and that sweep. A default storage that need not exist may be absent."""
    root = Location.parse(path) if path else default_storage()
    with wrap_io_errors(root):
        if not root.exists() and (path or must_exist):
            raise UserError(f"There is no storage at {path or root}.")
        folder = SweepFolder.named(path or root.url)
        if (root / MARKER).exists() or (not (root / FITS).exists() and folder.manifest()):
            return folder.storage, folder
    return root, None
