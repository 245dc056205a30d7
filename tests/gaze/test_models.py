import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facetasks.catalog import TASKS
from facetasks.config import AugmentSettings
from facetasks.data.augment import Warp, augmented_view, random_draws
from facetasks.gaze.geometry import to_vector
from facetasks.training.device import Worker
from facetasks.training.step import Step
from tests.fits import recipe_for


def network(**settings):
    recipe = recipe_for("gaze", settings.pop("image_size", 224), **{"model__size": "full"} | settings)
    torch.manual_seed(0)
    return TASKS["gaze"].network(recipe, None, None), recipe


@pytest.mark.parametrize(
    ("name", "window", "millions"),
    [*(("res-swin-ge", window, 38.7) for window in range(1, 8)), ("swint-ge", 7, 27.5), ("resnet18-pure", 2, 11.2)],
)
def test_full_size_models_take_training_steps(name, window, millions):
    model, recipe = network(
        model__name=name, model__window_size=window, model__drop_path=0, train__lr=1e-6, augment__mirror=0
    )
    assert sum(parameter.numel() for parameter in model.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
    step = Step(model, recipe, 1, Worker(device=torch.device("cpu")))
    crops = torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8)
    draws = random_draws(2, torch.Generator().manual_seed(0))
    before, after = (step(crops, torch.ones(2, 2), draws, 1) for _ in range(2))
    assert after < before
    assert all(parameter in step.optimisers[0].state for parameter in model.parameters())


def test_res_swin_ge_has_the_papers_maps():
    model, _ = network()
    assert [stage.output_resolution[0] for stage in model.tail.stages] == [7, 4, 2, 1]


def test_every_window_size_is_its_own_network_at_the_demos_size():
    windows = []
    for window in range(1, 8):
        model, recipe = network(image_size=56, model__size="debug", model__window_size=window)
        assert recipe.canonical().model.window_size == window
        windows.append(model.tail.stages[0].blocks[0].window_size[0])
    assert windows == list(range(1, 8))


@pytest.mark.parametrize("name", ["res-swin-ge", "swint-ge", "resnet18-pure"])
def test_windows_that_count_as_one_really_are_one_network(name):
    wide, recipe = network(image_size=24, model__size="debug", model__name=name, model__window_size=7)
    window = recipe.canonical().model.window_size
    clamped, _ = network(image_size=24, model__size="debug", model__name=name, model__window_size=window)
    images = torch.rand(2, 3, 24, 24)
    assert window < 7
    assert torch.equal(wide.eval()(images), clamped.eval()(images))


@given(st.integers(0, 10**6))
def test_a_mirror_or_turn_moves_the_gaze_with_the_image(seed):
    model, _ = network(image_size=16, model__size="debug")
    gaze = torch.tensor(np.random.default_rng(seed).uniform(-0.9, 0.9, (16, 2))).float()
    draws = random_draws(16, torch.Generator().manual_seed(seed))
    _, warp = augmented_view(torch.zeros(16, 8, 8, 3, dtype=torch.uint8), 1, 8, AugmentSettings(turn=40), draws)
    before, after = to_vector(gaze.numpy()), to_vector(model.move_targets(gaze, warp).numpy())
    arrow_in_image = warp.move(torch.tensor(before[:, None, :2]).float())[:, 0]
    assert after[:, :2] == pytest.approx(arrow_in_image.numpy(), abs=1e-5)
    assert after[:, 2] == pytest.approx(before[:, 2], abs=1e-5)


def test_a_gaze_straight_up_or_down_keeps_its_yaw():
    model, _ = network(image_size=16, model__size="debug")
    gaze = torch.tensor([[np.pi / 2, 0], [-np.pi / 2, 0.5]])
    assert model.move_targets(gaze, Warp.mirror(2, gaze.device)).numpy() == pytest.approx(gaze.numpy() * [1, -1])
