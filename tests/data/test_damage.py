"""A damaged store is never scored on, and a damaged part of the cache is made again."""

import os
import shutil

import pytest

from facetasks import UserError
from facetasks.catalog import TASKS, open_data
from facetasks.data import store as stores
from facetasks.storage.cache import cached
from tests.data.support import pixels, prepare
from tests.gaze.formats import writers

GAZE = TASKS["gaze"]


@pytest.fixture
def root(tmp_path):
    return writers.gazehub(tmp_path / "faces")


def flip(file, offset):
    """One bit, with the size and the modification time as they were."""
    earlier, content = file.stat(), bytearray(file.read_bytes())
    content[offset] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(earlier.st_atime_ns, earlier.st_mtime_ns))


@pytest.mark.parametrize("part", ["pixels", "label", "name", "image_hash"])
def test_one_wrong_bit_in_a_store_that_was_sound_is_refused(root, tmp_path, part):
    store = open_data(str(shutil.copytree(prepare(root).path, tmp_path / "copy")), GAZE, 32)
    if part == "pixels":
        flip(store.path / stores.IMAGES, 20_000)
    else:
        value = b"face/0.png" if part == "name" else getattr(store.labels, part).ravel()[0].tobytes()
        flip(store.path / stores.LABELS, (store.path / stores.LABELS).read_bytes().index(value))
    with pytest.raises(UserError, match="damaged"):
        open_data(str(store.path), GAZE, 32)


@pytest.mark.parametrize("cache", ["cache", "faces/Label/p1.label/unwritable"])
def test_a_store_is_read_through_once(root, tmp_path, monkeypatch, cache):
    path = shutil.copytree(prepare(root).path, tmp_path / "copy")
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / cache))
    hashed, fingerprint = [], stores._fingerprint
    monkeypatch.setattr(stores, "_fingerprint", lambda *parts: hashed.append(1) or fingerprint(*parts))
    for _ in range(3):
        open_data(str(path), GAZE, 32)
    assert len(hashed) == 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        (stores.IMAGES, lambda file: flip(file, 20_000)),
        (stores.LABELS, lambda file: file.write_bytes(b"")),
        (stores.MANIFEST, lambda file: file.write_bytes(b"{")),
        (stores.MANIFEST, os.remove),
    ],
)
def test_a_damaged_store_in_the_cache_is_prepared_again(root, name, damage):
    store = open_data(str(root), GAZE, 32)
    expected = pixels(store)
    damage(store.path / name)
    assert (pixels(open_data(str(root), GAZE, 32)) == expected).all()


def test_a_damaged_download_is_fetched_again_and_a_sound_one_is_not(tmp_path):
    fills = []

    def fetch():
        def fill(folder):
            fills.append(folder)
            (folder / "inner").mkdir()
            (folder / "inner/weights").write_text("whole")

        return cached(f"downloads/{tmp_path.name}", fill) / "inner/weights"

    (fetch().parent / ".DS_Store").touch()
    fetch().write_text("cut")
    assert len(fills) == 1 and fetch().read_text() == "whole"
    fetch().unlink()
    assert fetch().read_text() == "whole" and len(fills) == 3
