"""What a sweep would cost, from a few timed steps of the real model on the real data."""

import math
import resource
import statistics
import sys
import time
from itertools import islice
from typing import NamedTuple

import torch

from facetasks.config import architecture_of, flatten
from facetasks.errors import UserError
from facetasks.report.console.estimates import Cost, Plan
from facetasks.report.console.progress import show_warnings
from facetasks.results.folder import SweepFolder
from facetasks.runtime.fit import release_memory, start_training, take_resources
from facetasks.runtime.job import Job, choose_resources, describe_failure, fits_at_once
from facetasks.runtime.launch import describe_resources, set_up
from facetasks.runtime.ray.session import this_machine
from facetasks.search.history import History
from facetasks.search.race.halving import expected_share_of_epochs
from facetasks.search.searcher import Searcher
from facetasks.search.setup import Setup
from facetasks.search.space.space import Configuration, Space
from facetasks.storage.location import wrap_io_errors
from facetasks.training.device import resolve_precision
from facetasks.training.scoring import predict

TIMED_CONFIGURATIONS, SURVEYED_CONFIGURATIONS = 3, 30
MAX_STEPS, ENOUGH_SECONDS = 20, 3


class Timing(NamedTuple):
    """What a few steps tell of one configuration's fits."""

    fit_seconds: float
    compile_seconds: float  # 0 where it would not pay
    model_bytes: int


def make_plan(space: Space) -> Plan:
    """Measured in this process, on one worker's share of this machine. It starts no Ray and writes no sweep."""
    setup, folder = set_up(space), SweepFolder.of(space.run)
    resources, nodes = space.run.resources, [this_machine(count_gpus=True)]
    job = Job.of(setup, choose_resources(resources, nodes, fits_at_once(setup)), local=True)
    setup.precision = resolve_precision("auto", take_resources(job))
    setup.costs.is_read_only = True
    with wrap_io_errors(folder.root):
        searcher = Searcher(setup, History(setup, folder))
    table, to_come = searcher.table, searcher.rows_to_come
    cells = (len(searcher.configurations) + to_come) * len(table.columns)
    raced_fits, screening = searcher.expected_fits()
    done = int(table.scored[:, : len(table.columns)].sum())

    slots = max(1, job.resources.workers_on(nodes) // resources.workers)
    architectures = _count_architectures(searcher) if job.may_compile else 1
    later_fits = max(0, raced_fits / architectures / slots - 1) if job.keeps_compiled_code else 0
    try:
        timings = [_time_fit(setup, job, example, later_fits) for example in searcher.examples(TIMED_CONFIGURATIONS)]
    except (RuntimeError, MemoryError) as error:
        raise UserError(f"A fit would fail. {describe_failure(error)}") from error
    seconds = [timing.fit_seconds / resources.workers for timing in timings]
    compile_seconds = max(timing.compile_seconds for timing in timings)

    def cost(fits: int, share_of_a_fit: float = 1) -> Cost:
        each = statistics.mean(seconds) * share_of_a_fit
        rounds = math.ceil(fits / slots)
        busy_seconds = fits * each + min(fits, architectures * slots) * compile_seconds
        return Cost(
            fits=fits,
            seconds=rounds * each + min(rounds, architectures) * compile_seconds,
            gpu_hours=busy_seconds * job.resources.gpus * resources.workers / 3600,
        )

    halved = expected_share_of_epochs(space.base.recipe.train.epochs, raced_fits) if len(setup.folds) == 1 else 1
    shorter = 1 - (1 - table.screening_cost) * screening / max(raced_fits, 1)
    return Plan(
        configurations=len(searcher.configurations) + to_come,
        columns=len(table.columns),
        done=done,
        over_limit=list(setup.costs.over_limit.values()),
        full=cost(cells - done),
        raced=cost(raced_fits, halved * shorter),
        fit_seconds=(min(seconds), max(seconds)),
        compile_seconds=compile_seconds if job.may_compile else None,
        architectures=architectures,
        slots=slots,
        share=describe_resources(job.resources, resources.workers),
        memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        gpu_memory=torch.cuda.max_memory_reserved() if job.resources.gpus else 0,
        store_bytes=sum(chunk.nbytes for chunk in setup.store.chunks),
        model_bytes=max(timing.model_bytes for timing in timings),
        max_hours=space.run.search.max_hours,
    )


def _count_architectures(searcher: Searcher) -> int:
    surveyed = searcher.examples(max(len(searcher.configurations), SURVEYED_CONFIGURATIONS))
    return len({architecture_of(flatten(configuration.recipe)) for configuration in surveyed})


def _time_fit(setup: Setup, job: Job, configuration: Configuration, later_fits: float) -> Timing:
    release_memory()  # the last one's
    worker, recipe = take_resources(job, later_fits=later_fits), configuration.recipe
    fit = setup.fit(configuration, *setup.columns[0])
    one_workers_batch = {"train.batch_size": recipe.train.batch_size // job.run.resources.workers}
    training = start_training(job, fit.replace(settings=fit.settings | one_workers_batch), worker)
    next(training.steps()).item()  # the first step allocates, and may compile
    show_warnings(training.fast_path.warnings)
    step_seconds: list[float] = []
    while len(step_seconds) < 2:
        start = time.perf_counter()
        for loss in islice(training.steps(), MAX_STEPS):
            loss.item()
            step_seconds.append(time.perf_counter() - start)
            start = time.perf_counter()
            if len(step_seconds) >= 2 and sum(step_seconds) > ENOUGH_SECONDS:
                break
    rows = training.fold.held_out[: training.batch_size]
    for _ in range(2):
        start = time.perf_counter()
        predict(training.network, training.loader, rows, recipe.model, training.batch_size)
    scoring = (time.perf_counter() - start) * len(training.fold.held_out) / len(rows)
    epoch = statistics.median(step_seconds) * training.steps_per_epoch + scoring
    model_bytes = sum(tensor.nbytes for tensor in training.network.state_dict().values())
    return Timing(epoch * recipe.train.epochs, training.fast_path.compile_seconds, model_bytes)
