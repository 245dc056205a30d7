"""Patience with a bucket that is away or a disk that is full, for a run that is under way."""

import errno
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from facetasks.activity import activity
from facetasks.errors import UserError

OUTAGE_SECONDS = 600  # how long a run waits for a bucket to come back
FULL_DISK_SECONDS = 60  # and for room on a disk, which seldom comes by itself
STORAGE_IS_FULL = "The storage's disk is full. Make room, as `facetasks clean` does, and run the command again."
log = logging.getLogger(__name__)
_under_way: set[object] = set()  # a token for each run of this process that waits out outages
_failing_since: dict[bool, float] = {}  # by whether it is a disk. All calls share one wait
_this_thread = threading.local()


class StorageFailed(UserError, OSError):
    """The storage has refused a run that was under way, or has stayed away or full for too long."""


def wait_out_outages() -> ExitStack:
    """From now on, in every thread, a call that fails is tried again. As a `with` block, only until its end.

    For a run that has already reached the places that it uses: before that, a failure is more likely a wrong address.
    """
    token, until = object(), ExitStack()
    _under_way.add(token)
    until.callback(_failing_since.clear)
    until.callback(_under_way.remove, token)
    return until


@contextmanager
def directly() -> Iterator[None]:
    """This thread's calls are made once, whether or not its locks still hold. For a lock's own file, and tidying up."""
    before, _this_thread.is_direct = is_direct(), True
    try:
        yield
    finally:
        _this_thread.is_direct = before


def is_direct() -> bool:
    return getattr(_this_thread, "is_direct", False)


def is_full(error: BaseException) -> bool:
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)


def failures(is_local: bool) -> tuple[type[Exception], ...]:
    if is_local:
        return (OSError,)
    from aiohttp import ClientError
    from botocore.exceptions import BotoCoreError

    return OSError, BotoCoreError, ClientError


def patiently[Result](call: Callable[[], Result], url: str, is_local: bool, changes: bool) -> Result:
    """`changes` says that the call writes or removes."""
    since = None
    while True:
        try:
            result = call()
        except failures(is_local) as error:
            if not _under_way or is_direct() or isinstance(error, StorageFailed):
                raise
            if not (is_full(error) if is_local else _may_pass(error)):
                if changes and (isinstance(error, PermissionError) or getattr(error, "errno", None) == errno.EROFS):
                    raise StorageFailed(f"Cannot write to {url}: {error}") from error
                raise
            since = _wait(error, url, is_local, since)
        else:
            if changes or not is_local:
                _failing_since.pop(is_local, None)
            return result


def _wait(error: Exception, url: str, is_local: bool, since: float | None) -> float:
    """Pause, or give up. Returns when the trouble began."""
    now, limit = time.monotonic(), FULL_DISK_SECONDS if is_local else OUTAGE_SECONDS
    bucket = "/".join(url.split("/")[:3])
    if since is None:
        since = _failing_since.setdefault(is_local, now)
    if since == now:
        trouble = "The storage's disk is full" if is_local else f"{bucket} does not answer"
        log.warning("%s. Waiting for up to %d s.", trouble, limit)
    if now - since > limit:
        away = f"{bucket} has not answered for {limit} s ({error}). Run the command again when it is back."
        raise StorageFailed(STORAGE_IS_FULL if is_local else away) from error
    activity.advance()  # it has not hung
    time.sleep(1)
    return since


def _may_pass(error: Exception) -> bool:
    """If the bucket has answered, or the disk has refused a download, trying again would not help."""
    if isinstance(error, FileNotFoundError | FileExistsError | PermissionError) or is_full(error):
        return False
    return getattr(error, "errno", None) not in (errno.EINVAL, errno.ENOSYS, errno.EROFS)
