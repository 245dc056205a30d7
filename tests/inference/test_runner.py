"""The fast path, of packed weights and a batch a thread, against the plain network."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from facetasks.catalog import make_network
from facetasks.gaze.models import GazeOutput
from facetasks.inference import runner
from facetasks.inference.packing import packed
from facetasks.inference.predict import predict_crops
from facetasks.storage.location import Location
from facetasks.training.saved_model import load_model, save_model
from tests.fits import QUICK, start

FAMILIES = {
    "res-swin-ge": ("gaze_store", {"model__window_size": 3}),
    "swint-ge": ("gaze_store", {"model__name": "swint-ge"}),
    "resnet18-pure": ("gaze_store", {"model__name": "resnet18-pure"}),
    "pipnet": ("landmark_store", {"model__tcam__stages": []}),
    "pipnet-tcam": ("landmark_store", {"model__tcam__identity_start": False}),
    "integral": ("landmark_store", QUICK),
    "pipnet-tcam-by-hooks": (
        "landmark_store",
        {"model__size": "full", "model__pretrained": False, "model__backbone": "mobilenetv3_small_050"},
    ),
}


class Unusual(GazeOutput):
    """Its norm is declared after its convolution and runs before it, and its `features` keeps state."""

    def __init__(self):
        super().__init__()
        self.backbone, self.norm, self.head = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Linear(3, 2)
        self.threads = []

    def features(self, images):
        self.threads.append(threading.get_ident())
        return self.backbone(self.norm(images)).mean((2, 3))


@torch.no_grad()
def as_if_trained(network):
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for values in (norm.weight, norm.running_var):
                values.uniform_(0.5, 1.5)
            for values in (norm.bias, norm.running_mean):
                values.normal_(0, 0.1)
    return network.eval()


def saved(store, folder, **settings):
    training = start(store, **settings)
    as_if_trained(training.network)
    save_model(Location(str(folder)), training, {})
    return training.network, load_model(str(folder), torch.device("cpu"))


def crops_for(model):
    size = model.recipe.model.image_size
    noise = np.random.default_rng(0).integers(256, size=(2 * runner.FEWEST_TO_PACK + 3, 4, 4, 3), dtype=np.uint8)
    return noise.repeat(size // 4, 1).repeat(size // 4, 2)


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_fast_path_gives_what_the_network_that_was_saved_does(family, request, tmp_path):
    network, model = saved(request.getfixturevalue(FAMILIES[family][0]), tmp_path, **FAMILIES[family][1])
    crops = crops_for(model)
    with runner.running(model, len(crops)) as fast, torch.no_grad():
        assert fast.at_once == 2
        assert (fast.network is not model.network) == torch.backends.mkldnn.is_available()
        plain = network.decode(network(torch.tensor(crops).permute(0, 3, 1, 2) / 255)).numpy()
    assert np.ptp(plain, axis=0).max() > 1e-3  # the answers depend on the crop
    assert predict_crops(model, crops) == pytest.approx(plain, abs=1e-5)
    assert torch.get_num_threads() == 2
    torch.testing.assert_close(model.network.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_a_network_that_packing_would_change_is_left_as_it_is():
    network = as_if_trained(Unusual())
    assert packed(network, 2, 16) is network


def test_a_users_own_network_runs_as_written_on_the_calling_thread(gaze_store, tmp_path):
    _, model = saved(gaze_store, tmp_path)
    recipe = model.recipe.model_copy(update={"model": model.recipe.model.model_copy(update={"network": "own:Unusual"})})
    own = replace(model, recipe=recipe, network=Unusual().eval())
    predict_crops(own, crops_for(own))
    assert set(own.network.threads) == {threading.get_ident()}


def test_loading_a_model_draws_no_random_weights(gaze_store, tmp_path):
    _, model = saved(gaze_store, tmp_path)
    before = torch.get_rng_state()
    load_model(str(tmp_path))
    assert torch.equal(torch.get_rng_state(), before)
    make_network(model.task, model.recipe, model.data, None)
    assert not torch.equal(torch.get_rng_state(), before)
