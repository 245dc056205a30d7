"""Locks that end with their holder: on a disk with its process, and in a bucket when its heartbeat falls silent."""

import fcntl
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from facetasks.errors import UserError
from facetasks.storage.location import Location, fences, wrap_io_errors
from facetasks.storage.outages import directly, failures
from facetasks.storage.sharing import make_folder, share

BEAT_SECONDS = 2
SILENT_FOR_DEAD_SECONDS = 30
SURE_SECONDS = 15  # after a beat, for which nobody can have taken the lock. Later, each write needs a new beat first
LEAST_WATCH_SECONDS = 5  # after an outage a live holder's last beat is old too, until its next try
SETTLE_SECONDS = 1  # in a store that ignores conditions, the later of two writes wins
log = logging.getLogger(__name__)


class Locked(UserError):
    """Another process holds the lock."""

    def __init__(self, file: Location) -> None:
        advice = "Follow it with `facetasks status`, or set another name."
        super().__init__(f"{file.parent} is in use by another run. {advice}")


class LockLost(UserError):
    """This process was cut off or frozen for so long that another took its lock."""


@contextmanager
def lock(file: Location, guards: Location | None = None) -> Iterator[Callable[[], None]]:
    """Yields a quick call that raises `LockLost`. So does then every write of this process under `guards`.

    A wrong bucket, key or endpoint fails here, at once. With no `guards`, only this process knows the file.
    """
    if file.is_local:
        with _file_lock(file):
            yield lambda: None
    else:
        with _Lease(file, guards).held() as lease:
            yield lease.require_not_lost


def is_locked(file: Location) -> bool:
    if not file.is_local:
        state = file.state()
        return state is not None and state.age < SILENT_FOR_DEAD_SECONDS
    try:
        with Path(file.url).open("rb") as opened:  # it may be another user's
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def _file_lock(file: Location) -> Iterator[None]:
    held = FileLock(file.url, timeout=0.5)  # `is_locked` holds it for a moment
    with wrap_io_errors(file.parent):
        make_folder(Path(file.url).parent)
        try:
            held.acquire()
        except Timeout:
            raise Locked(file) from None
        share(Path(file.url))
    try:
        yield
    finally:
        held.release()


class _Lease:
    """A lock in a bucket. Each beat replaces only the holder's own last one. No two hosts' clocks are compared."""

    def __init__(self, file: Location, guards: Location | None) -> None:
        self._file, self._guards, self._me = file, guards, uuid.uuid4().hex
        self._beating, self._released = threading.Lock(), threading.Event()
        self._is_lost, self._beaten_at = False, (0.0, 0.0)

    @contextmanager
    def held(self) -> Iterator["_Lease"]:
        with wrap_io_errors(self._file.parent):
            self._take() if self._guards else self._file.write(self._content())
        thread = threading.Thread(target=self._keep_beating, daemon=True)
        thread.start()
        if self._guards:
            fences[self._require_held] = self._guards.url
        try:
            yield self
        finally:
            fences.pop(self._require_held, None)
            self._released.set()
            thread.join()
            with suppress(*failures(is_local=False)), directly():
                if self._is_ours():
                    self._file.remove()

    def require_not_lost(self) -> None:
        if self._is_lost:
            raise LockLost(
                f"Another run took over {self._file.parent} while this one was cut off or frozen. "
                "This one has stopped, and writes nothing more. Follow the other with `facetasks status`."
            )

    def _require_held(self) -> None:
        # The monotonic clock stands still while a laptop sleeps.
        if max(now - then for now, then in zip(_clocks(), self._beaten_at, strict=True)) > SURE_SECONDS:
            self._beat()
        self.require_not_lost()

    def _take(self) -> None:
        self._file.require_bucket()
        dead_beat = self._outwait_last_holder()
        self._beaten_at = _clocks()
        self._file.write_unless_changed(self._content(), dead_beat)
        time.sleep(SETTLE_SECONDS)
        if not self._is_ours():
            raise Locked(self._file)

    def _outwait_last_holder(self) -> str | None:
        """The ETag of its last beat, if it has left one."""
        if (found := self._file.state()) is None:
            return None
        log.info("Waiting to see whether the last run here is still alive.")
        until = time.monotonic() + max(SILENT_FOR_DEAD_SECONDS - max(found.age, 0), LEAST_WATCH_SECONDS)
        while (latest := self._file.state()) and latest.etag == found.etag:
            if time.monotonic() > until:
                return found.etag
            time.sleep(BEAT_SECONDS / 4)
        if latest:
            raise Locked(self._file)
        return None

    def _keep_beating(self) -> None:
        while not (self._released.wait(BEAT_SECONDS) or self._is_lost):
            with suppress(*failures(is_local=False)):  # the bucket may be away for a while
                self._beat()

    def _beat(self) -> None:
        with self._beating, directly():
            if not self._guards:
                return self._file.write(self._content())
            # A refused write may be the retry of one that got through, so only reading tells that the lock is lost.
            while not (self._is_lost or self._released.is_set()):
                start, state = _clocks(), self._file.state()
                if not (state and self._is_ours()):
                    self._is_lost = True
                elif self._file.write_unless_changed(self._content(), state.etag):
                    self._beaten_at = start
                    return
                else:
                    time.sleep(BEAT_SECONDS / 4)

    def _is_ours(self) -> bool:
        return (self._file.read_if_there() or b"").startswith(self._me.encode())

    def _content(self) -> bytes:
        return f"{self._me} {time.time()}".encode()  # the time makes each beat's ETag new


def _clocks() -> tuple[float, float]:
    return time.monotonic(), time.time()
