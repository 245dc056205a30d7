"""`facetasks check`: try all that a sweep will need, on the driver and on every node."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from facetasks.models.pretrained import weights_source
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Record
from facetasks.runtime.checks.node import Problems, all_problems, check_storage, problems_of, require_disk_room
from facetasks.runtime.job import Job, fits_at_once
from facetasks.runtime.launch import plan_job, set_up
from facetasks.runtime.ray.cluster import name_of, on_a_worker, size_of, start_on
from facetasks.runtime.ray.mailbox import Mailbox
from facetasks.runtime.ray.nodes import answer_of
from facetasks.runtime.ray.session import Session, ray_session
from facetasks.runtime.tracking.trying import try_writing
from facetasks.search.setup import Setup
from facetasks.search.space.space import Space
from facetasks.storage.cache import PARTIAL
from facetasks.storage.location import Location, wrap_io_errors

NODE_SECONDS, COLLECTIVE_SECONDS = 1800, 180  # a node may have to download the data
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """What was tried in one place, and the remedy for each thing that failed."""

    place: str
    tried: list[str]
    problems: Problems

    def __str__(self) -> str:
        good = ", ".join(name for name in self.tried if name not in self.problems)
        if not self.problems:
            return f"{self.place}: ok ({good})"
        line = f"{self.place}: FAILED {', '.join(self.problems)}" + (f"; ok: {good}" if good else "")
        return "\n".join([line, *(f"  {name}: {remedy}" for name, remedy in self.problems.items())])


def check_all(space: Space) -> Iterator[Finding]:
    """Each as soon as it is known. It writes no sweep."""
    folder, set_ups = SweepFolder.of(space.run), list[Setup]()
    checks: dict[str, Callable[[], object]] = {
        "storage": partial(_check_own_storage, folder),
        "MLflow": partial(try_writing, space.run),  # only the driver writes there
        "data": lambda: set_ups.append(set_up(space)),
    }
    with ExitStack() as stack:
        stack.callback(folder.fits.root.remove_if_empty)
        yield (driver := Finding("The driver", list(checks), problems_of(checks)))
        if driver.problems.keys() & {"storage", "data"}:
            log.warning("The nodes are not tried until the driver has its storage and its data.")
            return
        session, marker = (
            stack.enter_context(ray_session(space.run)),
            folder.fits.root / f".{uuid.uuid4().hex}{PARTIAL}",
        )
        job = plan_job(set_ups[0], session, fits_at_once(set_ups[0]))
        marker.write(b"")
        stack.callback(marker.remove)
        found = []
        for finding in _on_nodes(session, job, marker, _fits_to_try(set_ups[0])):
            found.append(finding)
            yield finding
        if space.run.resources.workers > 1 and not any(finding.problems for finding in found):
            stack.callback(folder.root.remove_if_empty)
            yield _collective(session, job)


def _check_own_storage(folder: SweepFolder) -> None:
    if not folder.storage.is_local:
        with wrap_io_errors(folder.storage):
            folder.storage.require_bucket()
    check_storage(folder.fits.root)
    if folder.storage.is_local:
        require_disk_room(Path(folder.storage.url), 0, "set another storage")


def _fits_to_try(setup: Setup) -> list[Record]:
    """The base configuration's, and then one for each other set of starting weights."""
    by_weights = {}
    for configuration in reversed([setup.space.base, *setup.configurations]):
        recipe = configuration.recipe
        by_weights[weights_source(setup.task, recipe), recipe.model.start_from] = configuration
    ordered = sorted(by_weights.values(), key=lambda configuration: configuration is not setup.space.base)
    return [setup.fit(configuration, *setup.columns[0]) for configuration in ordered]


def _on_nodes(session: Session, job: Job, marker: Location, fits: list[Record]) -> Iterator[Finding]:
    cluster = session.cluster
    if not job.resources.workers_on(cluster.sizes()):
        log.info("Waiting for the cluster to add a node.")
        on_a_worker(job.resources, lambda: None)
        cluster.relist()
    nodes, give_up = dict(cluster.alive), time.monotonic() + NODE_SECONDS
    answers = {
        name: start_on(name, partial(all_problems, job, marker, fits, bool(job.resources.workers_on([size_of(node)]))))
        for name, node in nodes.items()
    }
    for name, answer in answers.items():
        yield Finding(name_of(nodes[name]), *answer_of(answer, max(1, give_up - time.monotonic())))


def _collective(session: Session, job: Job) -> Finding:
    from facetasks.runtime.ray.torch_trainer import try_collective  # only now may Ray be imported

    able = sum(bool(job.resources.workers_on([node])) for node in session.cluster.sizes())
    workers, mailbox = max(able, job.run.resources.workers), Mailbox(session.scratch, "check")
    checks = {"collective": partial(try_collective, job, mailbox, workers, COLLECTIVE_SECONDS)}
    return Finding(f"{workers} workers together", list(checks), problems_of(checks))
