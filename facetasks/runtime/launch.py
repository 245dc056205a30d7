"""What `sweep`, `train` and `plan` do between their checks and their first training step."""

import logging

from facetasks.config import DEFAULT_BACKBONE
from facetasks.pretrained import weights_source
from facetasks.runtime.job import Job, Share, choose_share, require_room
from facetasks.runtime.session import Session
from facetasks.search.setup import Setup
from facetasks.search.space import Configuration

log = logging.getLogger(__name__)


def check_weights(setup: Setup, configurations: list[Configuration]) -> None:
    """Fetch the starting weights once, and see that each fits its network."""
    checked = set()
    for recipe in (configuration.recipe for configuration in configurations):
        source = weights_source(setup.task, recipe)
        network = source, recipe.model.name, recipe.model.backbone
        if (source or recipe.model.backbone != DEFAULT_BACKBONE) and network not in checked:
            from facetasks.training.weights import (
                starting_weights,
            )  # loads torch, which a debug sweep is spared

            setup.task.network(recipe, setup.store.manifest, starting_weights(setup.task, recipe))
            checked.add(network)


def plan_job(setup: Setup, session: Session, most_fits: int) -> Job:
    resources, nodes = setup.run.resources, session.possible_nodes(setup.run.resources)
    share = choose_share(resources, nodes, most_fits)
    require_room(resources, share, nodes, session.local)
    return Job.of(setup, share, session.local)


def describe_share(share: Share, workers: int) -> str:
    each = f"{share.gpus:g} GPU" if share.gpus else f"{share.cpus:g} CPU{'s' * (share.cpus != 1)}"
    return each if workers == 1 else f"{workers} workers of {each}"
