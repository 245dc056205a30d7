"""The lock in a real bucket, with its times shortened."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from facetasks.storage import locks
from facetasks.storage.location import Location
from facetasks.storage.locks import Locked, LockLost, is_locked, lock
from facetasks.storage.outages import directly

pytestmark = pytest.mark.cluster


@pytest.fixture
def root(stack, monkeypatch):
    times = {"BEAT": 0.2, "SILENT_FOR_DEAD": 4, "SURE": 2, "LEAST_WATCH": 1, "SETTLE": 0}
    for name, seconds in times.items():
        monkeypatch.setattr(locks, f"{name}_SECONDS", seconds)
    return Location(f"s3://faces/locks/{uuid.uuid4().hex}")


@pytest.mark.parametrize("has_dead_holder", [False, True])
def test_of_many_who_ask_at_once_one_gets_it_with_no_time_to_settle(root, has_dead_holder):
    if has_dead_holder:
        (root / ".lock").write(b"dead 0")
    together, answered, holders = threading.Barrier(8), threading.Barrier(8), []

    def ask(name):
        together.wait()
        with suppress(Locked), lock(root / ".lock", root):
            holders.append(name)
            return answered.wait(30)
        answered.wait(30)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(ask, range(8)))
    assert len(holders) == 1 and not (root / ".lock").exists()


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_holders_wrong_clock_makes_it_neither_dead_nor_immortal(root, skew):
    file, stop = root / ".lock", threading.Event()

    def beat():
        while not stop.wait(0.2):
            file.write(f"other {time.time() + skew}".encode())

    (holder := threading.Thread(target=beat)).start()
    try:
        time.sleep(0.5)
        assert is_locked(file)
        with pytest.raises(Locked), lock(file, root):
            pass
    finally:
        stop.set()
        holder.join()
    with lock(file, root):
        assert not file.read().startswith(b"other")


def test_a_holder_that_was_cut_off_writes_nothing_and_leaves_its_successors_lock(root, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 3600)
    with lock(root / ".lock", root) as require_lock:
        (root / "state").write(b"first")
        time.sleep(locks.SURE_SECONDS)
        with directly():
            (root / ".lock").write(b"successor 0")
        for change in (lambda: (root / "state").write(b"stale"), (root / "state").remove, require_lock):
            with pytest.raises(LockLost):
                change()
    assert ((root / "state").read(), (root / ".lock").read()) == (b"first", b"successor 0")


def test_a_large_file_goes_up_in_one_piece(root):
    (root / "checkpoint").write(bytes(110 * 2**20))
    assert "-" not in (root / "checkpoint").state().etag  # that of a multipart upload counts its parts
    (root / "checkpoint").remove()
