"""Files and folders, on a disk or in a bucket."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import fsspec

from facetasks.errors import UserError
from facetasks.storage.cache import PARTIAL, cached
from facetasks.storage.outages import StorageFailed, failures, is_direct, patiently
from facetasks.storage.sharing import make_folder
from facetasks.versioning import digest

LARGEST_PUT = 5 * 2**30  # S3's limit. A larger file goes in parts, which are billed if their writer dies
fences: dict[Callable[[], None], str] = {}  # each raises unless this process may still change what lies under its URL


class FileInfo(NamedTuple):
    """A file in a listing."""

    size: int
    modified: float  # seconds since 1970


class ObjectState(NamedTuple):
    """What tells one version of a file in a bucket from the next."""

    etag: str
    age: float  # in seconds, by the store's own clock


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
        call = getattr(self.filesystem, method)
        return patiently(lambda: call(*arguments, **options), self.url, self.is_local, changes=False)

    def _change[Result](self, change: Callable[[], Result]) -> Result:
        def if_still_ours() -> Result:
            for require_held, root in () if is_direct() else list(fences.items()):
                if self.url.startswith(f"{root}/"):
                    require_held()
            return change()

        return patiently(if_still_ours, self.url, self.is_local, changes=True)

    def require_ours(self) -> None:
        """Raises as a write here would, if another run has taken this process's lock."""
        self._change(lambda: None)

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
        if self.is_local:
            self._change(lambda: self._write_on_disk(lambda file: file.write(content)))
        else:
            self._change(lambda: self.filesystem.pipe_file(self.url, content, chunksize=LARGEST_PUT // 2))

    def write_from(self, source: Path) -> None:
        """As `write`, for a file that may not fit in memory."""

        def copy(file: BinaryIO) -> None:
            with source.open("rb") as content:
                shutil.copyfileobj(content, file)

        if self.is_local:
            self._change(lambda: self._write_on_disk(copy))
        else:
            self._change(lambda: self.filesystem.put_file(str(source), self.url))

    def _write_on_disk(self, fill: Callable[[BinaryIO], object]) -> None:
        with self._replacing() as partial, partial.open("wb") as file:
            fill(file)
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def _replacing(self) -> Iterator[Path]:
        path = Path(self.url)
        make_folder(path.parent)
        partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def create(self, content: bytes) -> bytes | None:
        """Write the file unless it exists, and return what it then holds. Of several who try at once, one writes."""
        if self.is_local:
            with suppress(FileExistsError):
                self._change(lambda: self._create_on_disk(content))
                return content
        elif self.read_if_there() is None:
            self._change(lambda: self.write_unless_changed(content, None))
        return self.read_if_there()

    def _create_on_disk(self, content: bytes) -> None:
        path = Path(self.url)
        make_folder(path.parent)
        with path.open("xb", buffering=0) as file:
            try:
                file.write(content)
            except OSError:
                path.unlink()
                raise

    def write_unless_changed(self, content: bytes, etag: str | None) -> bool:
        """In a bucket. With no `etag`, the file must be absent. A store with no working conditions just writes."""
        for _ in range(2):  # the first may have met a file that has gone since
            try:
                self.filesystem.pipe_file(self.url, content, **({"IfMatch": etag} if etag else {"IfNoneMatch": "*"}))
                return True
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOSYS) and not isinstance(
                    error, FileExistsError | FileNotFoundError
                ):
                    raise
            if (state.etag if (state := self.state()) else None) != etag:
                return False
        self.filesystem.pipe_file(self.url, content)
        return True

    def state(self) -> ObjectState | None:
        """Of a file in a bucket, if it is there."""
        bucket, _, key = self.url.removeprefix("s3://").partition("/")
        with suppress(FileNotFoundError):
            head = self._call("call_s3", "head_object", Bucket=bucket, Key=key)
            now = head["ResponseMetadata"]["HTTPHeaders"].get("date")
            age = (parsedate_to_datetime(now) - head["LastModified"]).total_seconds() if now else 0
            return ObjectState(head["ETag"], age)
        return None

    def copy_to(self, target: "Location") -> None:
        """One file, whole or not at all. On one disk it is a hard link, which takes no room."""
        if self.is_local != target.is_local:
            target.write(self.read())
        elif not self.is_local:
            target._change(lambda: self.filesystem.cp_file(self.url, target.url))
        else:
            try:
                with target._replacing() as partial:
                    os.link(self.url, partial)
            except OSError:  # another disk, or one with no links
                target.write(self.read())

    def remove(self) -> None:
        """A file, or a folder with all that it holds."""
        with suppress(FileNotFoundError, NotADirectoryError):
            self._change(lambda: self.filesystem.rm(self.url, recursive=True))

    def try_writing(self) -> None:
        """Write and delete a file in this folder. A bucket that refuses `remove` gives no error."""
        file = self / f".{uuid.uuid4().hex}{PARTIAL}"
        try:
            file.write(b"facetasks")
        except PermissionError as error:
            remedy = "Ask its owner for the right to write there" if self.is_local else "The key needs s3:PutObject"
            raise UserError(f"Cannot use {self}: {error}. {remedy}, or set another storage.") from error
        try:
            file._change(lambda: self.filesystem.rm_file(file.url))
        except (PermissionError, StorageFailed) as error:
            raise UserError(
                f"Cannot delete in {self}, so every checkpoint and lock would stay. The key needs s3:DeleteObject."
            ) from error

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
    except UserError:
        raise
    except failures(location.is_local) as error:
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


def without_credentials(text: str) -> str:
    """Blank the user and password of every URL in `text`."""
    text = re.sub(r"(?<=://)(?!/)\S*@", "***@", text)
    return re.sub(r"(?i)\b(\w*(?:password|passwd|pwd|token|secret)\w*)=[^&;\s]*", r"\1=***", text)
