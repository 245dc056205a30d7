"""Files and folders, on a disk or in a bucket."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

from facetasks.errors import UserError
from facetasks.storage.cache import PARTIAL, cached
from facetasks.versioning import digest

OUTAGE_SECONDS = 600  # how long a sweep that is under way waits for a bucket to come back
_under_way: set[object] = set()  # a token for each run of this process that waits out outages


def wait_out_outages() -> ExitStack:
    """From now on, in every thread, a bucket that fails is tried again. As a `with` block, only until its end.

    For a run that has already reached the places that it uses: before that, a failure is more likely a wrong address.
    """
    token, until = object(), ExitStack()
    _under_way.add(token)
    until.callback(_under_way.remove, token)
    return until


class FileInfo(NamedTuple):
    """A file in a listing."""

    size: int
    modified: float  # seconds since 1970


@dataclass(frozen=True)
class Location:
    """A file or folder: an absolute path, or an `s3://` URL."""

    url: str

    @classmethod
    def parse(cls, text: str | Path) -> "Location":
        text = str(text)
        if text.startswith("s3://"):
            if "@" in text.split("/")[2]:
                raise UserError("Keep credentials out of an s3:// URL: use AWS_ACCESS_KEY_ID or a profile.")
            return cls(text.rstrip("/"))
        if "://" in text:
            raise UserError(f"{without_credentials(text)}: only paths and s3:// URLs are supported.")
        return cls(str(Path(text).expanduser().resolve()))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0] or "/")

    @property
    def is_local(self) -> bool:
        return not self.url.startswith("s3://")

    @property
    def filesystem(self) -> Any:
        if self.is_local:
            return fsspec.filesystem("file")
        quick_to_fail = {"connect_timeout": 4, "retries": {"total_max_attempts": 2}}
        # No cached listings: other processes write here too.
        return fsspec.filesystem("s3", use_listings_cache=False, config_kwargs=quick_to_fail)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        give_up = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return getattr(self.filesystem, method)(*arguments, **options)
            except _failures(self) as error:
                if self.is_local or _is_refusal(error) or not _under_way or time.monotonic() > give_up:
                    raise
                time.sleep(1)

    def exists(self) -> bool:
        return bool(self._call("exists", self.url))

    def names(self) -> list[str]:
        """What the folder holds, less files still being written."""
        paths = []
        with suppress(FileNotFoundError):
            paths = self._call("ls", self.url, detail=False)
        return sorted(path.rpartition("/")[2] for path in paths if not path.endswith(PARTIAL))

    def files(self) -> dict[str, FileInfo]:
        """Every file under the folder, by its path from there. No link is followed."""
        if self.is_local:
            return dict(_walk(self.url))
        start = len(self.url.removeprefix("s3://")) + 1
        found = self._call("find", self.url, detail=True).items()
        return {
            path[start:]: FileInfo(info["size"], info["LastModified"].timestamp())
            for path, info in found
            if path[start:] and not path.endswith("/")
        }

    def require_bucket(self) -> None:
        """Some servers would create a mistyped bucket at the first write."""
        bucket = self.url.split("/")[2]
        try:
            with suppress(PermissionError):  # a key may be limited to a folder
                self._call("call_s3", "head_bucket", Bucket=bucket)
        except FileNotFoundError:
            raise UserError(f"Cannot use {self.url}: there is no bucket {bucket}.") from None

    def read(self) -> bytes:
        return self._call("cat_file", self.url)

    def read_if_there(self) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.read()
        return None

    def write(self, content: bytes) -> None:
        """A reader sees the old file or the new one, never a part."""
        if not self.is_local:
            self._call("pipe_file", self.url, content)
            return
        with self._replacing() as partial, partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def write_from(self, source: Path) -> None:
        """As `write`, for a file that may not fit in memory."""
        if not self.is_local:
            self._call("put_file", str(source), self.url)
            return
        with self._replacing() as partial, partial.open("wb") as file, source.open("rb") as content:
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def _replacing(self) -> Iterator[Path]:
        path = Path(self.url)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def create(self, content: bytes) -> bytes | None:
        """Write the file unless it exists, and return what it then holds. Of several who try at once, one writes."""
        if self.is_local:
            Path(self.url).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), Path(self.url).open("xb") as file:
                file.write(content)
                return content
        elif self.read_if_there() is None:
            try:
                self._call("pipe_file", self.url, content, mode="create")
            except OSError:
                if not self.exists():  # the store has no conditional writes
                    self.write(content)
        return self.read_if_there()

    def copy_to(self, target: "Location") -> None:
        """One file, whole or not at all. On one disk it is a hard link, which takes no room."""
        if self.is_local != target.is_local:
            target.write(self.read())
        elif not self.is_local:
            self._call("cp_file", self.url, target.url)
        else:
            try:
                with target._replacing() as partial:
                    os.link(self.url, partial)
            except OSError:  # another disk, or one with no links
                target.write(self.read())

    def remove(self) -> None:
        """A file, or a folder with all that it holds."""
        with suppress(FileNotFoundError, NotADirectoryError):
            self._call("rm", self.url, recursive=True)

    def remove_if_empty(self) -> None:
        if self.is_local:  # a bucket has no folders
            with suppress(OSError):
                Path(self.url).rmdir()

    def on_disk(self, verify: Callable[[Path], None] = lambda path: None) -> Path:
        """This file or folder as a path. A bucket's is downloaded and verified once for each state of its files."""
        if self.is_local:
            return Path(self.url)
        files = self._call("find", self.url, detail=True)
        files = {path: info for path, info in files.items() if not path.endswith("/")}
        if not files:
            raise UserError(f"{self.url} does not exist, or is empty.")
        parent, _, name = self.url.removeprefix("s3://").rpartition("/")

        def download(folder: Path) -> None:
            targets = [(folder / path.removeprefix(f"{parent}/")).resolve() for path in files]
            if not all(target.is_relative_to(folder) for target in targets):
                raise UserError(f"{self.url} has a key that leads out of its folder.")
            self._call("get", list(files), [str(target) for target in targets])
            if [target.stat().st_size for target in targets] != [info["size"] for info in files.values()]:
                raise OSError(f"The download of {self.url} came out at the wrong size")
            verify(folder / name)

        state = digest(sorted((path, info["size"], info.get("ETag")) for path, info in files.items()))
        return cached(f"downloads/{state}", download) / name


