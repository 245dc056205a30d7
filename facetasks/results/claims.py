"""Who is training which fit, so that sweeps that run at once train each only once."""

import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from facetasks.errors import UserError
from facetasks.results.fits import FitStore
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.storage.locks import is_locked, lock
from facetasks.storage.outages import directly

DRIVERS, CLAIMS = "drivers", "claims"
CLEANER = "clean"  # the driver that tolerates no other
TOKEN = re.compile(rf"[0-9a-f]{{32}}|{CLEANER}")


class Claims:
    """One driver's claims. A claim names its driver, and counts for as long as that holds its lock."""

    def __init__(self, fits: FitStore, token: str, require_lock: Callable[[], None]) -> None:
        """`require_lock` raises if another driver has taken over this one's folder."""
        self._root, self._token, self.require_lock = fits.root, token, require_lock
        self._held: dict[str, Location] = {}

    def take(self, key: str) -> bool:
        """Whether the fit is now ours. A dead driver's claim is passed over, as two could not safely replace it."""
        for number in count():
            file = self._root / f"{CLAIMS}/{key}.{number}"
            while (holder := file.create(self._token.encode())) is None:  # it was released just then
                pass
            if not holder:  # its driver is writing it, or died doing so
                time.sleep(0.1)
                holder = file.read_if_there() or b""
            if holder == self._token.encode():
                self._held[key] = file
                return True
            if self._is_alive(holder.decode(errors="replace")):
                break
        return False

    def release(self, key: str) -> None:
        if file := self._held.get(key):
            file.remove()
            self._held.pop(key, None)

    def release_all(self) -> None:
        for key in list(self._held):
            self.release(key)

    def other_drivers(self) -> list[str]:
        return [name for name in (self._root / DRIVERS).names() if name != self._token and self._is_alive(name)]

    def _is_alive(self, token: str) -> bool:
        return bool(TOKEN.fullmatch(token)) and is_locked(self._root / f"{DRIVERS}/{token}")


@contextmanager
def driving(
    fits: FitStore, to_clean: bool = False, require_lock: Callable[[], None] = lambda: None
) -> Iterator[Claims]:
    """Announce a driver in the storage. Each side announces itself before it looks, so one sees the other."""
    token = CLEANER if to_clean else uuid.uuid4().hex
    file, claims = fits.root / f"{DRIVERS}/{token}", Claims(fits, token, require_lock)
    try:
        with lock(file, guards=fits.root.parent if to_clean else None):
            if not to_clean and is_locked(fits.root / f"{DRIVERS}/{CLEANER}"):
                raise UserError(f"`facetasks clean` is at work in {fits.root.parent}. Try again when it has ended.")
            yield claims
    finally:
        with suppress(UserError), wrap_io_errors(file), directly():
            claims.release_all()
            if not to_clean:
                file.remove()
