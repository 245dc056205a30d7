"""What `sweep`, `train` and `plan` do between their checks and their first training step."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from facetasks.catalog import make_network, open_data
from facetasks.config import DEFAULT_BACKBONE
from facetasks.models.pretrained import weights_source
from facetasks.results.folder import SweepFolder
from facetasks.runtime.job import Job, Resources, choose_resources, require_room
from facetasks.runtime.ray.nodes import NodeWatch
from facetasks.runtime.ray.session import Session, check_this_machine, ray_session
from facetasks.search.setup import OpenStore, Setup
from facetasks.search.space.space import Configuration, Space
from facetasks.storage.location import wrap_io_errors

log = logging.getLogger(__name__)


def set_up(space: Space, open_store: OpenStore = open_data) -> Setup:
    """Check all that needs neither Ray nor the folder's lock."""
    check_this_machine(space.run)
    folder = SweepFolder.of(space.run)
    with wrap_io_errors(folder.root):
        earlier = folder.manifest()
    return Setup(space, space.extremes(), earlier.data if earlier else None, open_store)


def check_networks(setup: Setup, configurations: list[Configuration]) -> None:
    """Fetch the starting weights once, and see that each network can be built from them."""
    checked = set()
    for recipe in (configuration.recipe for configuration in configurations if setup.costs.admits(configuration)):
        model, source = recipe.model, weights_source(setup.task, recipe)
        # A MODEL must fit the whole network, and pretrained weights only the backbone.
        network = model.model_dump_json() if model.start_from else (source, model.name, model.backbone, model.network)
        if network in checked or not (
            source or model.start_from or model.network or model.backbone != DEFAULT_BACKBONE
        ):
            continue  # a debug sweep is spared loading torch here
        from facetasks.models.weights import starting_weights
        from facetasks.training.saved_model import start_from

        built = make_network(setup.task, recipe, setup.store.manifest, starting_weights(setup.task, recipe))
        if model.start_from:
            start_from(built, recipe, setup.store.manifest)
        checked.add(network)


@dataclass(frozen=True)
class Launch:
    """A Ray that is ready for a run's fits."""

    session: Session
    job: Job
    nodes: NodeWatch


@contextmanager
def launching(setup: Setup, most_fits: int, shared: Session | None = None) -> Iterator[Launch]:
    """All that can still refuse the run does so here. `most_fits` share a node's cores."""
    check_networks(setup, setup.configurations)
    with nullcontext(shared) if shared else ray_session(setup.run) as session:
        job = plan_job(setup, session, most_fits)
        nodes = NodeWatch(session, job)
        if setup.has_auto_precision and not setup.precision:
            setup.precision = nodes.auto_precision()
        nodes.check_first_nodes()
        yield Launch(session, job, nodes)


def plan_job(setup: Setup, session: Session, most_fits: int) -> Job:
    resources, nodes = setup.run.resources, session.possible_nodes(setup.run.resources)
    share = choose_resources(resources, nodes, most_fits)
    require_room(resources, share, nodes, session.local)
    job = Job.of(setup, share, session.local)
    # One machine's workers share torch's cache on its disk.
    return job if session.local or not job.may_compile else replace(job, compile_cache=session.compile_cache)


def describe_resources(share: Resources, workers: int) -> str:
    cpus = "1 CPU" if share.cpus == 1 else f"{share.cpus:g} CPUs"
    each = f"{share.gpus:g} GPU" if share.gpus else cpus
    return each if workers == 1 else f"{workers} workers of {each}"
