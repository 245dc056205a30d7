"""Work that is repeated beside a sweep, so that it never holds up training."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from facetasks.storage.location import without_credentials
from facetasks.storage.locks import LockLost

REST = 25  # seconds of pause for each of work, which in a large sweep is taken from the control loop
log = logging.getLogger(__name__)


@contextmanager
def repeating(work: Callable[[], object], every: float, at_most: float, trouble: str) -> Iterator[None]:
    """Call `work` on a thread until the block ends. Slow work is spaced out, up to `at_most` seconds apart."""
    stop = threading.Event()

    def repeat() -> None:
        warned, pause = False, 0.0
        while not stop.wait(pause):
            start = time.thread_time()
            try:
                work()
                warned, pause = False, min(every + REST * (time.thread_time() - start), at_most)
            except LockLost:  # the driver itself says so
                return
            except Exception as error:
                if not warned:
                    log.warning("%s (%s)", trouble, without_credentials(str(error))[:200])
                warned, pause = True, at_most

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    except BaseException:
        stop.set()
        thread.join(1)  # a stopped job is killed within seconds
        raise
    stop.set()
    thread.join()
