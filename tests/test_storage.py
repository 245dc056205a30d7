"""A storage that is away, full or shared, and the limits of the machine. tests/cluster has a real bucket's lock."""

import errno
import math
import os
import stat
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from facetasks import UserError
from facetasks.container import cpu_quota, memory_limit
from facetasks.storage import outages
from facetasks.storage.cache import cache_root, cached
from facetasks.storage.location import Location, ObjectState
from facetasks.storage.outages import StorageFailed, directly, wait_out_outages
from facetasks.storage.temporary import IN_USE, private_folder

ROOT = Location("s3://faces/runs/demo")


class Bucket:
    """Fails so many times."""

    def __init__(self):
        self.files, self.failures = {}, 0

    def answer(self):
        if self.failures > 0:
            self.failures -= 1
            raise ConnectionError("no route")

    def cat_file(self, url):
        self.answer()
        if url not in self.files:
            raise FileNotFoundError(url)
        return self.files[url]

    def pipe_file(self, url, content, **_):
        self.answer()
        self.files[url] = content


@pytest.fixture
def clock(monkeypatch):
    """Each pause between tries moves it on a second, at once."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(outages, "time", clock)
    monkeypatch.setattr(outages, "_under_way", set())
    monkeypatch.setattr(outages, "_failing_since", {})
    return clock


@pytest.fixture
def bucket(monkeypatch, clock):
    monkeypatch.setattr(Location, "filesystem", bucket := Bucket())
    return bucket


def test_a_driver_waits_only_while_it_is_under_way(bucket):
    with wait_out_outages():
        bucket.failures = 30
        (ROOT / "record").write(b"kept")
        with pytest.raises(FileNotFoundError):
            (ROOT / "absent").read()
        bucket.failures = 1
        with pytest.raises(ConnectionError), directly():
            (ROOT / "record").read()
    assert bucket.files == {f"{ROOT}/record": b"kept"}
    bucket.failures = 1
    with pytest.raises(ConnectionError):
        (ROOT / "record").read()


def test_a_worker_waits_for_good_but_not_for_ever_and_later_calls_do_not_wait_anew(bucket, clock):
    wait_out_outages()
    with wait_out_outages():
        pass
    bucket.failures = 30
    ROOT.write(b"")
    bucket.failures = math.inf
    for _ in range(3):
        with pytest.raises(StorageFailed, match="s3://faces has not answered"):
            ROOT.write(b"")
    assert clock.now == 30 + outages.OUTAGE_SECONDS + 1


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_download_that_the_disk_refuses_is_no_outage_of_the_bucket(number, clock):
    def download():
        raise OSError(number, os.strerror(number))

    with wait_out_outages(), pytest.raises(OSError) as raised:
        outages.patiently(download, ROOT.url, is_local=False, changes=False)
    assert (raised.value.errno, clock.now) == (number, 0)


@pytest.mark.parametrize("full_for", [10, math.inf])
def test_a_full_disk_is_waited_for_and_keeps_the_old_file(full_for, clock, tmp_path, monkeypatch):
    def fsync(_):
        if clock.now < full_for:
            raise OSError(errno.ENOSPC, "No space left on device")

    (file := Location(f"{tmp_path}/record")).write(b"old")
    monkeypatch.setattr(os, "fsync", fsync)
    with wait_out_outages():
        if full_for < outages.FULL_DISK_SECONDS:
            file.write(b"new")
        else:
            with pytest.raises(StorageFailed, match="disk is full"):
                file.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new" if full_for == 10 else b"old"]


@pytest.mark.parametrize(
    ("mode", "umask", "expected"),
    [(0o2775, 0o022, 0o775), (0o755, 0o022, 0o755), (0o1777, 0o022, 0o755), (0o777, 0o077, 0o700)],
    ids=["a group's", "one's own", "sticky", "a private umask"],
)
def test_new_folders_are_as_open_to_writing_as_the_storage(mode, umask, expected, tmp_path):
    tmp_path.chmod(mode)
    before = os.umask(umask)
    try:
        Location(f"{tmp_path}/_fits/records/key.json").write(b"")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "_fits/records").stat().st_mode) & 0o777 == expected


def test_a_cache_that_is_full_or_closed_is_named_with_the_remedy(tmp_path, monkeypatch):
    def overfill(folder):
        Path("/dev/full").write_bytes(b"x")

    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "cache"))
    with pytest.raises(UserError, match=r"No space left.*Set FACETASKS_CACHE"):
        cached("stores/one", overfill)
    (tmp_path / "file").touch()
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "file/cache"))
    with pytest.raises(UserError, match=r"Not a directory.*Set FACETASKS_CACHE"):
        cached("stores/one", lambda folder: None)


@pytest.mark.parametrize("home", ["/", "/absent"])
def test_with_no_home_the_cache_is_a_private_temporary_folder(home, tmp_path, monkeypatch):
    for name in ("FACETASKS_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", home)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    root = cache_root()
    (private,) = tmp_path.iterdir()
    assert root.is_relative_to(private) and stat.S_IMODE(private.stat().st_mode) == 0o700


def test_a_killed_runs_folder_goes_with_the_next_run_and_no_other_folder_does(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="t", dir="/tmp") as parent:
        monkeypatch.setenv("RAY_TMPDIR", parent)
        killed, foreign = Path(parent, "facetasks-killed"), Path(parent, "facetasks-notes")
        for file in (killed / IN_USE, foreign / "notes.txt"):
            Location(str(file)).write(b"")
        with private_folder() as first, private_folder() as second:
            assert set(Path(parent).iterdir()) == {first, second, foreign}
        assert list(Path(parent).iterdir()) == [foreign]


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "4096"}, (1.5, 4096)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (math.inf, math.inf)),
        ("0::/job/step", {"job/memory.max": "512", "job/step/memory.max": "max"}, (math.inf, 512)),
        (
            "2:cpu,cpuacct:/docker/a\n1:memory:/docker/a",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "64",
            },
            (2, 64),
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, (math.inf, math.inf)),
    ],
    ids=["container", "no limit", "Slurm", "version 1", "version 1 with no limit"],
)
def test_a_containers_limits_are_read(groups, files, expected, tmp_path):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        Location(f"{tmp_path}/{name}").write(f"{text}\n".encode())
    assert (cpu_quota(tmp_path), memory_limit(tmp_path)) == expected


def test_a_store_that_refuses_every_condition_is_written_plainly_but_a_true_refusal_holds(bucket, monkeypatch):
    def pipe_file(url, content, **conditions):
        if conditions:
            raise OSError(errno.EINVAL, "PreconditionFailed")
        bucket.files[url] = content

    monkeypatch.setattr(bucket, "pipe_file", pipe_file)
    monkeypatch.setattr(Location, "state", lambda self: ObjectState("etag", 0) if bucket.files else None)
    assert ROOT.write_unless_changed(b"first", None) and ROOT.write_unless_changed(b"second", "etag")
    assert not ROOT.write_unless_changed(b"third", None) and not ROOT.write_unless_changed(b"third", "older")
    assert ROOT.read() == b"second"
