"""A forward and backward pass as one CUDA graph, since small kernels take longer to launch than to run.

The graph is freed with its fit. Those of `torch.compile` would keep every fit's weights until the process ends.
"""

import weakref
from collections import defaultdict

import torch
from torch import Tensor, nn

from facetasks.models.torch_private import abandon_graph_pool
from facetasks.training.step import Backward

WARM_UP_PASSES = 2
MOST_OF_MEMORY = 0.5  # a graph keeps its memory, and the optimiser and scoring need their own
# cuBLAS has a workspace for each stream. Older torch keeps them all, and newer frees one with any graph of its stream.
_idle_streams: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


class CudaGraph:
    """Captures `backward` once, and replays it when called with inputs of the same shapes as `example`."""

    def __init__(self, backward: Backward, network: nn.Module, example: tuple[Tensor, ...]) -> None:
        self._inputs = [tensor.clone() for tensor in example]
        self._graph = torch.cuda.CUDAGraph()
        idle = _idle_streams[example[0].device]
        stream = idle.pop() if idle else torch.cuda.Stream(example[0].device)
        weakref.finalize(self, idle.append, stream)
        stream.wait_stream(torch.cuda.current_stream())
        pool = torch.cuda.graph_pool_handle()
        try:
            with torch.cuda.stream(stream):  # torch's own block would stay on this stream if the capture failed
                for _ in range(WARM_UP_PASSES):  # autotune and allocate workspaces before the capture
                    backward(*self._inputs)
                    network.zero_grad()
                with torch.cuda.graph(self._graph, pool, stream=stream, capture_error_mode="thread_local"):
                    self._loss = backward(*self._inputs)
        except Exception:
            _end_failed_capture(stream, pool)
            raise
        finally:
            torch.cuda.current_stream().wait_stream(stream)
        self._gradients = [(parameter, parameter.grad) for parameter in network.parameters()]
        network.zero_grad()

    def __call__(self, *inputs: Tensor) -> Tensor:
        for captured, tensor in zip(self._inputs, inputs, strict=True):
            captured.copy_(tensor)
        self._graph.replay()
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        return self._loss


def _end_failed_capture(stream: torch.cuda.Stream, pool: tuple[int, int]) -> None:
    """torch may leave its allocator and random generator capturing. Then no memory is freed, and dropout fails."""
    abandon_graph_pool(stream.device, pool)
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream, capture_error_mode="thread_local"):
        torch.zeros((), device=stream.device)  # a whole capture resets the generator


def has_room_for_graph() -> bool:
    """To be asked after an eager pass. One that takes half of the free memory has little to gain from a graph."""
    index = torch.cuda.current_device()
    allowed = torch.cuda.get_device_properties(index).total_memory * torch.cuda.get_per_process_memory_fraction(index)
    lasting = torch.cuda.memory_allocated()
    return torch.cuda.memory_reserved() - lasting <= MOST_OF_MEMORY * (allowed - lasting)
