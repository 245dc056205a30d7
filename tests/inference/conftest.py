import pytest

from facetasks.inference import cropping
from facetasks.inference.faces import finder
from facetasks.storage.location import Location
from facetasks.training.saved_model import load_model, save_model
from tests.fits import start
from tests.inference import marked_faces


@pytest.fixture(scope="session")
def spots(landmark_store, tmp_path_factory):
    save_model(Location(str(folder := tmp_path_factory.mktemp("spots"))), start(landmark_store), {})
    return marked_faces.spot_model(load_model(str(folder)))


@pytest.fixture
def blobs(monkeypatch):
    for module in (cropping, finder):
        monkeypatch.setattr(module, "open_detector", lambda choice: marked_faces.Blobs())
    monkeypatch.setattr(marked_faces.Blobs, "runs", 0)
