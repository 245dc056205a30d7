"""Follow a cluster's nodes as they come and go."""

import math
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from facetasks.errors import UserError
from facetasks.runtime.job import Job
from facetasks.runtime.session import Session

RECOUNT_SECONDS = 2


class Slots(NamedTuple):
    training: int  # fits that today's nodes hold
    ordered: int  # with those that wait for a node


class NodeWatch:
    def __init__(self, session: Session, job: Job) -> None:
        import ray

        self.session, self.job = session, job
        self._checked = {ray.get_runtime_context().get_node_id()}
        self._counted, self._slots = -math.inf, Slots(1, 1)

    def slots(self) -> Slots:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self.check_new_nodes()
            resources = self.job.run.resources
            now, most = (
                self.job.share.workers_on(nodes) // resources.workers
                for nodes in (self.session.nodes(), self.session.possible_nodes(resources))
            )
            # Only a fit that waits makes an autoscaler add a node.
            waiting = min(most - now, max(now, 1)) if resources.max_nodes else 1
            self._slots = Slots(max(1, now), now if self.session.local else now + max(0, waiting))
            self._counted = time.monotonic()
        return self._slots

    def check_new_nodes(self) -> None:
        """Every node must see the sweep's folder and the data, or results would scatter and vanish with the nodes."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        run, marker = self.job.run, self.job.folder.root / f".probe-{secrets.token_hex(4)}"
        settings = {marker.url: f"storage={run.storage}", str(run.data): f"data={run.data}"}
        paths = [path for path in settings if Path(path).is_absolute()]
        new = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in self._checked]
        if not (paths and new):
            return

        @ray.remote
        def missing() -> list[str]:
            return [path for path in paths if not Path(path).exists()]

        marker.write(b"")
        try:
            pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in new)
            answers = [missing.options(num_cpus=0, scheduling_strategy=strategy).remote() for strategy in pinned]
            for node, answer in zip(new, answers, strict=True):
                with suppress(ray.exceptions.RayError):  # the node has just gone
                    for path in ray.get(answer, timeout=60):
                        raise UserError(
                            f"{settings[path]} is on this node's own disk: the node {node['NodeManagerHostname']} "
                            "cannot see it. Use s3://, or a folder that every node mounts."
                        )
                    self._checked.add(node["NodeID"])
        finally:
            marker.remove()