@contextmanager
def wrap_io_errors(location: Location) -> Iterator[None]:
    """Turn a refusal by the disk or the bucket into a `UserError`."""
    try:
        yield
    except _failures(location) as error:
        raise UserError(f"Cannot use {location}: {without_credentials(str(error))}") from error


def _walk(folder: str, prefix: str = "") -> Iterator[tuple[str, FileInfo]]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
                continue
            with suppress(FileNotFoundError):  # a running sweep has just removed it
                state = entry.stat(follow_symlinks=False)
                yield prefix + entry.name, FileInfo(state.st_size, state.st_mtime)


def _is_refusal(error: Exception) -> bool:
    """The bucket has answered, so trying again would not help."""
    if isinstance(error, FileNotFoundError | FileExistsError | PermissionError):
        return True
    return getattr(error, "errno", None) in (errno.EINVAL, errno.ENOSYS)


def _failures(location: Location) -> tuple[type[Exception], ...]:
    if location.is_local:
        return (OSError,)
    from aiohttp import ClientError
    from botocore.exceptions import BotoCoreError

    return OSError, BotoCoreError, ClientError


def without_credentials(text: str) -> str:
    """Blank the user and password of every URL in `text`."""
    text = re.sub(r"(?<=://)(?!/)\S*@", "***@", text)
    return re.sub(r"(?i)\b(password|pwd|token|secret)=[^&;\s]*", r"\1=***", text)
