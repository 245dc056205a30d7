"""The settings that the quick spaces are made of."""

import copy

import numpy as np
import pytest
import torch

import facetasks
from facetasks.catalog import TASKS, make_network
from facetasks.errors import UserError
from facetasks.landmarks.schemes import IBUG_68
from facetasks.models.cost import measure
from facetasks.network import predictions
from facetasks.search.space.space import load_space
from facetasks.storage.location import Location
from facetasks.training.saved_model import save_model
from tests.fits import GAZE_QUICK, QUICK, SHORTCUTS, recipe_for, start


@pytest.fixture(params=["gaze", "landmarks"])
def training(request, gaze_store, landmark_store):
    is_gaze = request.param == "gaze"
    training = start(gaze_store if is_gaze else landmark_store, **GAZE_QUICK if is_gaze else QUICK | SHORTCUTS)
    training.run_epoch()
    training.network.eval()
    return training


@torch.no_grad()
def test_with_the_flip_test_a_mirrored_image_gives_the_mirrored_answer(training):
    images = torch.rand(3, 3, 64, 64, generator=torch.Generator().manual_seed(0))

    def asymmetry(flip_test):
        answer, other = (predictions(training.network, own, flip_test).numpy() for own in (images, images.flip(3)))
        mirrored = other * [1, -1] if answer.ndim == 2 else ([1, 0] + other * [-1, 1])[:, IBUG_68.mirror]
        return np.abs(answer - mirrored).max()

    assert asymmetry(flip_test=True) < 1e-6 and asymmetry(flip_test=False) > 1e-3


def test_a_saved_model_keeps_them_and_scores_as_its_fit_did(training, tmp_path):
    save_model(Location(str(tmp_path / "model")), training, {})
    store, model = training.loader.store, facetasks.load_model(tmp_path / "model")
    result, scored = model.evaluate(store.path), training.score_held_out()
    if training.task.name == "gaze":
        assert result["people"][training.fold.name] == pytest.approx(scored.score, rel=1e-4)
    else:
        training.fold = type(training.fold)(
            name="test", train=training.fold.train, held_out=store.labels.rows_in("test")
        )
        assert result["score"] == pytest.approx(training.score_held_out().score, rel=1e-4)


@torch.no_grad()
def test_a_standardised_network_does_not_see_brightness_or_tint_and_takes_a_blank_image(training):
    images = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0)) / 2
    tinted = images + torch.tensor([0.1, 0.4, 0.3]).view(3, 1, 1)
    torch.testing.assert_close(training.network(tinted), training.network(images), atol=1e-4, rtol=1e-3)
    assert training.network(torch.zeros(1, 3, 64, 64)).isfinite().all()


@pytest.mark.parametrize(
    ("backbone", "stages", "frozen"),
    [
        ("resnet10t", 1, ("conv1", "bn1", "layer1")),
        ("resnet10t", 2, ("conv1", "bn1", "layer1", "layer2")),
        ("mobilenetv3_small_050", 1, ("conv_stem", "bn1", "blocks.0", "conv_head")),  # the last is never used
    ],
)
def test_frozen_stages_keep_their_weights_and_the_rest_train(gaze_store, backbone, stages, frozen):
    settings = {"model__size": "full", "model__backbone": backbone, "model__frozen_stages": stages}
    training = start(gaze_store, **GAZE_QUICK | settings)
    before = copy.deepcopy(dict(training.network.backbone.named_parameters()))
    next(training.steps())
    kept = {name for name, now in training.network.backbone.named_parameters() if torch.equal(now, before[name])}
    assert {name for name in kept if before[name].ndim > 1} == {
        name for name, weight in before.items() if name.startswith(frozen) and weight.ndim > 1
    }
    assert kept >= {name for name in before if name.startswith(frozen)}


@pytest.mark.parametrize(("name", "millions"), [("plain", 2.78), ("res-swin-ge", 30.3)])
def test_stride_16_ends_a_gaze_trunk_after_its_third_stage(name, millions):
    recipe = recipe_for("gaze", 48, model__size="full", model__name=name, model__stride=16)
    network = TASKS["gaze"].network(recipe, None, None)
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(millions, rel=0.01)
    assert network(torch.rand(2, 3, 48, 48)).shape == (2, 2) and len(network.shown_layers()) == 3


def test_a_transformer_refuses_what_needs_stages_and_gives_the_remedy(gaze_store):
    recipe = load_space("gaze-quick", ["model.backbone=test_vit"]).base.recipe
    with pytest.raises(UserError, match=r"model\.stride=32 model\.frozen_stages=0"):
        make_network(TASKS["gaze"], recipe, gaze_store.manifest, None)


def test_settings_that_would_do_harm_or_nothing_do_not_apply():
    def model(*overrides):
        return load_space("gaze-quick", ["model.frozen_stages=1", *overrides]).base.recipe.model

    assert model().flip_test and not model("augment.mirror=0").flip_test
    assert model().frozen_stages and not model("model.pretrained=false").frozen_stages
    assert (model("model.name=swint-ge").stride, model("model.name=swint-ge").frozen_stages) == (32, 0)


def test_the_flip_test_counts_in_a_networks_cost(gaze_store):
    network = start(gaze_store).network
    assert measure(network, 32, flip_test=True)["gflops"] == 2 * measure(network, 32)["gflops"]
