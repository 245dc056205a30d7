"""Train one configuration on all the training data, on Ray Train, and save it as a MODEL."""

import json
import logging
from collections.abc import Callable

from facetasks.runtime.launch import check_weights, describe_share, plan_job
from facetasks.runtime.mailbox import Mailbox
from facetasks.runtime.mlflow_runs import Run, fit_run
from facetasks.runtime.nodes import NodeWatch
from facetasks.runtime.session import check_this_machine, ray_session
from facetasks.runtime.tracking import Tracker
from facetasks.search.claim import claim
from facetasks.search.folder import SweepFolder
from facetasks.search.records import Record
from facetasks.search.setup import EVERYONE, Setup
from facetasks.search.space import Space
from facetasks.versioning import digest

log = logging.getLogger(__name__)


def run_training(space: Space, on_epoch: Callable[[Record], None]) -> Record:
    """The space's base configuration. If its MODEL is already there, nothing is trained."""
    check_this_machine(space.run)
    configuration, folder = space.base, SweepFolder.of(space.run)
    setup = Setup(space, [configuration])
    record = setup.fit(configuration, EVERYONE, space.run.search.seeds[0])

    def runs() -> list[Run]:
        model = folder.model if record.status == "finished" else None
        return [fit_run(record, folder, f"{space.run.name} model {record.config}", None, model)]

    with claim(folder.root):
        stored = folder.record(record.key)
        done = stored if stored and stored.status == "finished" and _model_key(folder) == record.key else None
        if not done:
            check_weights(setup, [configuration])
        tracker = Tracker(space.run, digest("train", folder.root.url))
        if setup.store.manifest.synthetic:
            log.info("The data is synthetic: the model will know only drawn faces.")
        try:
            if done:
                log.info("This model is already trained.")
                record = done
                return record
            with ray_session(space.run) as session, tracker.following(runs):
                job = plan_job(setup, session, most_fits=1)
                NodeWatch(session, job).check_new_nodes()
                log.info("Training on %s.", describe_share(job.share, space.run.resources.workers))
                from facetasks.runtime.torch_trainer import fit_on_ray_train  # only now may Ray be imported

                for record in fit_on_ray_train(job, record, Mailbox(session.scratch, "train")):  # noqa: B020
                    on_epoch(record)
            return record
        finally:
            tracker.finish(runs())


def _model_key(folder: SweepFolder) -> str | None:
    try:
        return (
            json.loads((folder.model / "model.json").read())["fit"]["key"]
            if (folder.model / "model.safetensors").exists()
            else None
        )
    except (OSError, ValueError, KeyError):
        return None
