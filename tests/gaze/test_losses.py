import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facetasks.gaze import losses
from facetasks.gaze.geometry import angular_error
from facetasks.search.space.space import load_space
from facetasks.storage.location import Location
from facetasks.training.saved_model import load_model, save_model, start_from
from facetasks.training.scoring import predict
from tests.fits import finish, start

ANGLES = st.tuples(st.floats(-1.5, 1.5), st.floats(-1.5, 1.5))


@given(ANGLES, ANGLES)
def test_the_angular_loss_is_the_metric_and_has_a_gradient_everywhere(first, second):
    for other in (second, first):
        predicted = torch.tensor([first], requires_grad=True)
        (loss := losses.angular_loss(predicted, torch.tensor([other]))).backward()
        assert np.degrees(loss.item()) == pytest.approx(angular_error(np.array(first), np.array(other)), abs=1e-3)
        assert predicted.grad.isfinite().all()


@given(ANGLES)
def test_bins_start_at_the_constant_and_cost_least_on_the_true_bin(angles):
    target = torch.tensor([angles])
    start = losses.logits_around(target[0])[None]
    assert losses.expected_angles(start) == pytest.approx(target, abs=1e-3)
    one_step_off = losses.logits_around(target[0] + losses.BIN_WIDTH)[None]
    assert losses.binned_loss(start, target) + 15 < losses.binned_loss(one_step_off, target)  # 4 degrees, squared


@pytest.mark.parametrize("loss", ["l2", "angular", "bins"])
def test_each_loss_learns_and_its_model_predicts_the_same_and_can_start_another(loss, gaze_store, tmp_path):
    training = start(gaze_store, model__name="plain", train__loss=loss, train__epochs=8, train__lr=5e-3)
    curve, _ = finish(training)
    assert curve[-1] < 0.7 * curve[0]
    save_model(Location(str(tmp_path)), training, {})
    inputs = training.loader, training.fold.held_out, training.recipe.model, 16
    assert predict(load_model(str(tmp_path)).network, *inputs) == pytest.approx(predict(training.network, *inputs))
    with_l1 = start(gaze_store, model__name="plain", model__start_from=str(tmp_path))
    start_from(with_l1.network, with_l1.recipe, gaze_store.manifest)
    assert torch.equal(with_l1.network.backbone.bn1.weight, training.network.backbone.bn1.weight)


def test_plain_is_the_network_that_earlier_releases_trained_as_resnet18_pure():
    ids = [
        load_space("gaze", [f"model.name={name}", "model.backbone=resnet34"]).base.id
        for name in ("plain", "resnet18-pure")
    ]
    assert ids == ["cf1da9bd5c"] * 2
