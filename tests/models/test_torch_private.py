"""Each fails when a release of torch changes a private part that we use."""

import re
from contextlib import nullcontext

import pytest
import torch
import torch._inductor.codecache  # registers Inductor's kind of artifact
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.compiler._cache import CacheArtifactManager

from facetasks.models.torch_private import (
    ConvolutionGeometry,
    PrepackedConvolution,
    backward_without_autocast,
    compiler_error_cause,
    fresh_compile_artifacts,
)


def compiled_backward_dtypes(context):
    """Of the matrix products in the backward pass of an fp32 layer within a bf16 network."""
    dtypes = set()

    def record(graph, inputs):
        dtypes.update(node.meta["val"].dtype for node in graph.graph.nodes if node.target is torch.ops.aten.mm.default)
        return make_boxed_func(graph.forward)

    def head(inputs, weight):
        with torch.autocast("cpu", enabled=False):
            return (inputs @ weight).sum()

    backend = aot_autograd(fw_compiler=lambda graph, inputs: make_boxed_func(graph.forward), bw_compiler=record)
    with torch.autocast("cpu", torch.bfloat16), context:
        loss = torch.compile(head, backend=backend)(torch.ones(2, 3), torch.ones(3, 2, requires_grad=True))
    loss.backward()
    return dtypes


def test_a_compiled_fp32_layer_has_an_fp32_backward_pass():
    assert compiled_backward_dtypes(backward_without_autocast()) == {torch.float32}
    assert compiled_backward_dtypes(nullcontext()) == {torch.bfloat16}, "torch no longer needs to be told"


def test_only_what_a_block_compiled_is_saved_within_it():
    def saved_after(key):
        CacheArtifactManager.record_artifact("inductor", key, b"code")  # as Inductor does, but with no C++ compiler
        return torch.compiler.save_cache_artifacts()[1].inductor_artifacts

    with fresh_compile_artifacts():
        assert saved_after("earlier") == ["earlier"]
        with fresh_compile_artifacts():
            assert saved_after("within") == ["within"]
        assert saved_after("later") == ["earlier", "later"]


def test_a_compilers_own_error_is_unwrapped():
    with pytest.raises(RuntimeError) as raised:
        torch.compile(lambda x: x + 1, backend=lambda graph, inputs: 1 / 0)(torch.ones(1))
    assert isinstance(compiler_error_cause(raised.value), ZeroDivisionError)


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="this torch was built without CUDA")
@pytest.mark.parametrize("name", ["_cuda_endAllocateToPool", "_cuda_releasePool"])
def test_the_calls_that_abandon_a_graphs_pool_take_a_device_and_a_pool(name):
    assert re.match(rf"{name}\(\w+: [^,]*Int[^,]*, \w+: tuple\[[^)]*\]\) -> None", getattr(torch._C, name).__doc__)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch was built without oneDNN")
@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_a_prepacked_convolution_gives_what_torchs_own_does_and_reorders_once(bias):
    torch.manual_seed(0)
    geometry = ConvolutionGeometry(padding=(1, 2), stride=(2, 1), dilation=(1, 3), groups=2)
    layer = torch.nn.Conv2d(8, 16, 3, bias=bias, **geometry._asdict())
    prepacked, weights = PrepackedConvolution(layer.weight, layer.bias, geometry), []
    for maps in (torch.randn(2, 8, 12, 12), torch.randn(3, 8, 9, 14)):
        torch.testing.assert_close(prepacked(maps), layer(maps))
        weights.append(prepacked.weight)
    assert weights[0].is_mkldnn and weights[1] is weights[0]
