"""`predict` and `export` replace only what they wrote, and what they write is never taken for an input."""

import shutil

import cv2
import onnx
import pytest

import facetasks
from facetasks.catalog import read_dataset
from facetasks.cli.app import app
from facetasks.inference import outputs
from tests.commands import ROOT
from tests.data.support import backdrop, save
from tests.landmarks.formats import writers

RELEASED = ROOT / "tests/released/0.1.0"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / "landmark-model", "model")
    for number in range(2):
        save(tmp_path / f"photos/{number}.jpg", backdrop(number, 64, 64))


def predict(*arguments):
    app(["predict", "model", *arguments], standalone_mode=False)


def test_an_export_replaces_only_an_earlier_export(tmp_path):
    model = facetasks.load_model("model")
    shutil.copytree(RELEASED / "gaze-store", "store")
    onnx.save(onnx.ModelProto(ir_version=8), "mine.onnx")
    (tmp_path / "link.onnx").symlink_to("model/model.safetensors")
    for file in [*tmp_path.glob("model/*"), *tmp_path.glob("store/*"), *tmp_path.glob("*.onnx")]:
        before = file.read_bytes()
        with pytest.raises(facetasks.UserError, match="is not an ONNX export"):
            model.export_onnx(file)
        assert file.read_bytes() == before
    with pytest.raises(facetasks.UserError, match="is not an ONNX export"):
        model.export_onnx("photos")
    model.export_onnx("model/model.onnx")
    outputs.write_onnx(outputs.Location.parse("model/model.onnx"), lambda: b"the next")
    assert (tmp_path / "model/model.onnx").read_bytes() == b"the next"


@pytest.mark.parametrize("out", ["out.csv", "out.json"])
def test_predictions_replace_earlier_ones_until_they_are_edited(tmp_path, monkeypatch, out):
    (file := tmp_path / out).touch()  # as mktemp leaves it
    predict("photos/0.jpg", "--out", out)
    predict("photos", "--out", out)
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "another machine"))
    predict("photos", "--out", out)
    assert "1.jpg" in file.read_text()
    file.write_text(corrected := file.read_text().replace("63.5", "60.0"))
    with pytest.raises(facetasks.UserError, match="Choose another name") as refusal:
        predict("photos", "--out", out)
    assert "63.5" in (tmp_path / str(refusal.value).partition("The rows are in ")[2]).read_text()
    assert file.read_text() == corrected


def test_predictions_never_replace_an_input(tmp_path):
    writers.table(tmp_path / "faces", 68, "pixels")
    predict("photos", "--out", "boxes.csv")
    for out in ("model/model.json", "faces/faces.csv", "./boxes.csv"):
        before = (tmp_path / out).read_bytes()
        with pytest.raises(facetasks.UserError, match=r"Choose another name|overwrite the boxes"):
            predict("photos", "--boxes", "boxes.csv", "--out", out)
        assert (tmp_path / out).read_bytes() == before


def test_predictions_beside_a_datasets_labels_do_not_become_labels(tmp_path):
    root, read = writers.table(tmp_path / "faces", 68, "pixels"), facetasks.catalog.BundledRead(units="pixels")
    (root / "faces.csv").rename(root / "train.csv")
    count = len(read_dataset(root, read).samples)
    predict(str(tmp_path / "photos"), "--out", "faces/test.csv")
    assert len(read_dataset(root, read).samples) == count
    assert len(read_dataset(root / "test.csv", read).samples) == 2


@pytest.mark.parametrize("folder", ["photos", "photos/drawn"])
def test_pictures_among_the_photos_are_not_predicted_on_next_time(tmp_path, folder):
    model = facetasks.load_model("model")
    shutil.copytree(RELEASED / "gaze-store", "photos/store")
    save(tmp_path / "photos/store/contact-sheet.png", backdrop(0, 64, 64))
    first = model.predict("photos", draw=folder)
    assert cv2.imread(f"{folder}/0.jpg.png").shape == (224, 224, 3)
    assert len(first) == 2 and model.predict("photos", draw=folder).equals(first)
    assert len(model.predict(tmp_path.glob("photos/*.*"))) == 2


def test_a_picture_replaces_one_of_an_earlier_release_but_no_image_of_the_users(tmp_path):
    model, picture = facetasks.load_model("model"), tmp_path / "drawn/0.jpg.png"
    model.predict("photos", draw="drawn")
    picture.write_bytes(picture.read_bytes().replace(outputs.PICTURE_MARK, b""))
    model.predict("photos", draw="drawn")
    assert outputs.is_drawn(picture)
    mine = save(picture, backdrop(5, 32, 32)).read_bytes()
    with pytest.raises(facetasks.UserError, match="is not a picture that"):
        model.predict("photos", draw="drawn")
    assert picture.read_bytes() == mine
