"""Compiled code, handed from node to node for as long as a job runs.

It is executable, so it goes through the job's own Ray and never through a storage that other people can write to.
"""

from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

TIMEOUT_SECONDS = 60


class _Artifacts:
    def __init__(self) -> None:
        self._by_key: dict[str, bytes] = {}

    def get(self, key: str) -> bytes | None:
        return self._by_key.get(key)

    def put(self, key: str, artifacts: bytes) -> None:
        self._by_key.setdefault(key, artifacts)


class RayCompileCache:
    """A `CompileCache` in an actor on the driver's node. If the actor is lost, each worker compiles for itself."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._actor: Any = ray.remote(_Artifacts).options(num_cpus=0, scheduling_strategy=here).remote()

    def get(self, key: str) -> bytes | None:
        with suppress(ray.exceptions.RayError):
            return ray.get(self._actor.get.remote(key), timeout=TIMEOUT_SECONDS)
        return None

    def put(self, key: str, artifacts: bytes) -> None:
        with suppress(ray.exceptions.RayError):
            ray.get(self._actor.put.remote(key, artifacts), timeout=TIMEOUT_SECONDS)
