"""Train one configuration on all the training data, on Ray Train, into a registered MODEL."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from facetasks.errors import TrainingFailed, UserError
from facetasks.models.card import find_model, read_weights, write_card
from facetasks.report.console.datasets import describe_evaluation
from facetasks.report.console.progress import print_epoch
from facetasks.report.summary import summarise
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Record
from facetasks.results.snapshot import Snapshot
from facetasks.runtime.launch import check_networks, describe_resources, plan_job
from facetasks.runtime.ray.mailbox import Mailbox
from facetasks.runtime.ray.nodes import NodeWatch
from facetasks.runtime.ray.session import Session, check_this_machine, ray_session
from facetasks.runtime.tracking.runs import Run, fit_run
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.search.setup import EVERYONE, Setup
from facetasks.search.space.space import Space
from facetasks.storage.locks import claim
from facetasks.versioning import digest

log = logging.getLogger(__name__)


def run_training(space: Space, sweep: Snapshot | None = None) -> str:
    """The space's base configuration, which `sweep` chose if it is given. A stage that is done is skipped."""
    check_this_machine(space.run)
    configuration, folder = space.base, SweepFolder.of(space.run)
    setup = Setup(space, [configuration])
    setup.require_unseen([configuration], [])
    record = setup.fit(configuration, EVERYONE, space.run.search.seeds[0])
    scores: dict[str, Any] = {}

    def runs() -> list[Run]:
        run = fit_run(record, folder, f"{space.run.name} model {record.config}", None, None)
        return [replace(run, metrics=run.metrics | {f"{name}_score": part["score"] for name, part in scores.items()})]

    with claim(folder.root):
        done = _already_trained(folder, record)
        if not done:
            check_networks(setup, [configuration])
        tracker = Tracker(space.run, digest("train", folder.root.url))
        if setup.store.manifest.synthetic:
            print("The data is synthetic: the model will know only drawn faces.")
        try:
            if done:
                print("This model is already trained.")
                record = done
            else:
                with ray_session(space.run) as session, tracker.following(runs):
                    for record in _train(setup, session, record):  # noqa: B020
                        print_epoch(record)
            if record.status != "finished":
                raise TrainingFailed(f"The training {record.status}, and saved no model. {record.error}")
            scores = _add_scores(setup, folder, record, sweep)
        finally:
            tracker.finish(runs())
        uri = tracker.register(record.key, folder.model, sweep.id if sweep else None)
    if "test" in scores:
        print(*describe_evaluation(scores["test"]), sep="\n")
    print(f"The model is in {folder.model}" + (f", and in MLflow as {uri}" if uri else ""))
    return folder.model.url


def _train(setup: Setup, session: Session, fit: Record) -> Iterator[Record]:
    from facetasks.runtime.ray.torch_trainer import fit_on_ray_train  # only now may Ray be imported

    job = plan_job(setup, session, most_fits=1)
    NodeWatch(session, job).check_new_nodes()
    log.info("Training on %s.", describe_resources(job.resources, setup.run.resources.workers))
    return fit_on_ray_train(job, fit, Mailbox(session.scratch, "train"))


def _already_trained(folder: SweepFolder, fit: Record) -> Record | None:
    try:
        place, card = find_model(folder.model.url)
        read_weights(place, card)
    except UserError:
        return None
    stored = folder.record(fit.key)
    return stored if stored and stored.status == "finished" and card["fit"]["key"] == fit.key else None


def _add_scores(setup: Setup, folder: SweepFolder, fit: Record, sweep: Snapshot | None) -> dict[str, Any]:
    """Only a sweep's winner is scored on the test set: settings that are still being chosen must not see it."""
    place, card = find_model(folder.model.url)
    best = summarise(sweep)["best"] if sweep else None
    if not (sweep and best and best["config"] == fit.config):
        return card["scores"]
    scores = dict(card["scores"])
    if sweep.data["fingerprint"] == fit.data_fingerprint:
        scores["sweep"] = {key: best[key] for key in ("score", "estimate", "interval", "baseline")}
    if "test" not in scores and len(setup.store.labels.rows_in("test")):
        from facetasks.inference.evaluate import evaluate
        from facetasks.training.saved_model import load_model

        scores["test"] = evaluate(load_model(place.url), str(setup.store.path))
    write_card(place, card | {"scores": scores})
    return scores
