"""One fit in the calling process, with no Ray and no MLflow, so that a debugger sees all of it."""

import tempfile
from collections.abc import Callable
from dataclasses import replace

from facetasks.errors import UserError, suggest
from facetasks.results.records import Record
from facetasks.runtime.fit import FitRun, take_resources
from facetasks.runtime.job import Job, choose_resources, require_room
from facetasks.runtime.ray.session import this_machine
from facetasks.search.setup import Setup
from facetasks.search.space.space import Space


def run_one_fit(space: Space, fold: str | None, seed: int | None, on_epoch: Callable[[Record], None]) -> Record:
    """The space's base configuration, from its first epoch. It stores nothing, and an error keeps its traceback."""
    setup = Setup(space, [space.base])
    first_fold, first_seed = setup.columns[0]
    if fold is not None and fold not in setup.folds:
        raise UserError(f"There is no fold {fold}. {suggest(fold, setup.folds)}")
    resources, nodes = space.run.resources.model_copy(update={"workers": 1}), [this_machine(count_gpus=True)]
    share = choose_resources(resources, nodes, 1)
    require_room(resources, share, nodes, local=True)
    job = Job.of(setup, share, local=True)
    with tempfile.TemporaryDirectory(prefix="facetasks-") as scratch:
        job = replace(job, run=job.run.model_copy(update={"storage": scratch}))
        fit = setup.fit(space.base, fold or first_fold, first_seed if seed is None else seed)
        run = FitRun(job, fit, take_resources(job))
        while run.record.status == "running":
            on_epoch(run.advance())
        return run.record
