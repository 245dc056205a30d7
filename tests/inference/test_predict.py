import json
import shutil

import cv2
import numpy as np
import pytest
import torch

import facetasks
from facetasks.catalog import TASKS
from facetasks.cli.app import app
from facetasks.inference import runner
from facetasks.storage.location import Location
from facetasks.training.saved_model import save_model
from tests.fits import finish, start
from tests.gaze.formats import writers


def model_of(store, folder):
    training = start(store, train__epochs=8, train__lr=3e-3)
    finish(training)
    save_model(Location(str(folder)), training, {})
    return facetasks.load_model(folder)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def gaze_model(gaze_store, folders):
    return model_of(gaze_store, folders / "gaze")


@pytest.fixture(scope="module")
def landmark_model(landmark_store, folders):
    return model_of(landmark_store, folders / "landmarks")


@pytest.fixture
def held(landmark_store):
    return landmark_store.labels[landmark_store.labels.rows_in("test")]


def boxes_file(path, labels, name=lambda name: name):
    rows = (f"{name(image)},{','.join(map(str, box))}\n" for image, box in zip(labels.name, labels.box, strict=True))
    path.write_text("image,left,top,right,bottom\n" + "".join(rows))
    return path


def test_landmarks_from_boxes_score_as_evaluate_does(landmark_model, landmark_store, landmark_data, held, tmp_path):
    table = landmark_model.predict(
        landmark_data / "lfpw/testset", boxes_file(tmp_path / "boxes.csv", held), tmp_path / "drawn", crop="box"
    )
    points = table.loc[:, "x0":].to_numpy().reshape(-1, 68, 2)
    errors = np.linalg.norm(points - held.label, axis=2).mean(1) / np.linalg.norm(
        held.label[:, 36] - held.label[:, 45], axis=1
    )
    assert 100 * errors.mean() == pytest.approx(landmark_model.evaluate(landmark_store.path)["score"], abs=0.02)
    picture = cv2.imread(str(tmp_path / "drawn/image_0000.png.png"))
    x, y = np.round((points[0, 30] + 0.5) * 224 / 160 - 0.5).astype(int)
    assert picture[y, x].tolist() == [0, 255, 0]


def test_gaze_is_in_degrees_and_scores_as_evaluate_does(gaze_model, gaze_store, gaze_data):
    table = gaze_model.predict(gaze_data)
    assert [name.split("/Image/")[1] for name in table["image"]] == gaze_store.labels.name.tolist()
    errors = TASKS["gaze"].errors(np.radians(table[["pitch_deg", "yaw_deg"]].to_numpy()), gaze_store.labels, "")
    assert errors.mean() == pytest.approx(gaze_model.evaluate(gaze_store.path)["score"], abs=1e-3)


def test_many_photos_give_the_rows_that_few_do(landmark_model, landmark_data, landmark_store, tmp_path, monkeypatch):
    labels = landmark_store.labels
    boxes = boxes_file(tmp_path / "boxes.csv", labels[np.r_[: len(labels), :5]])  # some photos have two faces
    plain = landmark_model.predict(landmark_data, boxes, crop="box")
    monkeypatch.setattr(runner, "FEWEST_TO_PACK", 1)
    monkeypatch.setattr(runner, "MAX_BATCH_SIZE", 3)
    threads = torch.get_num_threads()
    fast = landmark_model.predict(landmark_data, boxes, crop="box")
    assert fast["image"].equals(plain["image"]) and len(fast) == len(labels) + 5
    assert fast.loc[:, "left":].to_numpy() == pytest.approx(plain.loc[:, "left":].to_numpy(), abs=1e-3)
    assert torch.get_num_threads() == threads


def test_crops_of_any_shape_give_points_in_their_own_pixels(landmark_model, landmark_data, tmp_path):
    face = cv2.resize(cv2.imread(str(landmark_data / "lfpw/testset/image_0000.png"))[40:120, 40:120], (64, 48))
    cv2.imwrite(str(tmp_path / "face.png"), face)
    from_file = landmark_model.predict(tmp_path / "face.png").loc[:, "x0":].to_numpy()
    assert landmark_model.predict_crops(face[None, ..., ::-1].copy()).reshape(1, -1) == pytest.approx(
        from_file, abs=1e-3
    )
    with pytest.raises(facetasks.UserError, match="uint8"):
        landmark_model.predict_crops(face[None] / 255)


