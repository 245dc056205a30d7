"""A sweep, from a space to its answer."""

import logging
from contextlib import ExitStack

from facetasks.report.console.progress import Progress
from facetasks.report.html.writing import report_on_sweep
from facetasks.report.summary import write_results
from facetasks.results.folder import HEARTBEAT_SECONDS, SweepFolder
from facetasks.results.retention import Retention
from facetasks.results.snapshot import Phase, Snapshot
from facetasks.runtime.background import repeating
from facetasks.runtime.driver import Driver
from facetasks.runtime.launch import check_networks, describe_resources, plan_job
from facetasks.runtime.ray.nodes import NodeWatch
from facetasks.runtime.ray.session import check_this_machine, ray_session
from facetasks.runtime.tracking.runs import changing_runs, sweep_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.search.setup import SEALED, Setup
from facetasks.search.space.space import Space
from facetasks.storage.locks import claim

log = logging.getLogger(__name__)


def run_sweep(space: Space, progress: Progress) -> Snapshot:
    """Train what the records lack. Whatever ends it, the folder is left whole and ready to resume."""
    check_this_machine(space.run)
    extremes = space.extremes()
    setup = Setup(space, extremes)
    held_out = {fold for fold, _ in setup.columns} | ({SEALED} if space.run.search.sealed else set())
    setup.require_unseen(extremes, sorted(held_out))
    folder = SweepFolder.of(space.run)
    with claim(folder.root):
        driver = Driver(setup, folder)
        has_work = driver.searcher.has_work()
        if has_work:
            check_networks(setup, extremes)
        tracker = Tracker(space.run, driver.id)
        retention = Retention(folder, space.run.search.keep_weights)
        progress.begin(driver.snapshot())
        phase: Phase = "failed"
        try:
            if has_work:
                _train(driver, tracker, retention, progress)
            phase = _outcome(driver)
        except KeyboardInterrupt:
            phase = "interrupted"
            log.info("Interrupted. Run the same command again to go on.")
            raise
        finally:
            snapshot = driver.snapshot(phase)
            folder.write_snapshot(snapshot)
            write_results(folder, snapshot)
            retention.prune(snapshot)
            progress.update(snapshot)
            if phase != "interrupted":  # a stopped job is killed within seconds
                report_on_sweep(folder, snapshot, setup.store)
            tracker.finish(sweep_runs(snapshot, folder, retention.kept(snapshot)))
    return snapshot


def _outcome(driver: Driver) -> Phase:
    if driver.giving_up:
        log.error("The sweep stopped early, because every fit fails in the same way.")
        return "failed"
    if driver.searcher.cut_short:
        return "out of budget"
    return "finished" if driver.searcher.table.ranking() else "failed"


def _train(driver: Driver, tracker: Tracker, retention: Retention, progress: Progress) -> None:
    folder, workers = driver.folder, driver.setup.run.resources.workers

    def publish() -> None:
        snapshot = driver.snapshot()
        folder.write_snapshot(snapshot)
        retention.prune(snapshot)

    with ExitStack() as stack:
        stack.enter_context(repeating(publish, 1, HEARTBEAT_SECONDS, f"Cannot write to {folder.root}; still trying."))
        session = stack.enter_context(ray_session(driver.setup.run))
        job = plan_job(driver.setup, session, most_fits=max(1, driver.searcher.fits_left()))
        driver.budget.gpus_per_fit = job.resources.gpus * workers
        nodes = NodeWatch(session, job)
        driver.count_slots = nodes.slots
        log.info(
            "Training up to %d at a time, each on %s.",
            nodes.slots().training,
            describe_resources(job.resources, workers),
        )
        stack.enter_context(progress.live())
        stack.enter_context(repeating(lambda: progress.update(driver.snapshot()), 0.5, 5, "Cannot show progress."))
        stack.enter_context(tracker.following(changing_runs(driver.snapshot, folder)))
        from facetasks.runtime.ray.tune import run_trials  # only now may Ray be imported

        run_trials(driver, job, session)
