import pytest
import timm
import torch
from safetensors.torch import save_file

from facetasks.backbone import trunk
from facetasks.catalog import TASKS
from facetasks.errors import UserError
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
    ("backbone", "message"),
    [("resnet19", "not among timm's"), ("test_vit", "strides"), ("hf-hub:someone/model", "a timm name")],
)
def test_an_unusable_backbone_is_refused(backbone, message):
    with pytest.raises(UserError, match=message):
        trunk(full(model__backbone=backbone).model, None)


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
