"""Count a network's parameters and FLOPs, and time it."""

import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from facetasks.network import Network, predictions

FEWEST_RUNS, MOST_RUNS, ENOUGH_SECONDS = 5, 30, 0.5


@torch.no_grad()
def measure(network: Network, image_size: int, flip_test: bool = False) -> dict[str, float]:
    """For one face in fp32 on the CPU. The network is not fit to train afterwards."""
    network.requires_grad_(False).eval().to(memory_format=torch.channels_last)
    face = torch.full((1, 3, image_size, image_size), 0.5)
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # fused attention is not counted
        predictions(network, face, flip_test)
    return {
        "mparams": sum(parameter.numel() for parameter in network.parameters()) / 1e6,
        "gflops": counter.get_total_flops() / 1e9,
        "latency_ms": 1000 * _seconds(network, face, flip_test),
    }


def _seconds(network: Network, face: torch.Tensor, flip_test: bool) -> float:
    """The least of several runs, by the thread's own clock, so that a busy machine changes it little."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    runs: list[float] = []
    try:
        while len(runs) < FEWEST_RUNS or (len(runs) < MOST_RUNS and sum(runs) < ENOUGH_SECONDS):
            start = time.thread_time()
            predictions(network, face, flip_test)
            runs.append(time.thread_time() - start)
    finally:
        torch.set_num_threads(threads)
    return min(runs)