def test_an_unreadable_image_is_named_and_the_rest_go_on(gaze_model, folders, gaze_data, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    shutil.copy(gaze_data / "Image/p1/face/0.jpg", "=1+1.JPG")
    for name in ("broken.jpg", "._litter.jpg", "notes.txt"):
        (tmp_path / name).write_text("no image")
    for out in ("out.csv", "out.json"):
        app(["predict", str(folders / "gaze"), ".", "absent.png", "--out", out], standalone_mode=False)
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("'=1+1.JPG,")
    assert [row["image"] for row in json.loads((tmp_path / "out.json").read_text())] == ["=1+1.JPG"]
    assert "broken.jpg" in caplog.text and "absent.png" in caplog.text and "litter" not in caplog.text
    with pytest.raises(facetasks.UserError, match="None of the images"):
        gaze_model.predict("broken.jpg")


def test_boxes_as_a_spreadsheet_saves_them_give_the_same_points(landmark_model, landmark_data, held, tmp_path):
    clean = boxes_file(tmp_path / "clean.csv", held)
    text = clean.read_text().replace(",", ";").replace(".", ",").replace(",png", ".PNG").replace("/", "\\")
    (tmp_path / "saved.csv").write_bytes(
        ("\ufeffMy boxes\n\n" + text.replace("image;", "File Name;")).replace("\n", "\r\n").encode()
    )
    assert landmark_model.predict(landmark_data, tmp_path / "saved.csv").equals(
        landmark_model.predict(landmark_data, clean)
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("image_0000.png,1,1,50,50", "row 2: image_0000.png may be"),
        ("testset/image_0000.png,50,1,1,50", "row 2: right must exceed left"),
        ("testset/image_0000.png,1,1,nan,50", "row 2: right"),
        ("other.png,1,1,50,50", "no box for any"),
    ],
)
def test_a_bad_box_is_named(landmark_model, landmark_data, tmp_path, row, message):
    (tmp_path / "boxes.csv").write_text(f"image,left,top,right,bottom\n{row}\n")
    with pytest.raises(facetasks.UserError, match=message):
        landmark_model.predict(landmark_data, tmp_path / "boxes.csv")


def test_arrays_give_what_their_files_do(landmark_model, tmp_path):
    rng = np.random.default_rng(0)
    images = [cv2.blur(rng.integers(256, size=(*size, 3), dtype=np.uint8), (9, 9)) for size in ((90, 120), (70, 50))]
    for number, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image[..., ::-1])
    (tmp_path / "boxes.csv").write_text("image,left,top,right,bottom\n1.png,5,5,40,60\n1.png,9,2,45,50\n")
    boxes = [[], [[5, 5, 40, 60], [9, 2, 45, 50]]]
    for table, given, numbers in ((None, None, [0, 1]), (tmp_path / "boxes.csv", boxes, [1, 1])):
        from_files, from_arrays = landmark_model.predict(tmp_path, table), landmark_model.predict(images, given)
        assert from_arrays.pop("image").tolist() == numbers
        assert from_arrays.to_numpy() == pytest.approx(from_files.drop(columns="image").to_numpy())
    assert landmark_model.predict(images[1], boxes[1][0]).iloc[0, 1:].tolist() == pytest.approx(
        from_arrays.iloc[0].tolist(), abs=1e-3
    )
    for wrong, message in (
        ([images[0] / 255], "uint8"),
        ([images, boxes[:1]], "2 images"),
        ([images[0], [9, 9, 5, 20]], "no box"),
    ):
        with pytest.raises(facetasks.UserError, match=message):
            landmark_model.predict(*wrong)


def test_evaluate_converts_raw_labels_to_the_models_convention_and_refuses_a_stores(tmp_path):
    raw = writers.raw_mpii(tmp_path / "raw")
    scaled = facetasks.prepare(raw, tmp_path / "scaled", 32, convention="rotation-and-scaling")
    save_model(Location(str(tmp_path / "model")), start(scaled), {})
    converted, prepared = (facetasks.evaluate(tmp_path / "model", data) for data in (raw, scaled.path))
    assert (converted["convention"], converted["baseline"]) == (prepared["convention"], prepared["baseline"])
    assert list(converted["people"]) == ["p01", "p02"]
    with pytest.raises(facetasks.UserError, match="Only a raw dataset can be converted"):
        facetasks.evaluate(tmp_path / "model", facetasks.prepare(raw, tmp_path / "unscaled", 32).path)
