"""The CUDA path, in this process. `make test-cuda` runs it on a real GPU, and `make test-null-gpu` on the null one.

It needs neither Ray, MLflow nor Optuna.
"""

import pytest
import torch

import facetasks
from facetasks.data.loader import Loader
from facetasks.runtime.fit import fit_on_warm_worker, release_memory
from facetasks.storage.location import Location
from facetasks.training.checkpoint import Checkpoints, finish_writing, restore
from facetasks.training.fast_path import choice as fast_path
from facetasks.training.saved_model import save_model
from tests import null_gpu
from tests.commands import TINY
from tests.fits import QUICK, SHORTCUTS, finish, job_for, start

pytestmark = pytest.mark.cuda
needs_values = pytest.mark.skipif(null_gpu.is_loaded(), reason="the null GPU computes nothing")
GRAPH, BOTH = ["CUDA graphs"], ["torch.compile", "CUDA graphs"]
MB = 2**20


@pytest.fixture(params=["gaze_store", "landmark_store"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def new_worker(monkeypatch):
    monkeypatch.setattr(fast_path, "_compiled", {})
    monkeypatch.setattr(fast_path, "_given_up", set())
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)
    release_memory()


@pytest.fixture
def warm_worker(gaze_store, tmp_path):
    """Runs a fit as a sweep's worker does, and gives its record."""

    def run(*settings, seed=0, gpus=1):
        given = [f"data={gaze_store.path}", f"storage={tmp_path}", *TINY, "train.precision=auto", *settings]
        setup, job = job_for("demo", *given, gpus=gpus)
        return list(fit_on_warm_worker(job, setup.fit(setup.space.base, "p1", seed)))[-1]

    return run


def small(store):
    """A network of the store's task that is soon compiled."""
    return {"model__name": "resnet18-pure"} if store.manifest.task == "gaze" else {"model__tcam__stages": [4]}


def share_of(megabytes):
    return megabytes * MB / torch.cuda.get_device_properties(0).total_memory


def test_a_small_store_lives_on_the_gpu_and_a_share_too_small_reads_the_file(store):
    cuda = torch.device("cuda")
    resident, mapped = Loader(store, cuda), Loader(store, cuda, gpu_share=1e-9)
    assert resident.resident.is_cuda and mapped.resident is None
    first, second = (
        finish(start(store, device="cuda", compile=None, loader=loader))[0] for loader in (resident, mapped)
    )
    assert first == pytest.approx(second, rel=0.01)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize(
    ("compile", "parts"), [(False, []), (None, GRAPH), pytest.param(True, BOTH, marks=pytest.mark.long)]
)
def test_each_precision_trains_on_each_path_and_the_step_never_waits_for_the_gpu(store, precision, compile, parts):
    if precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bf16")
    if compile and null_gpu.is_loaded() and store.manifest.task == "landmarks" and precision != "bf16":
        pytest.skip("each takes a minute to compile, and with no values shows no more than gaze's")
    settings = small(store) if compile else {}
    training = start(store, device="cuda", compile=compile, train__precision=precision, **settings)
    steps = training.steps()
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = next(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (training.fast_path.parts, training.fast_path.warnings) == (parts, [])
    assert loss.dtype == torch.float32 and len(finish(training)[0]) == 2
    assert all(parameter in training.step.optimisers[0].state for parameter in training.network.parameters())


@pytest.mark.parametrize("loss", ["l2", "angular", "bins"])
def test_a_vit_with_each_loss_is_captured_as_a_graph(gaze_store, loss):
    vit = {"model__name": "plain", "model__size": "full", "model__backbone": "test_vit", "train__precision": "auto"}
    training = start(gaze_store, device="cuda", compile=None, train__loss=loss, **vit)
    assert len(finish(training)[0]) == 2 and (training.fast_path.parts, training.fast_path.warnings) == (GRAPH, [])


@pytest.mark.null_gpu
@pytest.mark.parametrize("settings", [{}, QUICK | SHORTCUTS], ids=["pipnet", "quick"])
def test_a_replayed_step_launches_a_fraction_of_the_kernels(landmark_store, settings):
    def kernels_and_replays(compile):
        steps = start(landmark_store, device="cuda", compile=compile, train__precision="auto", **settings).steps()
        next(steps)
        before = null_gpu.count("launches"), null_gpu.count("replays")
        next(steps)
        return null_gpu.count("launches") - before[0], null_gpu.count("replays") - before[1]

    (eager, none), (left, one) = kernels_and_replays(False), kernels_and_replays(None)
    assert (none, one) == (0, 1) and left < eager / 4


@pytest.mark.long
def test_fifty_compiled_fits_of_two_architectures_leave_nothing_behind(warm_worker):
    def fit(number):
        record = warm_worker("resources.compile=true", f"model.window_size={1 + number % 2}", seed=number)
        assert (record.fast_path, record.error) == (BOTH, None)
        return torch.cuda.memory_allocated()

    first = [fit(0), fit(1)]
    with torch.compiler.set_stance("fail_on_recompile"):
        assert max(map(fit, range(2, 50))) <= min(first)


def test_a_full_size_fit_leaves_none_of_its_weights(warm_worker):
    warm_worker()
    before = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    record = warm_worker("model.size=full", "model.pretrained=false", "train.lr=1e-4")
    assert (record.error, record.warnings, record.fast_path) == (None, [], GRAPH)
    assert torch.cuda.memory_allocated() == before[0] and torch.cuda.memory_reserved() <= before[1]


@pytest.mark.parametrize("compile", ["none", "true"])
def test_a_fit_is_held_to_its_share_and_after_it_runs_out_a_smaller_one_passes(warm_worker, compile):
    settings, share = [f"resources.compile={compile}", "model.name=resnet18-pure"], share_of(400)
    assert not warm_worker(*settings, gpus=share).error
    before = torch.cuda.memory_allocated()
    too_large = warm_worker(*settings, "model.image_size=1024", "train.batch_size=96", gpus=share)
    assert too_large.status == "failed" and too_large.error.startswith("Out of memory. Lower train.batch_size")
    smaller = warm_worker(*settings, seed=1, gpus=share)
    assert not smaller.error and smaller.fast_path == (BOTH if compile == "true" else GRAPH)
    assert torch.cuda.memory_allocated() == before


def test_a_fit_that_nearly_fills_its_share_goes_without_a_graph(gaze_store):
    settings = {"device": "cuda", "model__image_size": 256, "train__batch_size": 48}
    lasting = torch.cuda.memory_allocated()
    finish(start(gaze_store, **settings))
    needed = torch.cuda.memory_reserved() - lasting
    release_memory()
    torch.cuda.set_per_process_memory_fraction(share_of((lasting + 1.5 * needed) / MB))
    finish(training := start(gaze_store, compile=None, **settings))
    assert training.fast_path.parts == training.fast_path.warnings == []


def test_by_default_it_compiles_for_many_fits_to_come_and_then_for_every_later_one(gaze_store):
    def parts(later_fits):
        finish(training := start(gaze_store, device="cuda", compile=None, later_fits=later_fits, **small(gaze_store)))
        return training.fast_path.parts

    assert [parts(10), parts(1e9), parts(0)] == [GRAPH, BOTH, BOTH]


def test_a_network_that_cannot_be_captured_trains_eagerly_and_the_next_is_captured(gaze_store):
    training = start(gaze_store, device="cuda", compile=None)
    training.network.head.register_forward_hook(lambda layer, inputs, output: output + 0 * output.sum().item())
    finish(training)
    assert training.fast_path.parts == [] and "without CUDA graphs" in training.fast_path.warnings[0]
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    finish(other := start(gaze_store, device="cuda", compile=None, model__window_size=1))
    assert other.fast_path.parts == GRAPH
    del training, other
    release_memory()
    before = torch.cuda.memory_reserved()
    torch.empty(500 * MB, dtype=torch.uint8, device="cuda")
    release_memory()
    assert torch.cuda.memory_reserved() == before


def test_graphs_that_live_together_share_no_stream_and_so_no_workspace(gaze_store, monkeypatch):
    streams, capture = [], torch.cuda.graph
    monkeypatch.setattr(torch.cuda, "graph", lambda *a, **k: streams.append(k["stream"]) or capture(*a, **k))
    trainings = [start(gaze_store, device="cuda", compile=None) for _ in range(3)]
    for training in trainings[:2]:
        next(training.steps())
    trainings[0].step.fast_backward = None
    next(trainings[2].steps())
    assert streams[0] == streams[2] != streams[1]


def test_a_users_own_code_is_never_frozen_into_a_graph(gaze_store):
    training = start(gaze_store, device="cuda", compile=None, task="facetasks.gaze.task:GazeTask")
    finish(training)
    assert training.fast_path.parts == training.fast_path.warnings == []


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_checkpoint_resumes_on_the_gpu(store, precision, tmp_path):
    first, second = (start(store, device="cuda", compile=None, train__precision=precision) for _ in range(2))
    checkpoints = Checkpoints(Location(str(tmp_path / "checkpoint")))
    first.run_epoch()
    checkpoints.save(first, None)
    finish_writing()
    restore(second, checkpoints.read())
    states = second.step.optimisers[0].state.values()
    assert states and all(tensor.is_cuda for state in states for tensor in state.values())
    assert finish(second)[0] == pytest.approx(finish(first)[0], rel=0.02)


def test_scores_and_predictions_are_made_in_true_fp32(store, tmp_path):
    training = start(store, device="cuda")
    save_model(Location(str(tmp_path)), training, {})
    model, seen = facetasks.load_model(tmp_path), []
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    for network in (training.network, model.saved.network):
        network.register_forward_hook(
            lambda _, __, out: seen.append((out.device.type, convolutions.fp32_precision, products.fp32_precision))
        )
    torch.backends.fp32_precision = "tf32"
    try:
        training.score_held_out()
        assert len(model.predict_crops(store.images([0, 1, 2]))) == 3 and model.evaluate(store.path)["samples"]
        assert convolutions.fp32_precision == products.fp32_precision == "tf32"
    finally:
        torch.backends.fp32_precision = products.fp32_precision = "none"
    assert len(seen) >= 3 and all(device == "cuda" and "tf32" not in modes for device, *modes in seen)


@needs_values
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_mixed_precision_learns_as_fp32_does(store, precision):
    settings = {"device": "cuda", "train__epochs": 12, "train__lr": 3e-3}
    losses, _ = finish(start(store, compile=None, train__precision=precision, **settings))
    assert losses[-1] == pytest.approx(finish(start(store, **settings))[0][-1], rel=0.3)


@needs_values
@pytest.mark.parametrize("compile", [None, True])
def test_a_fast_fit_matches_an_eager_one(store, compile):
    losses, _ = finish(training := start(store, device="cuda", compile=compile))
    assert training.fast_path.parts == (BOTH if compile else GRAPH)
    assert losses == pytest.approx(finish(start(store, device="cuda"))[0], rel=0.02)


@needs_values
def test_the_quick_recipe_learns_as_on_the_cpu(landmark_store):
    settings = QUICK | {"train__epochs": 6, "train__lr": 3e-3}
    on_gpu = finish(start(landmark_store, device="cuda", compile=None, train__precision="auto", **settings))[0]
    assert on_gpu[-1] == pytest.approx(finish(start(landmark_store, **settings))[0][-1], rel=0.3)
