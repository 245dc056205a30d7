"""Where MLflow keeps its runs, and the care of the database that belongs to a storage.

MLflow has no call that moves artifacts, so `ARTIFACT_COLUMNS` is the one use of its private schema.
"""

import hashlib
import logging
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock

from facetasks.errors import UserError
from facetasks.results.folder import ARTIFACTS, DATABASE
from facetasks.runtime.tracking.server import is_server
from facetasks.storage.cache import cache_root
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.storage.sharing import make_folder, share
from facetasks.versioning import digest

SQLITE = "sqlite:///"
ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
CHECKED_WHOLE_BYTES = 16 * 2**20  # a larger database is read through only after it has failed
log = logging.getLogger(__name__)


def local_folder(artifacts: str) -> Location | None:
    """What MLflow takes an artifact URI to mean, if that is on a disk."""
    path = artifacts.removeprefix("file://")
    return Location(unquote(path)) if path.startswith("/") else None


class Database:
    """The `chosen` tracking URI, or else the storage's own SQLite file.

    A database cannot be used in a bucket. So the cache holds it, and the bucket a copy, which moves with the storage.
    When another machine has replaced that copy, it replaces the cache's, and the writer adds its own runs again.
    """

    def __init__(self, storage: Location, chosen: str | None) -> None:
        if chosen and chosen.startswith("databricks"):
            raise UserError(
                "facetasks cannot use Databricks as its tracking_uri: experiments, artifacts and models work otherwise "
                "there. Give an MLflow server (http://...) or a database, or leave it and MLFLOW_TRACKING_URI unset."
            )
        self.storage, self.chosen = storage, chosen
        folder = Path(storage.url) if storage.is_local else cache_root() / "mlflow" / digest(storage.url)
        self.uri = chosen or f"{SQLITE}{quote(str(folder / DATABASE))}"
        path = unquote(self.uri.removeprefix(SQLITE).partition("?")[0])
        self.file = Path(path).resolve() if self.uri.startswith(SQLITE) else None
        self._is_own = self.file == (folder / DATABASE).resolve()
        self.artifacts = storage / ARTIFACTS
        self.is_copied_to_bucket = self._is_own and not storage.is_local
        self.has_lost_artifacts = False

    @property
    def is_absent(self) -> bool:
        return bool(self.file and not self.file.exists())

    def existing_uri(self) -> str:
        """For reading it. If the bucket cannot be reached, the cache's will do."""
        with nullcontext() if self.is_absent else suppress(UserError), wrap_io_errors(self.storage):
            self.take_newer_copy()
        if self.file and self.file.exists():
            if not self._is_own and self.file.name == DATABASE:  # a user has named some storage's
                return Database(Location(str(self.file.parent)), None).existing_uri()
            with suppress(OSError, sqlite3.Error), FileLock(f"{self.file}.lock"):  # it may be read-only
                self._mend(self.file)
        if self.is_absent:
            raise UserError(
                f"There is no MLflow database at {self.uri}. Run a sweep first, or set MLFLOW_TRACKING_URI. "
                "`facetasks report SWEEP` fills a lost one again, and `facetasks train SWEEP` registers its model."
            )
        return self.uri

    @contextmanager
    def opening(self) -> Iterator[str | None]:
        """For writing it. Yields where a new experiment's artifacts go; a server has its own place."""
        if is_server(self.uri):
            yield None
            return
        if "://" not in self.uri or self.uri.startswith("file:"):
            raise UserError("Give a server (http://...) or a database (sqlite:///mlflow.db, postgresql://...).")
        import sqlalchemy

        if self.file:
            make_folder(self.file.parent)
        elsewhere = Path(tempfile.gettempdir()) / f"facetasks-{os.getuid()}-{digest(self.uri)}"
        self.take_newer_copy()
        with FileLock(f"{self.file or elsewhere}.lock"):  # two processes creating the schema would collide
            if self.file and self.file.exists():
                self._mend(self.file)
            engine = sqlalchemy.create_engine(self.uri)
            sqlalchemy.inspect(engine).get_table_names()  # once, as MLflow would retry for minutes
            engine.dispose()
            for file in (self.file, Path(f"{self.file}.lock")) if self.file else ():
                share(file)
            yield self._artifact_uri

    def take_newer_copy(self) -> None:
        if self.is_copied_to_bucket and self.file:
            with FileLock(f"{self.file}.lock"):
                self._take_newer_copy(self.file)

    def back_up(self) -> bool:
        """False if another machine's copy came first, and was taken instead. The runs must then be written again."""
        if not (self.is_copied_to_bucket and self.file):
            return True
        with FileLock(f"{self.file}.lock"):
            if self._take_newer_copy(self.file):
                return False
            with closing(sqlite3.connect(self.file)) as connection:
                (self.storage / DATABASE).write(content := connection.serialize())
            Location(f"{self.file}.seen").write(hashlib.sha256(content).digest())
        return True

    def set_aside_if_damaged(self, whole: bool = True) -> None:
        if not (self._is_own and self.file and self.file.exists()):
            return
        try:
            with closing(sqlite3.connect(self.file)) as connection:
                connection.execute("select * from sqlite_master").fetchall()
                if not whole or connection.execute("pragma quick_check(1)").fetchone() == ("ok",):
                    return
        except sqlite3.DatabaseError as error:
            if (error.sqlite_errorcode & 0xFF) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                return
        aside = self.file.rename(f"{self.file}.damaged-{time.time_ns()}")
        log.warning(
            "MLflow's database is damaged, and is set aside as %s. `facetasks report SWEEP` fills the new one with "
            "another sweep, and `facetasks train SWEEP` registers its model again.",
            aside,
        )

    @property
    def _artifact_uri(self) -> str:
        return quote(self.artifacts.url, safe="/ ") if self.artifacts.is_local else self.artifacts.url

    def _take_newer_copy(self, file: Path) -> bool:
        """Whether the bucket had a copy that this machine had not seen, which is now the database."""
        seen = Location(f"{file}.seen")
        if not (copy := (self.storage / DATABASE).read_if_there()):
            seen.write(b"no copy")
            return False
        state = hashlib.sha256(copy).digest()
        self.set_aside_if_damaged(whole=False)
        if not file.exists():
            Location(str(file)).write(copy)
        elif seen.read_if_there() == state:
            return False
        else:
            # Through SQLite, as other connections have the file open. A damaged copy is not taken.
            with closing(sqlite3.connect(":memory:")) as newer, closing(sqlite3.connect(file, timeout=30)) as own:
                try:
                    newer.deserialize(copy)
                    if newer.execute("pragma quick_check(1)").fetchone() != ("ok",):
                        return False
                except sqlite3.DatabaseError:
                    return False
                Location(f"{file}.replaced").write(own.serialize())  # it may hold edits made in the UI
                newer.backup(own)
        seen.write(state)
        return True

    def _mend(self, file: Path) -> None:
        self.set_aside_if_damaged(whole=file.stat().st_size < CHECKED_WHOLE_BYTES)
        if not file.exists():
            return
        with closing(sqlite3.connect(file, timeout=30)) as connection, connection:
            if not connection.execute("select 1 from sqlite_master where name = 'model_versions'").fetchone():
                return
            for experiment, name, old in connection.execute(
                "select experiment_id, name, artifact_location from experiments"
            ).fetchall():
                if old != self._artifact_uri and self._has_moved_here(connection, experiment, name, old):
                    for table, column in ARTIFACT_COLUMNS:
                        connection.execute(
                            f"update {table} set {column} = :new || substr({column}, length(:old) + 1) "
                            f"where substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                            {"old": old, "new": self._artifact_uri},
                        )
            if self._is_own and not self.artifacts.exists():
                self.has_lost_artifacts = bool(connection.execute("select 1 from runs limit 1").fetchone())

    def _has_moved_here(self, connection: sqlite3.Connection, experiment: int, name: str, old: str) -> bool:
        """Whether the experiment's artifacts were this storage's. Its database may serve other storages as well."""
        if not old.endswith(f"/{ARTIFACTS}"):
            return False
        folder = local_folder(old)
        is_gone = folder is not None and not folder.parent.exists()
        if not (self._is_own or is_gone):  # a copy leaves a database that is not its own to the original
            return False
        runs = connection.execute("select run_uuid from runs where experiment_id = ?", [experiment]).fetchall()
        if is_gone and (self.storage / name).exists():
            return True
        return not {run for (run,) in runs}.isdisjoint(self.artifacts.names())
