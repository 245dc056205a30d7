"""Every use of torch's private parts, each with what it buys. tests/models/test_torch_private.py guards them."""

from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor


def backward_without_autocast() -> AbstractContextManager[Any]:
    """Around a compiled forward pass. It keeps the gradients of fp32 layers in fp32, as they are in eager mode.

    By default `torch.compile` assumes that the backward pass runs under the forward pass's autocast.
    """
    return torch._functorch.config.patch(backward_pass_autocast="off")


def fresh_compile_artifacts() -> AbstractContextManager[None]:
    """Within it, `torch.compiler.save_cache_artifacts` gives only what the block compiled.

    Without it, each architecture that a worker shares would carry all its earlier ones.
    """
    from torch.compiler._cache import CacheArtifactManager

    return CacheArtifactManager.with_fresh_cache()


def compiler_error_cause(error: Exception) -> Exception:
    """What a compiler raised, without torch's wrapper, so that a missing C compiler can be named as such."""
    return getattr(error, "inner_exception", error)


def abandon_graph_pool(device: torch.device, pool: tuple[int, int]) -> None:
    """After a CUDA graph's capture has failed. Until then, the allocator hands no memory back to the card."""
    with suppress(RuntimeError):  # the capture never began, or torch has ended it
        torch._C._cuda_endAllocateToPool(device.index, pool)
        torch._C._cuda_releasePool(device.index, pool)


class ConvolutionGeometry(NamedTuple):
    """The arguments of `nn.Conv2d` of the same names, in the order in which oneDNN's operators take them."""

    padding: tuple[int, ...] = (0, 0)
    stride: tuple[int, ...] = (1, 1)
    dilation: tuple[int, ...] = (1, 1)
    groups: int = 1


class PrepackedConvolution:
    """A 2D convolution for inference on a CPU, by the oneDNN operators that `torch.compile` uses.

    It reorders its weights once. Eager torch reorders them at every call, and compiling needs a C++ compiler.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, geometry: ConvolutionGeometry) -> None:
        self.weight, self.bias, self.geometry = weight, bias, geometry

    def __call__(self, maps: Tensor) -> Tensor:
        onednn = torch.ops.mkldnn
        if not self.weight.is_mkldnn:  # the best layout depends on the input's shape
            self.weight = onednn._reorder_convolution_weight(self.weight, *self.geometry, maps.shape)
        maps = maps.contiguous(memory_format=torch.channels_last)
        return onednn._convolution_pointwise(maps, self.weight, self.bias, *self.geometry, "none", [], "")
