import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from facetasks import catalog
from facetasks.catalog import TASKS, open_data
from facetasks.cli.app import main
from facetasks.data.ingest import prepare as preparing
from facetasks.data.store import Store, is_store
from facetasks.errors import UserError
from facetasks.gaze.settings import GazeRead
from facetasks.search.space.space import load_space
from tests.data.support import backdrop, pixels, prepare, refusal, rewrite, save, write
from tests.gaze.formats import writers
from tests.landmarks.formats import writers as landmark_writers

GAZE = TASKS["gaze"]
KILLED_WHILE_WRITING = """
import os, signal, sys
from facetasks import catalog
from facetasks.data.ingest import prepare
prepare.finish_store = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
catalog.prepare(*sys.argv[1:], 32)
"""


@pytest.fixture
def root(tmp_path):
    return writers.gazehub(tmp_path / "faces")


def test_every_problem_is_listed_at_once_and_an_option_skips_them(root):
    rewrite(root / "Label/p1.label", r"(0\.png.*) \S+\n", r"\1\n")
    rewrite(root / "Label/p1.label", r"(1\.png.* 0,0,0 )\S+( 0,0 )", r"\1nan,0\2")
    (root / "Image/p2/face/0.png").unlink()
    (root / "Image/p2/face/1.png").write_bytes(b"junk")
    said, store = refusal(root), prepare(root, 224, skip_bad=True)
    problems = ["p1.label:2: has 11 fields", "p1.label:3: 2DGaze holds 'nan'", "p2.label:2: ", "p2.label:3: "]
    for listing in (said, (store.path / "skipped.txt").read_text()):
        assert all(problem in listing for problem in [*problems, "0.png: there is no such", "1.png: it is not a whole"])
    assert "--skip-bad" in said
    assert list(store.manifest.skipped.values()) == [4]
    np.testing.assert_array_equal(store.labels.label, writers.GAZES[[2, 5]])
    np.testing.assert_array_equal(pixels(store), [writers.FACES[row].picture for row in (2, 5)])


def test_a_long_list_of_problems_goes_whole_to_a_file(tmp_path):
    write(tmp_path / "p1.label", ["Face 2DGaze", *(f"p1/{n}.jpg 0,0" for n in range(70))])
    assert len(Path(refusal(tmp_path).split("listed in ")[1]).read_text().splitlines()) == 70


def test_rows_keep_their_images_across_chunks_and_skipped_rows(tmp_path):
    kept = [n for n in range(300) if n % 50]
    for n in kept:
        save(tmp_path / f"p1/{n}.png", backdrop(n, 16, 16))
    write(tmp_path / "p1.label", ["Face 2DGaze", *(f"p1/{n}.png {n / 1000},0" for n in range(300))])
    store = prepare(tmp_path, 16, skip_bad=True)
    assert [len(chunk) for chunk in store.chunks] == [128, 128, 38]
    np.testing.assert_allclose(store.labels.label[:, 1] * 1000, kept)
    np.testing.assert_array_equal(pixels(store), [backdrop(n, 16, 16) for n in kept])


def test_large_photos_give_the_crop_that_a_full_decode_does(tmp_path):
    photo = cv2.GaussianBlur(cv2.resize(writers.FACES[0].picture, (1203, 901)), (0, 0), 2)
    save(tmp_path / "a.jpg", photo), save(tmp_path / "a.png", photo)
    rows = [f"a.{suffix},p,5,5,301,203,820,777" for suffix in ("jpg", "png")]
    write(tmp_path / "a.csv", ["image,person,pitch_deg,yaw_deg,left,top,right,bottom", *rows])
    reduced, full = pixels(prepare(tmp_path, 64))
    assert np.abs(reduced - full).mean() < 1.5


def test_an_interrupted_prepare_keeps_the_earlier_store_and_caches_nothing(tmp_path, root, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setenv("FACETASKS_CACHE", str(cache := tmp_path / "cache"))
    out = tmp_path / "out/store"
    earlier = catalog.prepare(str(root), str(out), 16).manifest
    monkeypatch.setattr(preparing, "finish_store", interrupt)
    with pytest.raises(KeyboardInterrupt):
        catalog.prepare(str(root), str(out), 32)
    with pytest.raises(KeyboardInterrupt):
        open_data(str(root), GAZE, 32)
    assert (Store(out).manifest, list(out.parent.iterdir())) == (earlier, [out])
    assert not list(cache.rglob("*.arrow"))


def test_a_killed_prepare_leaves_no_store_and_the_next_one_clears_up(tmp_path, root):
    out = tmp_path / "out/store"
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, root, out]).returncode == -9
    assert not is_store(out)
    assert len(catalog.prepare(str(root), str(out), 32).labels) == 6
    assert list(out.parent.iterdir()) == [out] and not list(out.glob(".*"))


