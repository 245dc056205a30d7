"""`prepare --out` loses nothing of the user's, nor an earlier store."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import facetasks
from facetasks.data.store import Store, is_intact
from tests.gaze.formats import writers
from tests.gaze.formats.test_every_gaze_format import WRITERS
from tests.landmarks.formats import writers as landmark_writers

ONTO_A_MOUNT = """
import os, subprocess, sys, facetasks
source, out = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "none", out], check=True)
os.mkdir(out + "/lost+found")
for size in (16, 32):
    assert facetasks.prepare(source, out, size).manifest.size == size
print(*sorted(os.listdir(out)))
"""


@pytest.fixture
def root(tmp_path):
    return writers.gazehub(tmp_path / "faces")


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_mount_point_takes_a_store_and_then_another(root, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace of its own")
    (out := tmp_path / "volume").mkdir()
    command = ["unshare", "-rm", sys.executable, "-c", ONTO_A_MOUNT, root, out]
    left = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert left.split() == ["contact-sheet.png", "images.arrow", "labels.parquet", "lost+found", "manifest.json"]


@pytest.mark.parametrize(
    ("beside_a_store", "names"),
    [
        (False, ["film.mp4.partial"]),
        (False, [".hidden"]),
        (False, ["manifest.json", "labels.parquet"]),
        (False, ["images.arrow/mine"]),
        (True, ["film.mp4.partial"]),
        (True, ["skipped.txt"]),
    ],
)
def test_a_folder_with_a_users_file_is_refused_and_left_as_it_was(root, tmp_path, beside_a_store, names):
    out = tmp_path / "out"
    if beside_a_store:
        facetasks.prepare(root, out, 16)
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("{}")
    before = contents(out)
    with pytest.raises(facetasks.UserError, match="no part of a store"):
        facetasks.prepare(root, out, 32)
    assert contents(out) == before


def test_only_a_stores_own_files_are_replaced_even_if_it_is_damaged(root, tmp_path):
    out = facetasks.prepare(root, tmp_path / "out", 16).path
    mine = [out / ".DS_Store", tmp_path / ".out.partial"]
    for file in mine:
        file.write_text("mine")
    for damaged in ("manifest.json", "labels.parquet", "images.arrow"):
        (out / damaged).write_bytes(b"")
        assert is_intact(facetasks.prepare(root, out, 32).path)
    assert [file.read_text() for file in mine] == ["mine", "mine"]


@pytest.mark.parametrize("killed", [False, True])
def test_the_old_store_survives_a_failure_at_any_step_of_the_swap(root, tmp_path, monkeypatch, killed):
    out, rename = facetasks.prepare(root, tmp_path / "out", 16).path, Path.rename
    before = contents(out)
    for step in itertools.count():
        calls = itertools.count()

        def failing(source, target, step=step, calls=calls):
            call = next(calls)
            if call == step or (killed and call > step):  # a killed process puts nothing back
                raise OSError("the disk has gone")
            return rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", failing)
            try:
                facetasks.prepare(root, out, 32)
                break
            except facetasks.UserError:
                pass
        if killed:
            with pytest.raises(facetasks.UserError, match="does not exist"):
                facetasks.prepare(tmp_path / "absent", out)
        assert contents(out) == before
    assert step == 8 and Store(out).manifest.size == 32


def test_a_store_never_goes_over_its_dataset(root, tmp_path):
    store = facetasks.prepare(root, tmp_path / "store", 16).path
    before = contents(tmp_path)
    for source, out in ((root, root), (root, root / "Label"), (store / "labels.parquet", store), (store, store)):
        with pytest.raises(facetasks.UserError, match="Choose a new folder"):
            facetasks.prepare(source, out)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("write", [*WRITERS.values(), landmark_writers.ibug])
def test_a_store_inside_its_dataset_is_no_part_of_it(tmp_path, write):
    root = write(tmp_path / "faces")
    first, second = (facetasks.prepare(root.parent, root / "store", 16).manifest for _ in range(2))
    assert first == second
