"""Follow a cluster's nodes as they come and go."""

import logging
import math
import os
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from facetasks.errors import UserError
from facetasks.runtime.checks.node import Problems, gpu_problem_here, problems_on_joining
from facetasks.runtime.job import Job, last_line, refuse_gpu
from facetasks.runtime.ray.cluster import on_a_worker, own_node, size_of, start_on
from facetasks.runtime.ray.session import Session, described_nodes

RECOUNT_SECONDS, ANSWER_SECONDS = 2, 60
BAD_NODES_TO_GIVE_UP = 3  # with no good one. An autoscaler would go on replacing them
log = logging.getLogger(__name__)


class Slots(NamedTuple):
    """How many fits may run at once."""

    training: int  # fits that today's nodes hold
    ordered: int  # with those that wait for a node
    set_aside: tuple[str, ...] = ()  # a sentence on each node that is not counted


class NodeWatch:
    """Counts the slots, and checks each node when it joins."""

    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job, self._cluster = session, job, session.cluster
        self._checked: set[str] = set()
        self._checking: dict[str, Any] = {}
        self._counted, self._slots = -math.inf, Slots(1, 1)

    def slots(self) -> Slots:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._check_new_nodes(wait=0)
            resources = self.job.run.resources
            now, most = (
                self.job.resources.workers_on(nodes) // resources.workers
                for nodes in (self._cluster.sizes(), self.session.possible_nodes(resources))
            )
            # Only a fit that waits makes an autoscaler add a node.
            waiting = min(most - now, max(now, 1)) if resources.max_nodes else 1
            ordered = now if self.session.local else now + max(0, waiting)
            self._slots = Slots(max(1, now), ordered, tuple(self._cluster.reasons.values()))
            self._counted = time.monotonic()
        return self._slots

    def check_first_nodes(self) -> None:
        """A path that one of them cannot see is taken for a wrong setting, and not for a bad node."""
        self._check_new_nodes(wait=ANSWER_SECONDS, refuses="paths")

    def _check_new_nodes(self, wait: float, refuses: str = "") -> None:
        import ray

        with_usable_gpus = self.session.nodes_with_usable_gpus
        for node in self._cluster.usable - self._checked:
            self._checked.add(node)
            has_gpus = bool(self.job.resources.gpus and size_of(self._cluster.alive[node]).gpus)
            is_own, asks_gpus = node == own_node(), has_gpus and node not in with_usable_gpus
            if asks_gpus or not is_own:
                question = partial(problems_on_joining, self.job, is_own, asks_gpus, not wait)
                self._checking[node] = start_on(node, question)
        answers = list(self._checking.values())
        ready = ray.wait(answers, num_returns=len(answers), timeout=wait)[0] if answers else []
        for node in [node for node, answer in self._checking.items() if answer in ready]:
            _, problems = answer_of(self._checking.pop(node))
            if refuses in problems:
                raise UserError(problems[refuses])
            if problems and not self._cluster.is_gone(node):
                self._cluster.set_aside(node, " ".join(problems.values()))
            elif self.job.resources.gpus:
                with_usable_gpus.add(node)
        self._require_a_good_node()

    def _require_a_good_node(self) -> None:
        reasons, resources = self._cluster.reasons, self.job.run.resources
        bad = len(reasons.keys() & self._cluster.alive.keys())  # each keeps one of the autoscaler's places
        may_grow = (
            not self.session.local
            and len(reasons) < BAD_NODES_TO_GIVE_UP
            and self.job.resources.workers_on(described_nodes(resources)[bad:]) >= resources.workers
        )
        if bad and not (may_grow or self._cluster.has_room(self.job)):
            raise UserError("\n  ".join(["No node is left that can train:", *reasons.values()]))

    def auto_precision(self) -> str:
        """What `train.precision=auto` stands for: bf16 only if every node that may train has it."""
        known, on_gpu = self.session.auto_precisions, bool(self.job.resources.gpus)
        if on_gpu not in known:
            known[on_gpu] = self._ask_precision()
        return known[on_gpu]

    def _ask_precision(self) -> str:
        import ray

        wanted = self.job.resources
        question = partial(_precision_here, bool(wanted.gpus))
        if self.session.local and not wanted.gpus and "torch" in sys.modules:
            return question()[0]
        found: list[tuple[str, str | None, str]] = []
        able = [
            name for name, node in self._cluster.alive.items() if node["Resources"].get("GPU" if wanted.gpus else "CPU")
        ]
        for answer in [start_on(node, question) for node in able]:
            with suppress(ray.exceptions.RayError):  # the node has just gone
                found.append(ray.get(answer, timeout=ANSWER_SECONDS))
        if not found:
            log.info("Waiting for the cluster to add a node.")
            found.append(on_a_worker(wanted, question))
        if all(problem for _, problem, _ in found):
            refuse_gpu(*found[0][1:])
        return max(precision for precision, _, _ in found)  # bf16 comes first in the alphabet


def answer_of(checks: Any, seconds: float | None = None) -> tuple[list[str], Problems]:
    """What a node has tried and what it found, given Ray's reference to that."""
    import ray

    try:
        return ray.get(checks, timeout=seconds)
    except ray.exceptions.GetTimeoutError:
        return [], {"answer": "It gave none in time. Look for a disk, a download or a GPU that hangs."}
    except ray.exceptions.RayError as error:
        cause = last_line(error)
        return [], {"answer": f"Its checks did not run: {cause} See that it is up, and has the driver's facetasks."}


def _precision_here(on_gpu: bool) -> tuple[str, str | None, str]:
    """With what is wrong with this host's GPUs, and its name."""
    import torch

    from facetasks.training.device import Worker, resolve_precision

    host = os.uname().nodename
    if not on_gpu:
        return resolve_precision("auto", Worker(device=torch.device("cpu"))), None, host
    if problem := gpu_problem_here():
        return "", problem, host
    precisions = []
    for index in range(torch.cuda.device_count()):
        with torch.cuda.device(index):
            precisions.append(resolve_precision("auto", Worker(device=torch.device("cuda"))))
    return max(precisions), None, host
