"""One driver at a time in a sweep's folder. A lock dies with its process; in a bucket, a heartbeat falls silent."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from facetasks.errors import UserError
from facetasks.storage.location import Location, wait_out_outages, wrap_io_errors

BEAT_SECONDS = 2
SILENT_FOR_DEAD_SECONDS = 30
SETTLE_SECONDS = 1  # of two drivers that claim at once, the later write wins
log = logging.getLogger(__name__)


@contextmanager
def claim(root: Location) -> Iterator[None]:
    """A wrong bucket, key or endpoint fails here, at once. While the claim lasts, a failure is an outage."""
    with _lock(root) if root.is_local else _heartbeat(root), wait_out_outages():
        yield


def _taken(root: Location) -> UserError:
    return UserError(f"{root} is in use by another run. Follow it with `facetasks status`, or set another name.")


@contextmanager
def _lock(root: Location) -> Iterator[None]:
    lock = FileLock(Path(root.url) / ".lock", timeout=0)
    with wrap_io_errors(root):
        Path(root.url).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise _taken(root) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _heartbeat(root: Location) -> Iterator[None]:
    file, me, released = root / ".lock", uuid.uuid4().hex, threading.Event()

    def read() -> list[str]:
        with suppress(FileNotFoundError):
            return file.read().decode().split()
        return []

    def beat() -> None:
        file.write(f"{me} {time.time()}".encode())

    def keep_beating() -> None:
        while not released.wait(BEAT_SECONDS):
            with suppress(UserError), wrap_io_errors(root):  # the bucket may be away for a while
                beat()

    with wrap_io_errors(root):
        root.require_bucket()
        if found := read():
            # Our own clock bounds the wait, should the other's run ahead.
            silent_until = min(float(found[1]), time.time()) + SILENT_FOR_DEAD_SECONDS
            if silent_until > time.time():
                log.info("Waiting to see whether the last run here is still alive.")
            while (latest := read()) == found and time.time() < silent_until:
                time.sleep(0.5)
            if latest not in (found, []):
                raise _taken(root)
        beat()
        time.sleep(SETTLE_SECONDS)
        if read()[:1] != [me]:
            raise _taken(root)
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        with suppress(UserError), wrap_io_errors(root):
            file.remove()
