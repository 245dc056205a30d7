"""Follow a cluster's nodes as they come and go."""

import logging
import math
import os
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from facetasks.errors import UserError
from facetasks.runtime.job import Job, refuse_gpu
from facetasks.runtime.ray.session import Session

RECOUNT_SECONDS = 2
RayNode = dict[str, Any]  # as ray.nodes() gives them
log = logging.getLogger(__name__)


class Slots(NamedTuple):
    """How many fits may run at once."""

    training: int  # fits that today's nodes hold
    ordered: int  # with those that wait for a node


class NodeWatch:
    """Counts the slots, and checks each node when it joins."""

    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job = session, job
        self._checked: set[str] = set()
        self._counted, self._slots = -math.inf, Slots(1, 1)

    def slots(self) -> Slots:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self.check_new_nodes()
            resources = self.job.run.resources
            now, most = (
                self.job.resources.workers_on(nodes) // resources.workers
                for nodes in (self.session.nodes(), self.session.possible_nodes(resources))
            )
            # Only a fit that waits makes an autoscaler add a node.
            waiting = min(most - now, max(now, 1)) if resources.max_nodes else 1
            self._slots = Slots(max(1, now), now if self.session.local else now + max(0, waiting))
            self._counted = time.monotonic()
        return self._slots

    def check_new_nodes(self) -> None:
        import ray

        new = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in self._checked]
        if not new:
            return
        others = [node for node in new if node["NodeID"] != ray.get_runtime_context().get_node_id()]
        usable = self.session.nodes_with_usable_gpus
        unasked = (node for node in new if self.job.resources.gpus and node["NodeID"] not in usable)
        with_gpus = [node for node in unasked if node["Resources"].get("GPU")]
        silent = self._check_paths(others) | _ask(with_gpus, _gpu_problem, refuse_gpu)
        usable |= {node["NodeID"] for node in with_gpus} - silent
        self._checked |= {node["NodeID"] for node in new} - silent

    def auto_precision(self) -> str:
        """What `train.precision=auto` stands for: bf16 only if every node that may train has it."""
        known, on_gpu = self.session.auto_precisions, bool(self.job.resources.gpus)
        if on_gpu not in known:
            known[on_gpu] = self._ask_precision()
        return known[on_gpu]

    def _ask_precision(self) -> str:
        import ray

        wanted = self.job.resources

        def question() -> tuple[str, str | None, str]:
            return _precision_here(bool(wanted.gpus))

        if self.session.local and not wanted.gpus and "torch" in sys.modules:
            return question()[0]
        found: list[tuple[str, str | None, str]] = []
        able = [
            node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU" if wanted.gpus else "CPU")
        ]
        _ask(able, question, lambda answer, _: found.append(answer))
        if not found:
            log.info("Waiting for the cluster to add a node.")
            task: Any = ray.remote(num_cpus=wanted.cpus, num_gpus=wanted.gpus, max_calls=1)(question)
            found.append(ray.get(task.remote()))
        for _, problem, host in found:
            refuse_gpu(problem, host)
        return max(precision for precision, _, _ in found)  # bf16 comes first in the alphabet

    def _check_paths(self, nodes: list[RayNode]) -> set[str]:
        """Every node must see the sweep's folder and the data, or results would scatter and vanish with the nodes."""
        run, marker = self.job.run, self.job.folder.root / f".probe-{secrets.token_hex(4)}"
        settings = {marker.url: f"storage={run.storage}", str(run.data): f"data={run.data}"}
        paths = [path for path in settings if Path(path).is_absolute()]
        if not (paths and nodes):
            return set()

        def refuse(missing: list[str], host: str) -> None:
            if missing:
                raise UserError(
                    f"{settings[missing[0]]} is on this node's own disk: the node {host} "
                    "cannot see it. Use s3://, or a folder that every node mounts."
                )

        marker.write(b"")
        try:
            return _ask(nodes, lambda: [path for path in paths if not Path(path).exists()], refuse)
        finally:
            marker.remove()


def _gpu_problem() -> str | None:
    """Ray counts every card that the driver knows, whether or not torch can use it."""
    from facetasks.training.gpu import gpu_problem

    return gpu_problem(every_card=True)


def _precision_here(on_gpu: bool) -> tuple[str, str | None, str]:
    """With what is wrong with this host's GPUs, and its name."""
    import torch

    from facetasks.training.device import Worker, resolve_precision

    host = os.uname().nodename
    if not on_gpu:
        return resolve_precision("auto", Worker(device=torch.device("cpu"))), None, host
    if problem := _gpu_problem():
        return "", problem, host
    precisions = []
    for index in range(torch.cuda.device_count()):
        with torch.cuda.device(index):
            precisions.append(resolve_precision("auto", Worker(device=torch.device("cuda"))))
    return max(precisions), None, host


def _ask[Answer](
    nodes: list[RayNode], question: Callable[[], Answer], judge: Callable[[Answer, str], None]
) -> set[str]:
    """Judge each node's answer, given with its host's name. Return the ids of those that gave none."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # In a process that then ends: one that has started CUDA could no longer be held to one card.
    task: Any = ray.remote(num_cpus=0, max_calls=1)(question)
    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [task.options(scheduling_strategy=strategy).remote() for strategy in pinned]
    silent = set()
    for node, answer in zip(nodes, answers, strict=True):
        try:
            judge(ray.get(answer, timeout=60), node["NodeManagerHostname"])
        except ray.exceptions.RayError:  # the node has just gone
            silent.add(node["NodeID"])
    return silent
