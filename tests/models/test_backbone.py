import json

import pytest
import timm
import torch
from safetensors.torch import save_file

from facetasks.catalog import TASKS, make_network
from facetasks.errors import UserError
from facetasks.models.backbone import trunk
from facetasks.models.pretrained import starting_point
from facetasks.storage.location import Location
from facetasks.training.saved_model import load_model, save_model, start_from
from tests.fits import recipe_for, start


def full(task="landmarks", **settings):
    return recipe_for(task, 64, model__size="full", **settings)


@pytest.mark.parametrize(
    "backbone", ["resnet10t", "mobilenetv3_small_050", pytest.param("convnext_atto", marks=pytest.mark.slow)]
)
def test_a_timm_backbone_trains_in_both_tasks_with_no_parameter_left_waiting(backbone, gaze_store, landmark_store):
    for store, settings in ((landmark_store, {}), (gaze_store, {"model__name": "resnet18-pure"})):
        training = start(store, model__size="full", model__backbone=backbone, train__batch_size=2, **settings)
        assert training.network.backbone.pretrained_cfg["architecture"] == backbone
        assert next(training.steps()).isfinite()
        trained = training.step.optimisers[0].state
        assert all((parameter in trained) == parameter.requires_grad for parameter in training.network.parameters())


@pytest.mark.parametrize("backbone", ["mobilenetv3_small_050", "convnext_atto"])
def test_it_starts_from_the_given_weights(backbone, tmp_path):
    source = timm.create_model(backbone).eval()
    save_file(source.state_dict(), tmp_path / "weights.safetensors")
    built = trunk(full(model__backbone=backbone).model, tmp_path / "weights.safetensors")
    images = torch.rand(1, 3, 64, 64)
    assert torch.equal(built.model.eval().forward_features(images), source.forward_features(images))


@pytest.mark.parametrize(
    ("backbone", "side"), [("test_vit", 48), pytest.param("swin_tiny_patch4_window7_224", 64, marks=pytest.mark.slow)]
)
def test_a_transformer_is_a_plain_gaze_backbone_at_another_size_than_its_weights(backbone, side, gaze_store, tmp_path):
    source = timm.create_model(backbone)
    save_file(source.state_dict(), file := tmp_path / "weights.safetensors")
    recipe = recipe_for("gaze", side, model__size="full", model__name="plain", model__backbone=backbone)
    network = make_network(TASKS["gaze"], recipe, gaze_store.manifest, file)
    assert torch.equal(network.backbone.patch_embed.proj.weight, source.patch_embed.proj.weight)
    network(torch.rand(2, 3, side, side)).sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters() if parameter.requires_grad)
    make_network(TASKS["gaze"], recipe, gaze_store.manifest, None).load_state_dict(network.state_dict())


def test_a_transformer_refuses_weights_that_fit_in_part(gaze_store, tmp_path):
    tensors = timm.create_model("test_vit").state_dict()
    del tensors["blocks.0.mlp.fc1.weight"]
    save_file(tensors, file := tmp_path / "weights.safetensors")
    with pytest.raises(UserError, match="cannot be built from"):
        recipe = full("gaze", model__name="plain", model__backbone="test_vit")
        make_network(TASKS["gaze"], recipe, gaze_store.manifest, file)


@pytest.mark.parametrize(
    ("backbone", "message"),
    [("resnet19", "not among timm's"), ("test_vit", "strides"), ("hf-hub:someone/model", "a timm name")],
)
def test_an_unusable_backbone_is_refused(backbone, message):
    with pytest.raises(UserError, match=message):
        trunk(full(model__backbone=backbone).model, None)


@pytest.mark.parametrize(
    ("settings", "mean", "std"),
    [
        ({}, 0.485, 0.229),
        ({"model__backbone": "resnetv2_50"}, 0.5, 0.5),
        ({"model__backbone": "tf_efficientnetv2_s"}, 0.5, 0.5),
        ({"model__backbone": "mobilevit_s"}, 0, 1),
        ({"model__backbone": "convnext_base", "model__pretrained": "convnext_base.clip_laion2b"}, 0.4815, 0.2686),
        ({"model__backbone": "convnext_base.clip_laion2b", "model__pretrained": "own.safetensors"}, 0.4815, 0.2686),
        ({"model__backbone": "mobilevit_s", "model__size": "debug"}, 0.485, 0.229),
    ],
)
def test_a_backbone_has_the_input_scale_of_its_weights(settings, mean, std):
    scale = recipe_for("landmarks", 64, **{"model__size": "full"} | settings).canonical().model.input_scale
    assert (scale.mean[0], scale.std[0]) == pytest.approx((mean, std), abs=1e-4)


def test_only_another_input_scale_changes_a_fits_key():
    task, names = TASKS["landmarks"], ["resnet50", "convnext_atto", "mobilevit_s"]
    recipes = [full(model__backbone=name) for name in names]
    assert [starting_point(task, recipe) == task.default_weights(recipe) for recipe in recipes] == [True, True, False]


@pytest.mark.parametrize("task", ["gaze", "landmark"])
def test_a_model_and_what_starts_from_it_keep_the_input_scale_that_it_was_trained_on(task, request, tmp_path):
    def input_of(network):
        seen = []
        network.features = lambda images: seen.append(images[0, 0, 0, 0].item()) or 1 / 0
        with pytest.raises(ZeroDivisionError):
            network(torch.ones(1, 3, 64, 64))
        return seen[0]

    def loaded_and_started():
        started = start(store, model__start_from=str(tmp_path), **settings)
        start_from(started.network, started.recipe, store.manifest)
        return [input_of(load_model(str(tmp_path)).network), input_of(started.network)]

    store = request.getfixturevalue(f"{task}_store")
    settings = {"model__size": "full", "model__backbone": "tf_mobilenetv3_small_minimal_100"}
    settings |= {"model__name": "resnet18-pure"} if task == "gaze" else {}
    save_model(Location(str(tmp_path)), training := start(store, **settings), {})
    assert [input_of(training.network), *loaded_and_started()] == [(1 - 0.5) / 0.5] * 3
    card = json.loads((tmp_path / "model.json").read_text()) | {"format_version": 1}
    del card["input_scale"], card["corrections"]
    (tmp_path / "model.json").write_text(json.dumps(card))
    assert loaded_and_started() == pytest.approx([(1 - 0.485) / 0.229] * 2)


def test_a_tag_chooses_the_weights():
    names = ["resnet18", "resnet50", "resnet50.a1_in1k", "convnext_atto"]
    weights = [TASKS["gaze"].default_weights(full("gaze", model__backbone=name).canonical()) for name in names]
    assert weights == ["resnet18.tv_in1k", "resnet50.tv_in1k", "resnet50.a1_in1k", "convnext_atto"]


@pytest.mark.parametrize(
    ("backbone", "settings"),
    [
        ("resnet34", {"model__size": "debug"}),
        ("resnet34", {"model__name": "swint-ge"}),
        ("resnet18.tv_in1k", {}),
        ("resnet18.a1_in1k", {"model__pretrained": False}),
    ],
)
def test_a_backbone_that_changes_nothing_is_not_trained_again(backbone, settings):
    settings = {"model__size": "full"} | settings
    other = recipe_for("gaze", 64, model__backbone=backbone, **settings)
    assert other.canonical() == recipe_for("gaze", 64, **settings).canonical()
