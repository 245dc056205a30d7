"""One fit in the calling process, with no Ray and no MLflow, so that a debugger sees all of it."""

import tempfile
from dataclasses import replace

from facetasks.errors import UserError, suggest
from facetasks.report.console.progress import show_warnings
from facetasks.results.records import EVERYONE, SEALED, Record
from facetasks.results.snapshot import Snapshot
from facetasks.runtime.fit import FitRun, take_resources
from facetasks.runtime.job import Job, choose_resources, fits_at_once, require_room
from facetasks.runtime.ray.session import this_machine
from facetasks.search.setup import Setup
from facetasks.search.space.space import Space


def run_one_fit(space: Space, sweep: Snapshot | None, fold: str | None, seed: int | None) -> Record:
    """The space's base configuration, from its first epoch. It stores nothing, and an error keeps its traceback.

    It has the threads, precision and store of the `sweep` that it comes from, and so gives the same score.
    """
    setup = Setup(space, [space.base], sweep.data if sweep else None)
    setup.precision = sweep.precision if sweep else None
    if fold is None or seed is None:
        first = setup.columns[0] if fold != EVERYONE else (EVERYONE, space.run.search.seeds[0])
        fold, seed = fold or first[0], first[1] if seed is None else seed
    repeats_sealed = fold == SEALED and sweep and sweep.sealed and sweep.sealed.config == space.base.id
    groups = [group.name for group in (sweep.groups if sweep else setup.groups)]
    if not (fold == EVERYONE or repeats_sealed or fold in [*setup.folds, *groups]):
        raise UserError(f"There is no fold {fold}. {suggest(fold, setup.folds)}")
    resources, nodes = space.run.resources.model_copy(update={"workers": 1}), [this_machine(count_gpus=True)]
    share = choose_resources(resources, nodes, 1 if fold == EVERYONE else fits_at_once(setup))
    require_room(resources, share, nodes, local=True)
    job = Job.of(setup, share, local=True)
    with tempfile.TemporaryDirectory(prefix="facetasks-") as scratch:
        job = replace(job, run=job.run.model_copy(update={"storage": scratch}))
        run = FitRun(job, setup.fit(space.base, fold, seed), take_resources(job))
        while run.record.status == "running":
            show_warnings(run.advance().warnings)
        return run.record
