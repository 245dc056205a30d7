"""Locks that end with their holder: on a disk with its process, and in a bucket when its heartbeat falls silent."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from facetasks.errors import UserError
from facetasks.storage.location import Location, wrap_io_errors

BEAT_SECONDS = 2
SILENT_FOR_DEAD_SECONDS = 30
SETTLE_SECONDS = 1  # of two who lock at once in a bucket, the later write wins
log = logging.getLogger(__name__)


class Locked(UserError):
    """Another process holds the lock."""

    def __init__(self, file: Location) -> None:
        advice = "Follow it with `facetasks status`, or set another name."
        super().__init__(f"{file.parent} is in use by another run. {advice}")


@contextmanager
def lock(file: Location, is_contested: bool = True) -> Iterator[None]:
    """A wrong bucket, key or endpoint fails here, at once. A file that only this process knows is not contested."""
    with _file_lock(file) if file.is_local else _heartbeat(file, is_contested):
        yield


def is_locked(file: Location) -> bool:
    if not file.is_local:
        beat = _last_beat(file)
        return beat is not None and time.time() - beat[1] < SILENT_FOR_DEAD_SECONDS
    try:
        if file.exists():
            with FileLock(file.url, timeout=0):
                pass
    except Timeout:
        return True
    return False


@contextmanager
def _file_lock(file: Location) -> Iterator[None]:
    held = FileLock(file.url, timeout=0.5)  # `is_locked` holds it for a moment
    with wrap_io_errors(file.parent):
        Path(file.url).parent.mkdir(parents=True, exist_ok=True)
        try:
            held.acquire()
        except Timeout:
            raise Locked(file) from None
    try:
        yield
    finally:
        held.release()


def _last_beat(file: Location) -> tuple[str, float] | None:
    """Its holder and its time."""
    with suppress(ValueError):
        holder, seconds = (file.read_if_there() or b"").decode().split()
        return holder, float(seconds)
    return None


@contextmanager
def _heartbeat(file: Location, is_contested: bool) -> Iterator[None]:
    me, released = uuid.uuid4().hex, threading.Event()

    def beat() -> None:
        file.write(f"{me} {time.time()}".encode())

    def keep_beating() -> None:
        while not released.wait(BEAT_SECONDS):
            with suppress(UserError), wrap_io_errors(file):  # the bucket may be away for a while
                beat()

    with wrap_io_errors(file.parent):
        if is_contested:
            file.require_bucket()
            _outwait_last_holder(file)
        beat()
        if is_contested:
            time.sleep(SETTLE_SECONDS)
            if (_last_beat(file) or [None])[0] != me:
                raise Locked(file)
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        with suppress(UserError), wrap_io_errors(file):
            file.remove()


def _outwait_last_holder(file: Location) -> None:
    if (found := _last_beat(file)) is None:
        return
    silent_until = min(found[1], time.time()) + SILENT_FOR_DEAD_SECONDS  # the other's clock may run ahead
    if silent_until > time.time():
        log.info("Waiting to see whether the last run here is still alive.")
    while (latest := _last_beat(file)) == found and time.time() < silent_until:
        time.sleep(0.5)
    if latest not in (found, None):
        raise Locked(file)
