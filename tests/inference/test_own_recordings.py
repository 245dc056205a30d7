"""Gaze from whole photos: `prepare` makes a dataset of them, and `predict` crops new ones in the same way."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

import facetasks
from facetasks import catalog
from facetasks.data.ingest import cutting
from facetasks.gaze.geometry import angular_error, rotation_matrix, to_angles
from facetasks.gaze.normalise import Camera, normalise
from facetasks.inference import cropping, runner
from facetasks.inference.faces.finder import LandmarkFinder
from facetasks.inference.model import Model
from facetasks.landmarks.formats.annotations import tight_box
from facetasks.storage.location import Location
from facetasks.training.saved_model import save_model
from tests.data.support import joined, pixels, save, write
from tests.fits import start
from tests.gaze.formats import writers
from tests.inference.marked_faces import MATRIX, Blobs, Spots, centre_of, landmarks, photo, write_video

pytestmark = pytest.mark.usefixtures("blobs")
HEADS = [([0.1 * n - 0.2, 0.3 - 0.12 * n, 0.05 * n], [40 * n - 90, -60, 480 + 25 * n]) for n in range(6)]
PIXELS = np.array([[100 + 300 * n, 900 - 150 * n] for n in range(6)])
SCREEN = {"pixels": [1920, 1080], "top_left": [240, 10, 0], "top_right": [-240, 10, 0], "bottom_left": [240, 280, 0]}
TARGETS = np.column_stack([240 - PIXELS[:, 0] / 4, 10 + PIXELS[:, 1] / 4, np.zeros(6)])
IN_MM = "image,person,target_x_mm,target_y_mm,target_z_mm"


@pytest.fixture
def lab(tmp_path):
    root = tmp_path / "lab"
    for number, head in enumerate(HEADS):
        save(root / f"{number}.png", photo(head))
    write(root / "labels.csv", [IN_MM, *(f"{n}.png,p{n // 3},{joined(TARGETS[n], ',')}" for n in range(6))])
    write(root / "camera.yaml", [yaml.safe_dump({"camera_matrix": MATRIX.tolist()})])
    return root


@pytest.fixture
def prepare(spots, tmp_path):
    def run(root, **read):
        options, finder = catalog.parse_read_options(None, read), LandmarkFinder(spots.saved, str(tmp_path), None)
        return catalog.prepare(str(root), str(tmp_path / "store"), 32, options, None, finder)

    return run


def gaze_model(store, folder):
    save_model(Location(str(folder)), start(store), {})
    return facetasks.load_model(folder)


def true_labels(convention="rotation-only"):
    poses = ((rotation_matrix(np.array(head[0])), centre_of(*head)) for head in HEADS)
    return np.array(
        [normalise(Camera(MATRIX), *pose, t, convention)[1] for pose, t in zip(poses, TARGETS, strict=True)]
    )


@pytest.mark.parametrize("convention", ["rotation-only", "rotation-and-scaling"])
def test_predict_repeats_the_crop_and_undoes_the_label(lab, prepare, spots, tmp_path, monkeypatch, convention):
    store = prepare(lab, convention=convention)
    assert angular_error(store.labels.label, true_labels(convention)).max() < 0.5
    model, real, shown = gaze_model(store, tmp_path / "model"), runner.Runner.predict, []

    def knows_the_labels(self, crops, box_share=1):
        if self.network is not model.saved.network:
            return real(self, crops, box_share)
        shown.extend(crops)
        return store.labels.label[len(shown) - len(crops) : len(shown)]

    monkeypatch.setattr(runner.Runner, "predict", knows_the_labels)
    table = model.predict(lab, landmarks=spots)  # with the camera that the store recorded
    assert np.array_equal(shown, pixels(store))
    centres = np.array([centre_of(*head) for head in HEADS])
    gaze = np.radians(table[["pitch_deg", "yaw_deg"]].to_numpy())
    assert angular_error(gaze, to_angles(TARGETS - centres)).max() < 0.5
    assert table.loc[:, "face_x_mm":].to_numpy() == pytest.approx(centres, rel=0.02, abs=2)
    ahead = to_angles(np.array([-rotation_matrix(np.array(turn))[:, 2] for turn, _ in HEADS]))
    assert angular_error(np.radians(table[["head_pitch_deg", "head_yaw_deg"]].to_numpy()), ahead).max() < 2


@pytest.mark.parametrize("long_video", [512, 2])
def test_video_frames_and_a_screen_give_what_photos_and_mm_do(lab, prepare, monkeypatch, long_video):
    monkeypatch.setattr(cutting, "LONG_VIDEO", long_video)
    from_photos = prepare(lab)
    labels, crops = from_photos.labels.label.copy(), pixels(from_photos)
    write_video(lab / "a.avi", [photo(head) for head in HEADS[:5] for _ in range(13)])
    rows = [f"a.avi;{13 * n};p{n // 3}{'.' * (n % 2)};{joined(PIXELS[n], ';')}" for n in (4, 0, 1, 2, 3)]
    write(
        lab / "labels.csv", ["Video;Frame No;Subject;Screen X;Screen Y", *rows, f"5.png;;p1;{joined(PIXELS[5], ';')}"]
    )
    with pytest.raises(facetasks.UserError, match="has targets on a screen"):
        prepare(lab)
    write(lab / "screen.yaml", [yaml.safe_dump(SCREEN)])
    store = prepare(lab)
    assert store.labels.label == pytest.approx(labels, abs=1e-6) and np.array_equal(pixels(store), crops)
    assert len(set(store.labels.group)) == 2  # a stray full stop makes no new person


def test_frames_with_no_one_face_are_counted_and_a_bystander_is_passed_over(lab, prepare):
    save(lab / "0.png", photo())
    save(lab / "1.png", photo(HEADS[0], ([0, 0, 0], [120, -60, 500])))
    save(lab / "2.png", photo(HEADS[2], ([0, 0, 0], [-300, -200, 1000])))
    store = prepare(lab)
    assert store.manifest.skipped == {"frames with no face": 1, "frames with two faces of like size": 1}
    assert angular_error(store.labels.label, true_labels()[2:]).max() < 0.5


def test_a_face_that_the_landmark_model_rejects_is_no_face(lab, prepare, monkeypatch):
    monkeypatch.setattr(Blobs, "finds_false_faces", True)
    monkeypatch.setattr(runner, "MAX_BATCH_SIZE", 1)
    for number in range(4):  # a whole batch, of walls whose spots go wherever the box does
        save(lab / f"{number}.png", np.full((480, 640, 3), 127, np.uint8))
    monkeypatch.setattr(Spots, "features", on_walls_follows_the_box(Spots.features))
    assert prepare(lab).manifest.skipped == {"frames with no face": 4}


def on_walls_follows_the_box(real):
    points = landmarks(*HEADS[2])
    low, high = tight_box(points).reshape(2, 2)
    mean_face = torch.tensor((points - low) / (high - low), dtype=torch.float32)
    return lambda self, images: torch.where(
        (found := real(self, images)).std((1, 2), keepdim=True) < 0.01, mean_face, found
    )


def test_a_table_of_targets_beside_a_gaze_table_is_not_another_dataset(tmp_path):
    write((root := writers.csv_in_degrees(tmp_path)) / "targets.csv", ["id,screen_x,screen_y", "1,20,30"])
    assert catalog.read_dataset(root).format == "gaze-table"


def test_with_no_calibration_the_store_says_what_it_assumed(lab, prepare):
    (lab / "camera.yaml").unlink()
    manifest = prepare(lab).manifest
    assert "65 degrees" in manifest.notes[0] and "camera" not in manifest.made_with


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([IN_MM, "0.png,p0,0.1,0.2,0"], "no target is larger than 0.2"),
        (["image,person,target_x,target_y,target_z", "0.png,p0,25,28,0"], "needs the columns .*target_x_mm"),
        ([f"camera,{IN_MM}", "a,0.png,p0,100,20,0", "b,1.png,p0,100,20,0"], "the column camera holds a, b"),
        ([IN_MM, "gone.png,p0,100,20,0"], r"csv:2: .*gone.png: there is no such image"),
        ([IN_MM, "a.avi,p0,100,20,0"], "a video needs a whole number"),
        ([f"frame,{IN_MM}", "1.000,a.avi,p0,100,20,0"], "not '1.000'"),
        ([f"frame,{IN_MM}", "9,a.avi,p0,100,20,0"], "it has no frame 9"),
        (["image,person,screen_x,screen_y", "0.png,p0,2000,20"], "outside the 1920x1080 screen"),
        (["image,person,target_x_mm,target_y_mm", "0.png,p0,20,20"], "the last in pixels"),
        (["image,screen_x,screen_y", "0.png,20,20"], "folds hold out whole people"),
    ],
)
def test_a_mistake_in_the_table_is_named(lab, prepare, lines, message):
    write_video(lab / "a.avi", [photo(HEADS[0])])
    write(lab / "screen.yaml", [yaml.safe_dump(SCREEN)])
    write(lab / "labels.csv", lines)
    with pytest.raises(facetasks.UserError, match=message):
        prepare(lab)


def test_landmarks_are_needed_for_recordings_and_for_nothing_else(lab, prepare, gaze_data):
    with pytest.raises(facetasks.UserError, match="--out STORE --landmarks MODEL"):
        catalog.open_data(str(lab), catalog.TASKS["gaze"], 0)
    with pytest.raises(facetasks.UserError, match="takes no --landmarks"):
        prepare(gaze_data)


def test_the_recorded_landmark_model_is_used_while_it_is_unchanged(lab, prepare, spots, tmp_path, monkeypatch):
    model = gaze_model(prepare(lab), tmp_path / "gaze")
    with pytest.raises(facetasks.UserError, match=r"0\.png is a whole photo, .* Give --landmarks MODEL"):
        model.predict(lab)
    monkeypatch.setattr(cropping, "load_model", lambda place: spots.saved)  # its network cannot be saved
    assert model.predict(lab).equals(model.predict(lab, landmarks=spots))
    assert list(model.predict(np.zeros((224, 224, 3), np.uint8)))[-1] == "yaw_deg"
    monkeypatch.setattr(cropping, "load_model", lambda place: replace(spots.saved, card={"weights_sha256": "other"}))
    with pytest.raises(facetasks.UserError, match="is a whole photo"):
        model.predict(lab)


def test_a_gaze_model_refuses_what_it_cannot_crop_as_it_was_trained(gaze_store, spots, tmp_path):
    model, picture = gaze_model(gaze_store, tmp_path / "model"), photo(HEADS[0])
    of_a_table = Model(replace(model.saved, data=replace(model.saved.data, format="gaze-table")))
    for refuses, options, message in (
        (model, {}, "needs normalised faces"),
        (model, {"boxes": [9, 9, 99, 99]}, "Boxes are not enough"),
        (model, {"landmarks": model}, "needs a landmark model"),
        (of_a_table, {}, "trained on crops"),
        (of_a_table, {"landmarks": spots}, "add --crop normalised"),
    ):
        with pytest.raises(facetasks.UserError, match=message):
            refuses.predict(picture, **options)
    for selfie in (np.full((480, 640, 3), 127, np.uint8), picture[:, :480].copy()):
        with pytest.raises(facetasks.UserError, match="is a whole photo"):
            model.predict(selfie)
    for options in ({"crop": "image"}, {"crop": "box"}, {"boxes": [9, 9, 99, 99]}):
        assert of_a_table.predict(picture, **options).shape == (1, 7)
    assert of_a_table.predict(picture, landmarks=spots, crop="normalized").shape == (1, 13)
