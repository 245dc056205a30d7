"""The detectors, and a trained landmark model, on real photos."""

import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
import pytest

import facetasks
from facetasks.inference.faces.detectors import YUNET, YUNET_REVISION, open_detector, overlap
from tests import commands


@pytest.fixture(scope="module")
def yunet():
    if not os.environ.get("FACETASKS_TEST_YUNET"):
        pytest.skip("FACETASKS_TEST_YUNET is not set")
    return Path(os.environ["FACETASKS_TEST_YUNET"])


def group_photos(real_data):
    """Each one, and the boxes of its faces."""
    for image in ElementTree.parse(real_data / "dlib/training_with_face_landmarks.xml").iter("image"):
        if (file := real_data / "dlib" / image.get("file")).exists():
            boxes = np.array([[int(box.get(key)) for key in ("left", "top", "width", "height")] for box in image])
            yield file, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


@pytest.mark.parametrize("zoom", [1, 7])
def test_yunet_finds_each_face_of_a_group_once(real_data, yunet, zoom):
    for file, boxes in group_photos(real_data):
        found = open_detector(yunet.parent).find(
            cv2.resize(cv2.imread(file, cv2.IMREAD_COLOR_RGB), None, None, zoom, zoom)
        )
        assert ((overlap(found[:, None] / zoom, boxes) > 0.4).sum(axis=0) == 1).all(), file
        assert zoom > 1 or len(found) == len(boxes)  # enlarged, the unlabelled heads far behind are found too


@pytest.mark.parametrize("shape", [(1, 1), (3, 3000), (3000, 3), (480, 640)])
def test_an_empty_image_of_any_shape_has_no_face(yunet, shape):
    for name in (yunet, "Cascade"):
        assert open_detector(name).find(np.zeros((*shape, 3), np.uint8)).shape == (0, 4)


def test_a_file_that_is_not_yunet_is_refused(tmp_path):
    (tmp_path / "a.onnx").write_text("no graph")
    for name in ("a.onnx", "gone.onnx", "."):
        with pytest.raises(facetasks.UserError, match="is not yunet, cascade, or a copy"):
            open_detector(tmp_path / name)


def test_yunet_is_downloaded_once_and_the_cascade_stands_in_while_it_cannot_be(yunet, tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            is_served = is_open and self.path == f"/{YUNET[0]}/resolve/{YUNET_REVISION}/{YUNET[1]}"
            self.send_response(200 if is_served else 403)
            self.send_header("X-Repo-Commit", YUNET_REVISION)
            self.send_header("ETag", '"abc"')
            self.send_header("Content-Length", yunet.stat().st_size)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(yunet.read_bytes())

    hub = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    for name in ("FACETASKS_DETECTOR", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    code = "from facetasks.inference.faces.detectors import open_detector; print(open_detector(None).name)"
    for is_open, name in ((False, "cascade"), (True, "yunet"), (False, "yunet")):
        done = commands.facetasks(cwd=tmp_path, program=[sys.executable, "-c", code])
        assert done.stdout.split()[-1] == name, is_open
    hub.shutdown()


@pytest.mark.slow
def test_a_trained_model_finds_its_way_from_photos_to_a_gaze_model(real_data, yunet, tmp_path, monkeypatch):
    def run(*arguments):
        return commands.facetasks(*arguments, cwd=tmp_path).stdout

    monkeypatch.setenv("FACETASKS_DETECTOR", str(yunet))
    run("train", "landmarks-quick", f"data={real_data}/300w", "name=points", "model.image_size=64", "train.epochs=1")
    points = facetasks.load_model(tmp_path / "runs/points/model")
    for detector, least_found, most_false in ((yunet, 18, 0), ("cascade", 10, 2)):
        fits = [
            overlap(points.predict(file, detector=detector).loc[:, "left":"bottom"].to_numpy()[:, None], boxes)
            for file, boxes in group_photos(real_data)
        ]
        is_true = np.concatenate([fit.max(axis=1) > 0.3 for fit in fits])
        assert is_true.sum() >= least_found and (~is_true).sum() <= most_false

    photos = pd.read_csv(real_data / "pointing04-photos/labels.csv").head(24)
    table = photos[["person"]].assign(image=f"{real_data}/pointing04-photos/" + photos["image"])
    table.assign(target_x_mm=-10 * photos["yaw_deg"], target_y_mm=0, target_z_mm=0).to_csv(tmp_path / "lab.csv")
    assert "24 faces" in run("prepare", "lab.csv", "--out", "store", "--size=32", "--landmarks", "runs/points/model")
    debug = "model.size=debug", "model.image_size=32", "train.epochs=1", "train.batch_size=8"
    run("train", "gaze-quick", "data=store", "name=gaze", *debug)
    run("predict", "runs/gaze/model", *table["image"], "--out", "gaze.csv")
    assert np.corrcoef(pd.read_csv(tmp_path / "gaze.csv")["head_yaw_deg"], photos["yaw_deg"])[0, 1] > 0.8
