"""Train one configuration on all the training data, into a registered MODEL."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from facetasks.catalog import open_data
from facetasks.config import RunSettings
from facetasks.errors import TrainingFailed
from facetasks.models.card import find_model, write_card
from facetasks.report.answer import failure_lines
from facetasks.report.console.datasets import describe_evaluation
from facetasks.report.console.progress import print_epoch, show_warnings
from facetasks.report.names import configuration_name, show
from facetasks.report.summary import summarise
from facetasks.results.claims import Claims
from facetasks.results.folder import SweepFolder
from facetasks.results.records import EVERYONE, Record
from facetasks.results.snapshot import Snapshot
from facetasks.results.versions import find_trained, place_model, require_not_started_from
from facetasks.results.writing import writing_to
from facetasks.runtime.launch import Launch, describe_resources
from facetasks.runtime.pool.pool import AnyDriver
from facetasks.runtime.pool.single import SingleDriver
from facetasks.runtime.pool.workers import Workers
from facetasks.runtime.ray.session import check_this_machine
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.run import Run
from facetasks.runtime.tracking.runs import train_run
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.search.from_sweep import space_of_configuration
from facetasks.search.setup import OpenStore, Setup
from facetasks.search.space.space import Space
from facetasks.storage.location import Location

PRECISIONS = ("bf16", "fp16", "fp32")
DESCRIBED = ("model.name", "model.network", "model.image_size", "train.epochs", "train.lr")
log = logging.getLogger(__name__)


class RayTrainWorkers(Workers):
    """Those of the `train` command, whose fit runs under Ray Train unless a setting says otherwise."""

    def run(self, driver: AnyDriver, launch: Launch) -> None:
        run = launch.job.run
        resources = run.resources.model_copy(update={"ray_train": run.resources.ray_train is not False})
        job = replace(launch.job, run=run.model_copy(update={"resources": resources}))
        super().run(driver, replace(launch, job=job))


def set_up_training(space: Space, sweep: Snapshot | None, open_store: OpenStore = open_data) -> Setup:
    """For the space's base configuration, which is one of `sweep`'s if that is given."""
    check_this_machine(space.run)
    setup = Setup(space, [space.base], sweep.data if sweep else None, open_store)
    setup.require_unseen(setup.configurations, [])
    return setup


@quiet_mlflow()
def run_training(
    setup: Setup,
    sweep: Snapshot | None,
    source: str,
    overrides: Mapping[str, Any],
    config: str | None,
    workers: Workers,
) -> str:
    """Returns the MODEL's path. A stage that is done is skipped. `source`, `overrides` and `config` are as typed."""
    space, label = setup.space, workers.label
    configuration, folder = space.base, _folder_for(space, sweep)
    require_not_started_from(folder, [configuration.recipe.model.start_from])
    column = EVERYONE, space.run.search.seeds[0]
    record = setup.fit(configuration, *column)
    print(label + "\n".join(_what_is_trained(setup, record, sweep)), flush=True)
    scores: dict[str, Any] = {}

    def run() -> Run:
        claims.require_lock()  # a driver that wakes must not repeat its successor's run
        return train_run(record, folder.fits, setup, sweep, scores)

    def on_report(report: Record) -> None:
        nonlocal record
        record = report
        print_epoch(record, label)

    with writing_to(folder) as claims:
        if not setup.costs.admits(configuration):
            raise setup.costs.refusal()
        tracker = Tracker(space.run, sweep_id=None)
        # A model stands alone, so for `auto` one of any precision will do.
        keys = {key for precision in PRECISIONS for key in setup.keys(configuration, [column], precision)[0]}
        if model := find_trained(folder, keys):
            print(f"{label}This model is already trained.")
        else:
            try:
                with tracker.following(lambda: [run()] if record.started else []):
                    model = _train(setup, folder, claims, workers, on_report)
            finally:
                if record.started and not model:
                    tracker.finish([run()])
        if model is None:
            arguments = [source, *(f"{key}={show(value)}" for key, value in overrides.items() if key != "tracking_uri")]
            arguments += ["--config", config] if config else []
            lines = failure_lines(record, folder.fits, arguments) if record.status == "failed" else []
            raise TrainingFailed(
                "\n".join([f"The training {record.status}, and saved no model. {record.error}", *lines])
            )
        place_model(model, folder)
        claims.release_all()
        record = _record_of(folder, record)
        scores = _add_scores(setup, folder, record, sweep)
        uri = tracker.register(run(), folder.model, sweep.id if sweep else None)
    if "test" in scores:
        print(label + "\n".join(describe_evaluation(scores["test"])))
    print(f"{label}The model is in {folder.model}" + (f", and in MLflow as {uri}" if uri else ""))
    return folder.model.url


def train_winner_if_asked(run: RunSettings, sweep: Snapshot, workers: Workers) -> None:
    if run.search.train_winner and sweep.table().ranking():
        space, origin = space_of_configuration(sweep.path, {}, same_run=run)
        run_training(set_up_training(space, origin), origin, sweep.path, {}, None, workers)


