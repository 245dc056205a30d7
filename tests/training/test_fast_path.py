"""Compiling, on the CPU, where values are real. Most tests give torch a backend that only records its graphs."""

import copy
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

from facetasks.data.store import Store
from facetasks.landmarks.tcam import Tcam
from facetasks.training.fast_path import choice as fast_path
from facetasks.training.fast_path.compiling import compiling_pays
from tests.fits import QUICK, SHORTCUTS, finish, start, use_backend

SMALL = {"model__name": "resnet18-pure"}


@pytest.fixture
def compile_with(monkeypatch):
    return partial(use_backend, monkeypatch)


@pytest.fixture
def graphs(compile_with):
    recorded = []
    compile_with(lambda graph, inputs: recorded.append(graph) or graph.forward)
    return recorded


@pytest.mark.parametrize("kind", ["gaze", "pipnet", "quick"])
def test_an_architecture_is_one_graph_for_every_fit_and_trains_as_eagerly(kind, gaze_store, landmark_store, graphs):
    settings = {
        "gaze": {},
        "pipnet": {"model__tcam__stages": [2]},
        "quick": QUICK | SHORTCUTS | {"model__tcam__stages": []},
    }[kind]
    begin = partial(start, gaze_store if kind == "gaze" else landmark_store, **settings)
    finish(begin(compile=True))
    again = {"fold": -1, "seed": 1, "train__lr": 1e-4, "augment__turn": 5}
    reused = begin(compile=True, **again)
    assert finish(reused) == finish(begin(**again))  # so the rehearsal left no trace
    assert len(graphs) == 1 and reused.fast_path.parts == ["torch.compile"] and not reused.fast_path.warnings


PLACEMENTS = [[stage for stage in (1, 2, 3, 4) if number >> stage - 1 & 1] for number in range(16)]


@pytest.mark.parametrize(
    "order",
    [
        [[], [1], [1, 2], [1], []],
        pytest.param([*PLACEMENTS[::-1], *PLACEMENTS], marks=[pytest.mark.slow, pytest.mark.long]),
    ],
    ids=["growing", "all"],
)
def test_each_tcam_placement_on_a_mobilenet_trains_exactly_its_own_blocks(order, landmark_store, graphs):
    mobilenet = {"model__size": "full", "model__backbone": "mobilenetv3_small_050", "train__batch_size": 2}
    for stages in order:
        training = start(landmark_store, compile=True, model__tcam__stages=stages, **mobilenet)
        before = copy.deepcopy(training.network.tcam)
        next(training.steps())
        blocks = enumerate(zip(training.network.tcam, before, strict=True), 1)
        moved = [n for n, (now, was) in blocks if isinstance(now, Tcam) and not now.fuse.weight.equal(was.fuse.weight)]
        assert moved == stages and training.fast_path.parts == ["torch.compile"]
    assert len(graphs) == len({tuple(stages) for stages in order})


def test_a_users_hook_is_not_served_code_that_was_compiled_without_it(gaze_store, graphs):
    def hooked(compile):
        training = start(gaze_store, compile=compile, **SMALL)
        training.network.backbone.layer1.register_forward_hook(lambda stage, inputs, output: -output)
        return training

    next(start(gaze_store, compile=True, **SMALL).steps())
    assert finish(hooked(True)) == finish(hooked(False))


def wrong_loss(graph, inputs):
    return lambda *arguments: [1.1 * output for output in graph.forward(*arguments)]


def one_wrong_gradient(graph, inputs):
    """In a branch that starts at zero."""
    index = next(n for n, node in enumerate(graph.graph.nodes) if "layer2" in node.name and "conv1" in node.name)

    def forward(*arguments):
        weight = arguments[index]
        return graph.forward(*arguments[:index], 2 * weight - weight.detach(), *arguments[index + 1 :])

    return forward


def no_headers(graph, inputs):
    raise subprocess.CalledProcessError(1, ["gcc", "driver.c"])


