"""A sweep, from a space to its answer."""

import logging
import time
from contextlib import ExitStack
from functools import cache

from facetasks.report.console.progress import Progress
from facetasks.report.html.writing import report_on_sweep
from facetasks.report.summary import write_results
from facetasks.results.folder import HEARTBEAT_SECONDS, SweepFolder
from facetasks.results.records import SEALED
from facetasks.results.retention import prune
from facetasks.results.snapshot import Phase, Snapshot
from facetasks.results.versions import keep_as_version, require_not_started_from
from facetasks.results.writing import writing_to
from facetasks.runtime.background import repeating
from facetasks.runtime.driver import Driver
from facetasks.runtime.job import fits_at_once
from facetasks.runtime.launch import Launch, describe_resources, launching, set_up
from facetasks.runtime.tracking.runs import changing_runs, sweep_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.search.history import History
from facetasks.search.space.space import Space

PRUNE_SECONDS = 10
log = logging.getLogger(__name__)


def run_sweep(space: Space, progress: Progress) -> Snapshot:
    """Train what the storage lacks. Whatever ends it, the folder is left whole and ready to resume."""
    setup, folder = set_up(space), SweepFolder.of(space.run)
    held_out = {fold for fold, _ in setup.columns} | ({SEALED} if space.run.search.sealed else set())
    setup.require_unseen(setup.configurations, sorted(held_out))
    with writing_to(folder) as claims, ExitStack() as ray:
        launch = cache(lambda: ray.enter_context(launching(setup, fits_at_once(setup))))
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
                    _train(driver, launch(), tracker, progress)
            phase = outcome(driver)
        except KeyboardInterrupt:
            phase = "interrupted"
            log.info("Interrupted. Run the same command again to go on.")
            raise
        finally:
            snapshot = conclude(driver, phase)
            progress.update(snapshot)
            if phase != "interrupted":  # a stopped job is killed within seconds
                report_on_sweep(folder, snapshot, setup.store)
            tracker.finish(sweep_runs(snapshot, folder))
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


def _train(driver: Driver, launch: Launch, tracker: Tracker, progress: Progress) -> None:
    folder, job, workers = driver.folder, launch.job, driver.setup.run.resources.workers
    pruned = time.monotonic()

    def publish() -> None:
        nonlocal pruned
        manifest = folder.write(driver.snapshot())
        if time.monotonic() - pruned > PRUNE_SECONDS:
            prune(folder, manifest, driver.claims)
            pruned = time.monotonic()

    driver.budget.gpus_per_fit = job.resources.gpus * workers
    driver.count_slots = launch.nodes.slots
    each = describe_resources(job.resources, workers)
    log.info("Training up to %d at a time, each on %s.", launch.nodes.slots().training, each)
    with ExitStack() as stack:
        stack.enter_context(repeating(publish, 1, HEARTBEAT_SECONDS, f"Cannot write to {folder.root}; still trying."))
        stack.enter_context(progress.live())
        stack.enter_context(repeating(lambda: progress.update(driver.snapshot()), 0.5, 5, "Cannot show progress."))
        stack.enter_context(tracker.following(changing_runs(driver.snapshot, folder)))
        from facetasks.runtime.ray.tune import run_trials  # only now may Ray be imported

        run_trials(driver, job, launch.session)