def _folder_for(space: Space, sweep: Snapshot | None) -> SweepFolder:
    """An earlier version's model lies with that version."""
    folder = SweepFolder.of(space.run)
    origin = SweepFolder.at(Location(sweep.path)) if sweep else folder
    return origin if origin.latest == folder else folder


def _what_is_trained(setup: Setup, fit: Record, sweep: Snapshot | None) -> list[str]:
    rows = {row.id: row for row in sweep.rows} if sweep else {}
    if sweep and fit.config in rows:
        role = "the winner" if _is_winner(fit, sweep) else "a configuration"
        what = f"{role} of {sweep.path}, {configuration_name(rows[fit.config])}"
    elif sweep:
        what = f"a configuration of {sweep.path} with your changes"
    else:
        what = "the space's base values"
        if setup.space.dimensions:
            what += ", and not a sweep's winner"
    settings = " ".join(f"{key}={show(fit.settings[key])}" for key in DESCRIBED if fit.settings[key] is not None)
    lines = [f"Training {what} ({fit.config}).", f"  {settings}, on {len(setup.store.labels.rows_in('train'))} faces."]
    if sweep and fit.config in rows and (other := _unlike_the_sweep(setup, fit, sweep)):
        lines.append(f"The sweep had {other}, so its score says nothing of this model.")
    if setup.store.manifest.synthetic:
        lines.append("The data is synthetic: the model will know only drawn faces.")
    return lines


def _is_winner(fit: Record, sweep: Snapshot) -> bool:
    return sweep.has_answer and [sweep.rows[row].id for row in sweep.table().ranking()[:1]] == [fit.config]


def _unlike_the_sweep(setup: Setup, fit: Record, sweep: Snapshot) -> str | None:
    """The same settings may name other files by now."""
    if sweep.data["fingerprint"] != setup.store.manifest.fingerprint:
        return "other data"
    keys = [cell.key for cell in sweep.cells if cell.config == fit.config]
    swept = SweepFolder.at(Location(sweep.path)).fits.records(keys).values()
    if any(record.starting_weights != fit.starting_weights for record in swept):
        return "other starting weights or code"
    return None


def _train(
    setup: Setup, folder: SweepFolder, claims: Claims, workers: Workers, on_report: Callable[[Record], None]
) -> Location | None:
    """Where the MODEL is, if the fit finished."""
    configuration, column = setup.space.base, (EVERYONE, setup.run.search.seeds[0])
    with workers.launching(setup, most_fits=1) as launch:
        fit, (keys,) = setup.fit(configuration, *column), setup.keys(configuration, [column])

        def may_start() -> bool | None:
            if not claims.take(fit.key):
                show_warnings([f"{workers.label}Waiting for another run, which is training the same model."])
                return False
            if find_trained(folder, keys):
                return None
            folder.fits.rename_checkpoint(keys.earlier, fit.key)
            resources = describe_resources(launch.job.resources, setup.run.resources.workers)
            log.info("%sTraining on %s.", workers.label, resources)
            return True

        workers.run(driver := SingleDriver(fit, on_report, may_start, claims.require_lock), launch)
    return folder.fits.weights(fit.key) if driver.work.status == "finished" else find_trained(folder, keys)


def _record_of(folder: SweepFolder, order: Record) -> Record:
    """A model is not trained again for the sake of a lost record."""
    about = find_model(folder.model.url)[1]["fit"]
    stored = folder.fits.record(about["key"])
    if stored and stored.status == "finished":
        return stored.replace(config=order.config, settings=order.settings)
    return order.replace(key=about["key"], status="finished", precision=about["precision"])


def _add_scores(setup: Setup, folder: SweepFolder, fit: Record, sweep: Snapshot | None) -> dict[str, Any]:
    """Only a sweep's winner is scored on the test set: settings that are still being chosen must not see it."""
    place, card = find_model(folder.model.url)
    if not (sweep and _is_winner(fit, sweep)):
        return card["scores"]
    scores, best = dict(card["scores"]), summarise(sweep)["best"]
    # A new card is a new version in MLflow's registry, so another estimate from the same score makes none.
    is_noted = "sweep" in scores and math.isclose(scores["sweep"]["score"], best["score"])
    if not (is_noted or _unlike_the_sweep(setup, fit, sweep)):
        scores["sweep"] = {key: best[key] for key in ("score", "estimate", "interval", "baseline")}
    if "test" not in scores and len(setup.store.labels.rows_in("test")):
        from facetasks.inference.evaluate import evaluate
        from facetasks.training.saved_model import load_model

        scores["test"] = evaluate(load_model(place.url), str(setup.store_for(setup.space.base.recipe).path))
    if scores != card["scores"]:
        write_card(place, card | {"scores": scores})
    return scores
