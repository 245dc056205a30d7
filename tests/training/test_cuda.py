"""`make test-cuda` runs these. They need neither Ray, MLflow nor Optuna."""

import gc

import pytest
import torch

from facetasks.data.feed import Feed
from facetasks.storage import Location
from facetasks.training.checkpoint import Checkpoints, restore
from tests.fits import QUICK, finish, start

pytestmark = pytest.mark.cuda


@pytest.fixture(params=["gaze_store", "landmark_store"])
def store(request):
    return request.getfixturevalue(request.param)


def test_a_small_store_lives_on_the_gpu_and_a_share_too_small_reads_the_file(store):
    cuda = torch.device("cuda")
    resident, mapped = Feed(store, cuda), Feed(store, cuda, gpu_share=1e-9)
    assert resident.resident.is_cuda and mapped.resident is None
    first, second = (next(start(store, device="cuda", feed=feed).steps()).item() for feed in (resident, mapped))
    assert first == pytest.approx(second, rel=1e-4)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_mixed_precision_learns_as_fp32_does(store, precision):
    settings = {"device": "cuda", "train__epochs": 12, "train__lr": 3e-3}
    training = start(store, train__precision=precision, **settings)
    losses, _ = finish(training)
    assert training.step.precision in ("bf16", "fp16")
    assert losses[-1] == pytest.approx(finish(start(store, **settings))[0][-1], rel=0.3)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_the_step_never_waits_for_the_gpu(store, precision):
    steps = start(store, device="cuda", train__precision=precision).steps()
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = next(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_a_second_fold_compiles_nothing_and_matches_an_eager_one(store):
    finish(start(store, device="cuda", compile=None))
    with torch.compiler.set_stance("fail_on_recompile"):
        losses, _ = finish(start(store, device="cuda", compile=None, fold=-1, seed=1))
    assert losses == pytest.approx(finish(start(store, device="cuda", fold=-1, seed=1))[0], rel=0.02)


def test_the_step_replays_cuda_graphs_and_folds_do_not_pile_them_up(store):
    from torch._dynamo.utils import counters

    counters.clear()
    reserved = []
    for seed in range(12):
        training = start(store, device="cuda", compile=None, seed=seed)
        finish(training)
        assert training.step.cuda_graphs
        del training
        gc.collect()
        reserved.append(torch.cuda.memory_reserved())
    assert not counters["inductor"]["cudagraph_skips"]
    assert reserved[-1] <= 1.1 * reserved[3]


def test_the_quick_recipe_learns_as_on_the_cpu(landmark_store):
    settings = QUICK | {"train__epochs": 6, "train__lr": 3e-3}
    on_gpu = finish(start(landmark_store, device="cuda", compile=None, train__precision="auto", **settings))[0]
    assert on_gpu[-1] == pytest.approx(finish(start(landmark_store, **settings))[0][-1], rel=0.3)


def test_a_checkpoint_resumes_on_the_gpu(store, tmp_path):
    first, second = (start(store, device="cuda") for _ in range(2))
    checkpoints = Checkpoints(Location(str(tmp_path / "checkpoint")))
    first.run_epoch()
    checkpoints.save(first, None)
    checkpoints.close()
    restore(second, checkpoints.read())
    assert finish(second)[0] == pytest.approx(finish(first)[0], rel=0.01)
