"""ONNX Runtime and MLflow's loaded model against PyTorch, in a new process outside the checkout."""

import subprocess
import sys

import numpy as np
import pytest

import facetasks
from facetasks.runtime.tracking.artifacts import register
from facetasks.storage.location import Location
from facetasks.training.saved_model import save_model
from tests.commands import ROOT
from tests.fits import GAZE_QUICK, QUICK, SHORTCUTS, start

ELSEWHERE = """
import sys, numpy, onnxruntime
crops = numpy.load("crops.npy")
session = onnxruntime.InferenceSession("model.onnx")
for count in (1, 5):
    numpy.save(f"onnx{count}", session.run(["answers"], {"crops": crops[:count]})[0])
assert "torch" not in sys.modules
import mlflow
mlflow.set_tracking_uri(sys.argv[1])
numpy.save("mlflow", mlflow.pyfunc.load_model(sys.argv[2]).predict(crops))
"""
FAMILIES = {
    "res-swin-ge": ("gaze_store", {"model__window_size": 3}),
    "pipnet-tcam": ("landmark_store", {"model__image_size": 96}),
    "swint-ge": ("gaze_store", {"model__name": "swint-ge"}),
    "gaze-quick": ("gaze_store", GAZE_QUICK),
    "vit-with-bins": (
        "gaze_store",
        {"model__name": "plain", "model__size": "full", "model__backbone": "test_vit", "train__loss": "bins"},
    ),
    "pipnet": ("landmark_store", {"model__tcam__stages": []}),
    "integral": ("landmark_store", QUICK | SHORTCUTS),
    "mobilenet-paper-tcam": (
        "landmark_store",
        {"model__size": "full", "model__backbone": "tf_mobilenetv3_small_minimal_100"}
        | {"model__tcam__stages": [2], "model__tcam__global_attention": "paper"},
    ),
}
IN_CI = ("res-swin-ge", "pipnet-tcam", "integral")


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", [name if name in IN_CI else pytest.param(name, marks=pytest.mark.long) for name in FAMILIES]
)
def test_onnx_and_mlflow_agree_with_pytorch(family, request, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path.parent)
    store, settings = request.getfixturevalue(FAMILIES[family][0]), FAMILIES[family][1]
    training = start(store, train__lr=3e-3, **settings)
    for _ in range(2):
        training.run_epoch()
    save_model(Location(str(tmp_path / "model")), training, {})
    model, size = facetasks.load_model(tmp_path / "model"), training.recipe.model.image_size
    crops = np.random.default_rng(0).integers(256, size=(5, size, size, 3), dtype=np.uint8)
    np.save(tmp_path / "crops.npy", crops)
    model.export_onnx(tmp_path / "model.onnx")
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()

    database = f"sqlite:///{tmp_path}/mlflow.db"
    client = MlflowClient(database)
    run = client.create_run(client.create_experiment("e", str(tmp_path / "artifacts"))).info.run_id
    uris = {register(client, run, Location(str(tmp_path / "model")), "faces", {}) for _ in range(2)}
    assert uris == {"models:/faces/1"}
    assert not [path for path in tmp_path.glob("artifacts/**/*") if path.suffix in (".pkl", ".pt", ".pth")]

    assert not (tmp_path.parent / "mlflow.db").exists()  # MLflow's default database
    subprocess.run([sys.executable, "-c", ELSEWHERE, database, "models:/faces/1"], cwd=tmp_path, check=True)
    expected = model.predict_crops(crops)
    assert np.ptp(expected, axis=0).max() > 1e-2  # the answers depend on the crop
    for name, count in (("onnx1", 1), ("onnx5", 5), ("mlflow", 5)):
        assert np.load(tmp_path / f"{name}.npy") == pytest.approx(expected[:count], abs=1e-3)
    assert np.array_equal(facetasks.load_model("models:/faces/latest", database).predict_crops(crops), expected)
