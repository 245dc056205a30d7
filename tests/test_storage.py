"""Patience with a bucket, against a filesystem that stands in for one."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from facetasks import UserError
from facetasks.storage import location as storage
from facetasks.storage import locks
from facetasks.storage.location import Location, wait_out_outages

ROOT = Location("s3://faces/runs/demo")


class Bucket:
    def __init__(self):
        self.files, self.failures = {}, 0
        self.refused = threading.Event()

    def answer(self):
        if self.failures > 0:
            self.failures -= 1
            self.refused.set()
            raise ConnectionError("no route")

    def call_s3(self, *_, **__):
        self.answer()

    def cat_file(self, url):
        self.answer()
        if url not in self.files:
            raise FileNotFoundError(url)
        return self.files[url]

    def pipe_file(self, url, content):
        self.answer()
        self.files[url] = content

    def rm(self, url, recursive):
        self.answer()
        del self.files[url]


@contextmanager
def holding(root):
    with locks.lock(root / ".lock"), wait_out_outages():
        yield


@pytest.fixture
def bucket(monkeypatch):
    """Each pause between tries moves the clock on a second, at once."""
    bucket, clock = Bucket(), SimpleNamespace(now=0)

    def sleep(seconds):
        clock.now += seconds
        time.sleep(0.001)

    monkeypatch.setattr(Location, "filesystem", bucket)
    monkeypatch.setattr(storage, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(storage, "_under_way", set())
    monkeypatch.setattr(locks, "SETTLE_SECONDS", 0)
    return bucket


def test_a_driver_waits_only_while_it_holds_its_lock(bucket):
    bucket.failures = 1
    with pytest.raises(UserError, match="no route"), holding(ROOT):
        pass
    with holding(ROOT):
        bucket.failures = 30
        (ROOT / "record").write(b"kept")
        with pytest.raises(FileNotFoundError):
            (ROOT / "absent").read()
    assert bucket.files == {f"{ROOT}/record": b"kept"}
    bucket.failures = 1
    with pytest.raises(ConnectionError):
        (ROOT / "record").read()


def test_a_worker_waits_for_good_but_not_for_ever(bucket):
    wait_out_outages()
    with wait_out_outages():
        pass
    bucket.failures = 30
    ROOT.write(b"")
    bucket.failures = 2 * storage.OUTAGE_SECONDS
    with pytest.raises(ConnectionError):
        ROOT.write(b"")


def test_a_heartbeat_that_is_waiting_does_not_hold_up_the_end_of_a_run(bucket, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.001)
    monkeypatch.setattr(storage, "OUTAGE_SECONDS", 10**6)
    with holding(ROOT):
        bucket.failures = 5000
        bucket.refused.wait()
    assert bucket.failures > 0