@pytest.mark.parametrize(
    ("backend", "words"),
    [
        (wrong_loss, "the loss is not what eager PyTorch gives"),
        (one_wrong_gradient, "the gradient of backbone.layer2.0.conv1.weight is not"),
        (no_headers, "it needs a working C compiler and Python's headers"),
        (lambda graph, inputs: 1 / 0, "ZeroDivisionError: division by zero"),
    ],
)
def test_a_compiler_that_is_wrong_or_fails_is_named_once_and_left_out(backend, words, gaze_store, compile_with):
    tries = []
    compile_with(lambda *given: tries.append(1) or backend(*given))
    first, second = (start(gaze_store, compile=True, **SMALL) for _ in range(2))
    assert finish(first) == finish(second) == finish(start(gaze_store, **SMALL))
    (warning,) = first.fast_path.warnings
    assert words in warning and not second.fast_path.warnings and len(tries) == 1
    assert first.fast_path.parts == second.fast_path.parts == []


@pytest.mark.parametrize("backend", [wrong_loss, one_wrong_gradient])
def test_the_proof_still_tells_in_bf16(backend, gaze_store, compile_with):
    compile_with(backend)
    next((training := start(gaze_store, compile=True, train__precision="bf16", **SMALL)).steps())
    assert training.fast_path.parts == []


def test_a_fit_that_overflows_does_not_cost_the_next_one_its_compiled_code(gaze_store, graphs):
    broken, sound = (start(gaze_store, compile=True, **SMALL) for _ in range(2))
    broken.network.head.weight.detach().fill_(torch.inf)
    next(broken.steps()), next(sound.steps())
    assert "not finite" in broken.fast_path.warnings[0] and sound.fast_path.parts == ["torch.compile"]


def test_the_heads_backward_pass_stays_in_fp32(gaze_store, compile_with):
    products = []

    def record(graph, inputs):
        products.extend(
            node.meta["val"].dtype for node in graph.graph.nodes if node.target is torch.ops.aten.mm.default
        )
        return make_boxed_func(graph.forward)

    compile_with(aot_autograd(fw_compiler=lambda graph, inputs: make_boxed_func(graph.forward), bw_compiler=record))
    next(start(gaze_store, compile=True, train__precision="bf16", **SMALL).steps())
    assert products == [torch.float32] * 2


def test_by_default_a_cpu_never_compiles_and_nor_do_a_few_minutes_of_training(gaze_store, graphs):
    finish(start(gaze_store, compile=None, later_fits=1e9))
    assert not graphs and not fast_path._compiled
    assert not compiling_pays(5 * 60) and compiling_pays(3600)


class FolderCache:
    def __init__(self, folder):
        self.folder = folder

    def get(self, key):
        return (self.folder / key).read_bytes() if (self.folder / key).exists() else None

    def put(self, key, artifacts):
        (self.folder / key).write_bytes(artifacts)


@pytest.mark.slow
@pytest.mark.long
def test_inductor_passes_the_proof_and_a_second_machine_takes_its_code_from_the_first(gaze_store, tmp_path):
    def machine(name):
        command = [sys.executable, "-m", "tests.training.test_fast_path", gaze_store.path, tmp_path]
        own_disk = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / name)}
        return subprocess.check_output(command, cwd=Path(__file__).parents[2], env=own_disk, text=True).split()

    eager = finish(start(gaze_store, model__name="swint-ge"))[0][-1]  # with DropPath
    for name, hits in (("first", "0"), ("second", "1")):
        parts, found, loss = machine(name)
        assert (parts, found, float(loss)) == ("torch.compile", hits, pytest.approx(eager, rel=0.01))


if __name__ == "__main__":
    store, shared = map(Path, sys.argv[1:])
    training = start(Store(store), compile=True, compile_cache=FolderCache(shared), model__name="swint-ge")
    losses, _ = finish(training)
    print(*training.fast_path.parts, torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"], losses[-1])
