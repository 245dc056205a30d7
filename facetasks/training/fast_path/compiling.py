"""Compile an architecture's loss, and hand the result to other machines."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from facetasks.models.torch_private import backward_without_autocast, fresh_compile_artifacts
from facetasks.network import Network
from facetasks.training.device import Worker, device_name
from facetasks.training.step import LossFunction, network_loss

# Res-Swin-GE on an H100 took 65 s with 16 cores, and saved 28%. These allow for a worker with fewer cores.
COMPILE_SECONDS = 120
SHARE_SAVED = 0.25  # of a step
RECOMPILE_LIMIT = 256  # architectures share the code after a graph break in a user's network; the default is 8


def compiling_pays(training_seconds: float) -> bool:
    return SHARE_SAVED * training_seconds > COMPILE_SECONDS


def compiled_loss() -> LossFunction:
    """For the networks of one architecture. It compiles at its first call."""
    # torch caches compiled code on the code object, and its guards ignore hooks. A copy keeps architectures apart.
    own_copy = FunctionType(network_loss.__code__.replace(), network_loss.__globals__)
    options: dict[str, Any] = {
        "fallback_random": True,  # drop the same paths as eager does
        "compile_threads": torch.get_num_threads(),  # else every worker starts a process for each of the node's cores
    }
    torch.compiler.config.recompile_limit = RECOMPILE_LIMIT
    compiled = torch.compile(own_copy, dynamic=False, options=options)

    def loss(network: Network, images: Tensor, targets: Tensor) -> Tensor:
        with backward_without_autocast():
            return compiled(network, images, targets)

    return loss


@contextmanager
def sharing_compiled_code(worker: Worker, architecture: str) -> Iterator[None]:
    """Fill this machine's cache with what another compiled, or else pass on what the block compiles."""
    if worker.compile_cache is None:
        yield
        return
    key = f"{architecture} {device_name(worker.device)}"
    if shared := worker.compile_cache.get(key):
        torch.compiler.load_cache_artifacts(shared)
    with fresh_compile_artifacts():
        yield
        if not shared and (saved := torch.compiler.save_cache_artifacts()):
            worker.compile_cache.put(key, saved[0])
