"""Landmarks on photos and videos with no boxes."""

import io
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import facetasks
from facetasks.data.crop import crop
from facetasks.inference import runner
from facetasks.inference.cropping import Options
from facetasks.inference.faces import scenes
from facetasks.inference.outputs import PredictionFile
from facetasks.inference.photos import find_photos
from facetasks.inference.prediction_rows import PredictionRows
from facetasks.landmarks.formats.annotations import tight_box
from facetasks.landmarks.formats.box_rule import MeanFaceRule
from tests.data.support import save
from tests.inference.marked_faces import FITTER, Blobs, landmarks, photo, write_video

pytestmark = pytest.mark.usefixtures("blobs")
LEFT, RIGHT = ([0.1, 0.2, 0], [-120, -40, 600]), ([0, -0.2, 0.1], [140, -80, 700])


def points_of(table):
    return table.loc[:, "x0":].to_numpy(float).reshape(-1, 68, 2)


def worst_error(table, truth):
    """Of a face, as the mean over its spots, one of which another may partly hide."""
    return np.linalg.norm(points_of(table) - truth, axis=2)[:, FITTER.numbers].mean(axis=1).max()


def rows_of(model, *places):
    return PredictionRows(model.saved, find_photos(places), Options(), None)


def test_each_face_gets_a_row_and_a_photo_with_none_is_counted(spots, caplog):
    table = spots.predict([photo(RIGHT, LEFT), photo(), photo(RIGHT)])
    truth = np.array([landmarks(*head) for head in (LEFT, RIGHT, RIGHT)])
    assert table["image"].tolist() == [0, 0, 2] and "No face was found in 1 of 3 photos." in caplog.text
    assert worst_error(table, truth) < 1
    assert table.loc[:, "left":"bottom"].to_numpy() == pytest.approx(np.array(list(map(tight_box, truth))), abs=3)


def test_no_face_at_all_gives_an_empty_table_that_may_be_replaced(spots, tmp_path):
    assert spots.predict(photo()).shape == (0, 141)
    for name in ("a.csv", "a.json"):
        for picture in (photo(), photo(LEFT)):
            rows = rows_of(spots, save(tmp_path / "a.png", picture))
            PredictionFile(str(tmp_path / name), None).write(rows.write_csv if name == "a.csv" else rows.write_json)
            text = (tmp_path / name).read_text()
            assert len(text.splitlines()[1:] if name == "a.csv" else json.loads(text)) == picture.any()


def test_a_given_box_is_refined_and_stays_in_its_row(spots):
    truth = landmarks(*LEFT)
    box = tight_box(truth) + np.array([10, 8, 10, 8])  # it cuts through the outer spots
    refined, as_given = (spots.predict(photo(LEFT), box, crop=how) for how in (None, "box"))
    assert worst_error(refined, truth) < 1 < worst_error(as_given, truth)
    assert refined.loc[0, "left":"bottom"].tolist() == box.tolist()


@pytest.mark.parametrize("side", [100, 700])
def test_a_crop_is_taken_whole(spots, side):
    face = crop(photo(LEFT), tight_box(landmarks(*LEFT)), side, side)
    assert spots.predict(face).equals(spots.predict(face, crop="image"))
    assert spots.predict(face).loc[0, "left":"bottom"].tolist() == [-0.5, -0.5, side - 0.5, side - 0.5]


def test_a_video_is_tracked_and_a_face_that_goes_has_no_rows(spots, tmp_path, caplog):
    heads = [[([0, 0.01 * n, 0], [-120 + n, -40, 600])] * (n not in (16, 17)) + [RIGHT] * (n >= 41) for n in range(60)]
    write_video(tmp_path / "a.avi", (photo(*frame) for frame in heads))
    save(tmp_path / "b.png", photo(LEFT))
    table = spots.predict(tmp_path)
    assert table["frame"].fillna(-1).tolist() == [n for n, frame in enumerate(heads) for _ in frame] + [-1]
    truth = [landmarks(*head) for frame in [*heads, [LEFT]] for head in frame]
    assert worst_error(table, truth) < 1
    assert Blobs.runs < 25 and "No face was found in 2 of 60 frames." in caplog.text


def test_a_face_that_shows_briefly_in_an_empty_video_is_found(spots, tmp_path):
    write_video(tmp_path / "a.avi", [photo(LEFT) if n in (3, 4) else photo() for n in range(24)])
    assert spots.predict(tmp_path)["frame"].tolist() == [3, 4] and Blobs.runs < 12


def test_a_small_image_with_no_face_is_taken_for_a_crop_and_counted(spots, caplog):
    assert len(spots.predict(photo()[:99, :99])) == 1 and "No face was found in 1 small images" in caplog.text


def test_a_damaged_video_is_named_and_the_rest_go_on(spots, tmp_path, caplog):
    whole = write_video(tmp_path / "c.avi", [photo(LEFT)] * 20).read_bytes()
    (tmp_path / "a.mp4").write_text("no video")
    (tmp_path / "b.avi").write_bytes(whole[: len(whole) * 2 // 3])
    rows_of(spots, tmp_path).write_csv(text := io.StringIO())
    header, *lines = text.getvalue().splitlines()
    assert header.startswith("image,frame,left") and lines[-1].startswith(f"{tmp_path}/c.avi,19,") and len(lines) > 20
    assert "a.mp4: it is damaged" in caplog.text and "b.avi: it may be damaged: it states 20 frames" in caplog.text


def test_memory_does_not_grow_with_a_video(spots, tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "MOST_THREADS", 1)
    monkeypatch.setattr(runner, "FEWEST_TO_PACK", 10**9)
    rows = rows_of(spots, write_video(tmp_path / "a.avi", [photo(LEFT)] * 240))
    tracemalloc.start()
    rows.write_csv(io.StringIO())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.count == 240 and peak / photo().nbytes < 130


def test_a_videos_frames_are_drawn_and_not_read_again(spots, tmp_path):
    write_video(tmp_path / "a.avi", [photo(LEFT)] * 2)
    first = spots.predict(tmp_path, draw=tmp_path)
    assert sorted(file.name for file in (tmp_path / "a.avi.frames").iterdir()) == ["000000.png", "000001.png"]
    assert spots.predict(tmp_path).equals(first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": "whole"}, "There is no --crop whole"),
        ({"camera": "camera.yaml"}, "go with --landmarks"),
        ({"crop": "image", "boxes": [1, 1, 50, 50]}, "takes no --boxes"),
    ],
)
def test_options_that_cannot_be_heeded_are_refused(spots, options, message):
    with pytest.raises(facetasks.UserError, match=message):
        spots.predict(photo(LEFT), **options)


@given(st.integers(0, 999), st.integers(2, 30))
def test_the_mean_face_gives_back_the_box_that_it_was_put_in(seed, count):
    rng = np.random.default_rng(seed)
    mean_face = np.vstack([[0.2, 0.2], [0.8, 0.8], rng.uniform(0, 1, (count - 2, 2))])
    corner, extent = rng.uniform(-50, 500, 2), rng.uniform(20, 300, 2)
    assert MeanFaceRule(mean_face).boxes((corner + mean_face * extent)[None])[0] == pytest.approx(
        [*corner, *(corner + extent)]
    )
