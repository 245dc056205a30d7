"""What a sweep would cost, from a few timed steps of the real model on the real data."""

import math
import resource
import statistics
import sys
import time
from itertools import islice

import torch

from facetasks.errors import UserError
from facetasks.report.plan import Cost, Plan
from facetasks.runtime.fit import claim_share, start_training
from facetasks.runtime.job import Job, choose_share, describe_failure
from facetasks.runtime.launch import describe_share
from facetasks.runtime.session import check_this_machine, this_machine
from facetasks.search import race
from facetasks.search.folder import SweepFolder
from facetasks.search.halving import expected_share_of_epochs
from facetasks.search.searcher import Searcher
from facetasks.search.setup import Setup
from facetasks.search.space import Configuration, Space
from facetasks.storage import reaching
from facetasks.training.scoring import predict

TIMED_CONFIGURATIONS = 3
MAX_STEPS, ENOUGH_SECONDS = 20, 3


def make_plan(space: Space) -> Plan:
    """Measured in this process, on one worker's share of this machine. It starts no Ray and writes no sweep."""
    check_this_machine(space.run)
    setup = Setup(space, space.extremes())
    folder = SweepFolder.of(space.run)
    with reaching(folder.root):
        records = folder.records()
    searcher = Searcher(setup, records)
    table, to_come = searcher.table, searcher.rows_to_come
    cells = (len(searcher.configurations) + to_come) * len(table.columns)
    raced_fits = race.expected_fits(table, to_come)

    resources, nodes = space.run.resources, [this_machine(count_gpus=True)]
    job = Job.of(setup, choose_share(resources, nodes, max(1, raced_fits)), local=True)
    slots = max(1, job.share.workers_on(nodes) // resources.workers)
    try:
        timings = [_time_fit(setup, job, configuration) for configuration in searcher.examples(TIMED_CONFIGURATIONS)]
    except (RuntimeError, MemoryError) as error:
        raise UserError(f"A fit would fail. {describe_failure(error)}") from error
    seconds = [seconds / resources.workers for seconds, _ in timings]

    def cost(fits: int, share_of_epochs: float = 1) -> Cost:
        each = statistics.mean(seconds) * share_of_epochs
        gpu_hours = fits * each * job.share.gpus * resources.workers / 3600
        return Cost(fits=fits, seconds=math.ceil(fits / slots) * each, gpu_hours=gpu_hours)

    halved = expected_share_of_epochs(space.base.recipe.train.epochs, raced_fits) if len(setup.folds) == 1 else 1
    return Plan(
        configurations=len(searcher.configurations) + to_come,
        columns=len(table.columns),
        done=searcher.reused,
        full=cost(cells - searcher.reused),
        raced=cost(raced_fits, halved),
        fit_seconds=(min(seconds), max(seconds)),
        slots=slots,
        share=describe_share(job.share, resources.workers),
        memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        gpu_memory=torch.cuda.max_memory_reserved() if job.share.gpus else 0,
        store_bytes=sum(chunk.nbytes for chunk in setup.store.chunks),
        model_bytes=max(size for _, size in timings),
        max_hours=space.run.search.max_hours,
    )


def _time_fit(setup: Setup, job: Job, configuration: Configuration) -> tuple[float, int]:
    """The seconds of a whole fit, and the bytes of its weights."""
    worker, recipe = claim_share(job), configuration.recipe
    fit = setup.fit(configuration, *setup.columns[0])
    one_workers_batch = {"train.batch_size": recipe.train.batch_size // job.run.resources.workers}
    training = start_training(job, fit.but(settings=fit.settings | one_workers_batch), worker)
    next(training.steps()).item()  # the first step allocates, and may compile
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
        predict(training.network, training.feed, rows, recipe.model.image_size, training.batch_size)
    scoring = (time.perf_counter() - start) * len(training.fold.held_out) / len(rows)
    epoch = statistics.median(step_seconds) * training.steps_per_epoch + scoring
    return epoch * recipe.train.epochs, sum(tensor.nbytes for tensor in training.network.state_dict().values())