def test_a_raw_dataset_is_prepared_once_and_again_when_it_changes(tmp_path):
    root = writers.csv_in_degrees(tmp_path)
    image, seen = root / "my photos/Zoë 1-0.png", set()

    def is_new(**options):
        path = open_data(str(root), GAZE, 32, GazeRead(**options)).path
        state, before = (path, (path / "images.arrow").stat().st_mtime_ns), len(seen)
        seen.add(state)
        return len(seen) > before

    assert is_new() and not is_new()
    rewrite(root / "labels.csv", r",p1,[^,]*", ",p1,12")
    assert is_new()
    rewrite(root / "labels.csv", ",p1,", ",p2,")
    assert is_new()
    earlier = image.stat()
    save(image, backdrop(9, 224, 224))
    os.utime(image, ns=(earlier.st_atime_ns, earlier.st_mtime_ns))
    assert is_new() and not is_new()
    assert is_new(convention="rotation-only")
    image.unlink()
    assert is_new(skip_bad=True)
    with pytest.raises(UserError, match="no such image"):
        is_new()


@pytest.mark.parametrize("name", ["images.arrow", "labels.parquet", "manifest.json"])
def test_a_damaged_store_is_refused(root, name):
    path = prepare(root).path
    (path / name).write_bytes((path / name).read_bytes()[:-20])
    with pytest.raises(UserError, match="damaged"):
        Store(path)


def test_a_later_store_format_is_refused(root):
    manifest = prepare(root).path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="later facetasks"):
        Store(manifest.parent)


def test_detection_never_picks_among_datasets_or_takes_a_neighbour(tmp_path, root):
    landmark_writers.ibug(tmp_path / "other")
    assert "several datasets" in refusal(tmp_path)
    assert prepare(tmp_path, format="300W").manifest.task == "landmarks"
    assert open_data(str(tmp_path), GAZE, 32).manifest.task == "gaze"
    (writers.csv_in_degrees(tmp_path) / "empty").mkdir()
    assert "nor a dataset laid out as" in refusal(tmp_path / "empty")
    assert "Did you mean gazehub" in refusal(root, format="gazhub")
    with pytest.raises(UserError, match="is gaze data, and the task is landmarks"):
        open_data(str(root), TASKS["landmarks"], 64)


def test_an_option_that_would_do_nothing_is_refused(root):
    assert "takes no --units" in refusal(root, units="degrees")
    with pytest.raises(UserError, match="prepared already"):
        open_data(str(prepare(root).path), GAZE, 32, GazeRead(convention="rotation-only"))


def test_a_sweep_takes_the_readers_options_and_finds_their_files_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(landmark_writers.table(tmp_path, 5, "pixels-from-1"))
    (tmp_path / "scheme.yaml").rename("mine.yaml")
    run = load_space("landmarks", ["data=faces.csv", "read.units=pixels-from-1", "read.scheme=mine.yaml"]).run
    monkeypatch.chdir(tmp_path.parent)
    store = open_data(run.data, TASKS["landmarks"], 64, run.read)
    np.testing.assert_allclose(store.labels.label, [face.points for face in landmark_writers.faces(5)])


def run_command(monkeypatch, *arguments):
    monkeypatch.setattr("logging.Logger.manager.loggerDict", {})  # `main` sets up the package's logger
    with pytest.raises(SystemExit) as exit:
        main([*map(str, arguments)])
    return exit.value.code


def test_the_command_ends_with_a_summary_and_a_contact_sheet(tmp_path, capsys, monkeypatch):
    root, out = writers.raw_mpii(tmp_path / "raw"), tmp_path / "store"
    (root / "p02/day01/0001.png").unlink()
    assert run_command(monkeypatch, "prepare", root, "--out", out) == 2
    assert "p02.txt:2" in capsys.readouterr().err
    assert run_command(monkeypatch, "prepare", root, "--out", out, "--skip-bad", "--convention", "Rotation-Only") == 0
    summary, yaw = capsys.readouterr().out, np.degrees(writers.GAZES[[0, 1, 2, 3, 5], 1])
    for part in (
        "5 faces of 2 people",
        "p01 3, p02 2",
        "rotation-only",
        "2 of 15 people",
        "5 of 37667",
        "skipped.txt): 1",
        "0001.png: there is no such image",
    ):
        assert part in summary
    assert f"yaw in degrees: {yaw.min():.1f} to {yaw.max():.1f}" in summary
    tile = cv2.imread(str(out / "contact-sheet.png"))[:224, :224]
    down, across = np.argwhere((tile == [0, 255, 0]).all(axis=2)).mean(axis=0) - 112
    assert down < -5 and across < -10  # the first face looks up, and to the image's left
