"""A sweep, from a space to its answer."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache

import rich

from facetasks.report.console.progress import Progress, show_warnings
from facetasks.report.html.writing import report_on_sweep
from facetasks.report.summary import write_results
from facetasks.results.folder import HEARTBEAT_SECONDS, SweepFolder
from facetasks.results.snapshot import Phase, Snapshot
from facetasks.results.upkeep.retention import prune
from facetasks.results.versions import keep_as_version, require_not_started_from
from facetasks.results.writing import writing_to
from facetasks.runtime.background import repeating
from facetasks.runtime.job import fits_at_once
from facetasks.runtime.launch import Launch, describe_resources
from facetasks.runtime.pool.driver import Driver
from facetasks.runtime.pool.workers import Workers
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.run import Run
from facetasks.runtime.tracking.runs import changing_runs, sweep_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.search.history import History
from facetasks.search.setup import Setup

PRUNE_SECONDS = 10
INTERRUPTED = "Interrupted. Run the same command again to go on."
log = logging.getLogger(__name__)


@quiet_mlflow()
def run_sweep(setup: Setup, workers: Workers) -> Snapshot:
    """Train what the storage lacks, and print the answer. Whatever ends it, the folder is left ready to resume."""
    space, folder, progress = setup.space, SweepFolder.of(setup.run), Progress(rich.get_console(), workers.label)
    setup.require_unseen_by_sweep()
    show_warnings(setup.protocol_warnings())
    with writing_to(folder) as claims, ExitStack() as ray:
        launch = cache(lambda: ray.enter_context(workers.launching(setup, fits_at_once(setup))))
        history = History(setup, folder)
        tracker = Tracker(space.run, history.id)
        if setup.has_auto_precision and not setup.precision:
            launch()  # only the hardware can tell which fits these are
        driver = Driver(setup, history, claims)
        if has_work := driver.searcher.has_work():
            launch()
        begin(driver)
        progress.begin(driver.snapshot())
        phase: Phase = "failed"
        try:
            with ray.pop_all():
                if has_work:
                    _train(driver, workers, launch(), tracker, progress)
            driver.searcher.add_costs()
            phase = outcome(driver)
        except KeyboardInterrupt:
            phase = "interrupted"
            if not workers.label:  # a study says so once
                log.info(INTERRUPTED)
            raise
        finally:
            snapshot = conclude(driver, phase)
            progress.update(snapshot)
            if phase != "interrupted":  # a stopped job is killed within seconds
                report_on_sweep(folder, snapshot, setup.store)
            tracker.finish(sweep_runs(snapshot, folder))
    progress.end(snapshot)
    return snapshot


def begin(driver: Driver) -> None:
    """Nothing can refuse the sweep any more, so it takes the folder. Another question's answer is first put aside."""
    history = driver.history
    if history.to_keep:
        with_model = history.earlier is not None  # else it cannot be told whose model it is
        if with_model:
            require_not_started_from(driver.folder, {c.recipe.model.start_from for c in driver.setup.configurations})
        kept = keep_as_version(driver.folder, history.to_keep, with_model)
        log.warning(
            "The sweep that was in %s asked another question: %s. It is kept in %s, and this one is version %d.",
            *(driver.folder.root, history.differences(), kept.root, history.version),
        )
    driver.folder.write(driver.snapshot())


def conclude(driver: Driver, phase: Phase) -> Snapshot:
    snapshot = driver.snapshot(phase)
    manifest = driver.folder.write(snapshot)
    driver.claims.release_all()
    write_results(driver.folder, snapshot)
    prune(driver.folder, manifest, driver.claims)
    return snapshot


def outcome(driver: Driver) -> Phase:
    """Of a sweep that has no more fits to start."""
    if driver.giving_up:
        log.error("The sweep stopped early, because every fit fails in the same way.")
        return "failed"
    if driver.searcher.cut_short:
        return "out of budget"
    return "finished" if driver.searcher.table.ranking() else "failed"


def _train(driver: Driver, workers: Workers, launch: Launch, tracker: Tracker, progress: Progress) -> None:
    folder, job, workers_per_fit = driver.folder, launch.job, driver.setup.run.resources.workers
    pruned, runs = time.monotonic(), changing_runs(driver.snapshot, folder)

    def runs_while_ours() -> Iterator[Run]:
        for run in runs():
            folder.root.require_ours()  # a driver that wakes must not repeat its successor's runs
            yield run

    def publish() -> None:
        nonlocal pruned
        manifest = folder.write(driver.snapshot())
        if time.monotonic() - pruned > PRUNE_SECONDS:
            prune(folder, manifest, driver.claims)
            pruned = time.monotonic()

    driver.budget.gpus_per_fit = job.resources.gpus * workers_per_fit
    each = describe_resources(job.resources, workers_per_fit)
    log.info("%sTraining up to %d at a time, each on %s.", workers.label, launch.nodes.slots().training, each)
    with ExitStack() as stack:
        stack.enter_context(repeating(publish, 1, HEARTBEAT_SECONDS, f"Cannot write to {folder.root}; still trying."))
        stack.enter_context(progress.live())
        stack.enter_context(repeating(lambda: progress.update(driver.snapshot()), 0.5, 5, "Cannot show progress."))
        stack.enter_context(tracker.following(runs_while_ours))
        workers.run(driver, launch)
