import copy
import dataclasses
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from facetasks.catalog import TASKS
from facetasks.config import TrainSettings
from facetasks.training import scoring
from facetasks.training.loop import Diverged
from facetasks.training.optimiser import rate_factor
from tests.fits import QUICK, finish, start


@pytest.fixture(params=["gaze_store", "landmark_store"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["gaze", "pipnet", "quick"])
def begin(request, gaze_store, landmark_store):
    """Starts a fit of each kind of step."""
    store = gaze_store if request.param == "gaze" else landmark_store
    return partial(start, store, **QUICK if request.param == "quick" else {})


def test_training_lowers_the_loss(begin):
    losses, _ = finish(begin(train__epochs=12, train__lr=3e-3))
    assert losses[-1] < 0.85 * losses[0]


def test_only_the_seed_changes_a_result(store):
    first = finish(start(store))
    other_seed = finish(start(store, seed=1))
    torch.manual_seed(123)
    assert finish(start(store)) == first != other_seed


def test_held_out_and_test_samples_never_reach_training(store):
    honest = start(store)
    outside = np.setdiff1d(np.arange(len(store.labels)), honest.fold.train)
    pixels, labels = np.concatenate(store.chunks), store.labels.label.copy()
    pixels[outside], labels[outside] = 0, np.nan
    spoiled = copy.copy(store)
    spoiled.chunks, spoiled.labels = [pixels], dataclasses.replace(store.labels, label=labels)
    blind = start(spoiled)
    for _ in range(2):
        assert honest.run_epoch() == blind.run_epoch()
        honest.score_held_out()  # nor through batch norm's statistics
    torch.testing.assert_close(honest.network.state_dict(), blind.network.state_dict(), atol=0, rtol=0)


def test_the_backbone_has_its_own_rate(store):
    training = start(store, train__backbone_lr=0)
    before = copy.deepcopy(dict(training.network.named_parameters()))
    training.run_epoch()
    moved = {name for name, now in training.network.named_parameters() if not torch.equal(now, before[name])}
    assert "head.weight" in moved
    assert not any(name.startswith("backbone.") for name in moved)


def test_a_diverging_fit_stops_in_its_first_epoch(store):
    with pytest.raises(Diverged, match="epoch 1"):
        start(store, train__lr=1e3, train__warmup=0).run_epoch()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_lower_precision_agrees_and_keeps_outputs_in_fp32(gaze_store, precision):
    training = start(gaze_store, train__precision=precision)
    loss = next(training.steps())
    assert loss.dtype == torch.float32
    assert 0 < abs(loss - next(start(gaze_store).steps())) < 0.05 * loss


def test_the_step_reads_nothing_back_to_the_host(begin):
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            called.add(function.__name__.partition(".")[0])
            return function(*args, **(kwargs or {}))

    called = set()
    steps = begin(augment__colour=0.2, augment__zoom=0.1).steps()
    next(steps)
    with Spy():
        next(steps)
    assert "_fused_adamw_" in called
    assert not called & {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero"}


def test_answers_that_ignore_the_image_are_told_from_biased_ones(gaze_store):
    labels, noise = gaze_store.labels, np.random.default_rng(0).normal(0, 0.1, gaze_store.labels.label.shape)

    def ignores_image(predictions):
        return scoring.score(TASKS["gaze"], predictions, labels, "").ignores_image

    assert ignores_image(np.zeros_like(noise))
    assert ignores_image(noise / 10)
    assert not ignores_image(labels.label + noise + 0.3)


def test_schedules():
    def rates(**settings):
        return np.array([rate_factor(TrainSettings(**settings), step, 60) for step in range(60)])

    cosine = rates()
    assert cosine.argmax() == 5 and cosine[0] == pytest.approx(1 / 6) and cosine[-1] < 0.001
    assert rates(schedule="step", warmup=0)[[0, 29, 30, 49, 50]] == pytest.approx([1, 1, 0.1, 0.1, 0.01])
    assert (rates(schedule="constant", warmup=0) == 1).all()
