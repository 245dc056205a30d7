"""A Ray's nodes: which there are, which are going, and which have been set aside."""

import logging
import math
import time
from collections.abc import Callable, Set
from typing import Any

from facetasks.errors import UserError
from facetasks.runtime.job import Job, Node, Resources
from facetasks.runtime.ray.private import draining_nodes
from facetasks.search.failures import MEMORY_ADVICE

RELIST_SECONDS = 1
RayNode = dict[str, Any]  # as ray.nodes() gives them
log = logging.getLogger(__name__)


class Cluster:
    """Nodes go by Ray's ids."""

    def __init__(self) -> None:
        self._alive: dict[str, RayNode] = {}
        self._draining: set[str] = set()
        self._listed = -math.inf
        self.reasons: dict[str, str] = {}  # a sentence on each that is set aside

    @property
    def alive(self) -> dict[str, RayNode]:
        if time.monotonic() - self._listed > RELIST_SECONDS:
            self.relist()
        return self._alive

    def relist(self) -> None:
        import ray

        self._alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        self._draining, self._listed = draining_nodes(), time.monotonic()

    @property
    def unusable(self) -> set[str]:
        """Of those that are alive."""
        return self.alive.keys() & (self._draining | self.reasons.keys())

    @property
    def usable(self) -> set[str]:
        return self.alive.keys() - self.unusable

    def is_gone(self, node: str) -> bool:
        """Or about to be."""
        self.relist()
        return node not in self._alive or node in self._draining

    def sizes(self, without: Set[str] = frozenset()) -> list[Node]:
        """Of the usable nodes."""
        unwanted = self.unusable | without
        return [size_of(node) for name, node in self._alive.items() if name not in unwanted]

    def has_room(self, job: Job, without: Set[str] = frozenset()) -> bool:
        return job.resources.workers_on(self.sizes(without)) >= job.run.resources.workers

    def set_aside(self, node: str, why: str) -> None:
        if node not in self.reasons and node in self.alive:
            self.reasons[node] = f"The node {name_of(self._alive[node])} is set aside. {why}"
            log.warning(self.reasons[node])


def size_of(node: RayNode) -> Node:
    resources = node["Resources"]
    memory = resources.get("memory", 0) + resources.get("object_store_memory", 0)
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), memory)


def name_of(node: RayNode) -> str:
    """Several nodes may share a host."""
    return f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, id ...{node['NodeID'][-6:]})"


def own_node() -> str:
    import ray

    return ray.get_runtime_context().get_node_id()


def start_on(node: str, question: Callable[[], Any]) -> Any:
    """Returns Ray's reference to the answer."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # In a process that then ends: one that has started CUDA could no longer be held to one card.
    task: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(lambda: question())
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote()


def on_a_worker[Answer](share: Resources, question: Callable[[], Answer]) -> Answer:
    """Where a fit could run. That makes an autoscaler add a node, if there is none."""
    import ray

    task: Any = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_calls=1, max_retries=0)(lambda: question())
    try:
        return ray.get(task.remote())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise UserError(f"A worker died ({type(error).__name__}). If it lacked memory: {MEMORY_ADVICE}") from None
