"""What `sweep`, `train` and `plan` do between their checks and their first training step."""

import logging
from dataclasses import replace

from facetasks.catalog import make_network
from facetasks.config import DEFAULT_BACKBONE
from facetasks.models.pretrained import weights_source
from facetasks.runtime.job import Job, Resources, choose_resources, require_room
from facetasks.runtime.ray.session import Session
from facetasks.search.setup import Setup
from facetasks.search.space.space import Configuration

log = logging.getLogger(__name__)


def check_networks(setup: Setup, configurations: list[Configuration]) -> None:
    """Fetch the starting weights once, and see that each network can be built from them."""
    checked = set()
    for recipe in (configuration.recipe for configuration in configurations):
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


def plan_job(setup: Setup, session: Session, most_fits: int) -> Job:
    resources, nodes = setup.run.resources, session.possible_nodes(setup.run.resources)
    share = choose_resources(resources, nodes, most_fits)
    require_room(resources, share, nodes, session.local)
    job = Job.of(setup, share, session.local)
    if session.local or not job.may_compile:  # one machine's workers share torch's cache on its disk
        return job
    from facetasks.runtime.ray.compile_cache import RayCompileCache  # only now may Ray be imported

    return replace(job, compile_cache=RayCompileCache())


def describe_resources(share: Resources, workers: int) -> str:
    each = f"{share.gpus:g} GPU" if share.gpus else f"{share.cpus:g} CPU{'s' * (share.cpus != 1)}"
    return each if workers == 1 else f"{workers} workers of {each}"
