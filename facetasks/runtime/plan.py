"""What a sweep would cost, from a few timed steps of the real model on the real data."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch

from facetasks.config import architecture_of, flatten
from facetasks.errors import UserError
from facetasks.report.console.estimates import Cost, Plan
from facetasks.report.console.progress import show_warnings
from facetasks.results.records import Record
from facetasks.runtime.fit import release_memory, start_one_workers_part, take_resources
from facetasks.runtime.job import Job, Node, Resources, choose_resources, describe_failure, fits_at_once, require_room
from facetasks.runtime.launch import describe_resources, plan_job, set_up
from facetasks.runtime.meter import peak_memory
from facetasks.runtime.ray.cluster import on_a_worker
from facetasks.runtime.ray.session import described_nodes, named_cluster, ray_session, this_machine
from facetasks.search.history import History
from facetasks.search.race.halving import expected_share_of_epochs
from facetasks.search.searcher import Searcher
from facetasks.search.setup import Setup
from facetasks.search.space.space import Space
from facetasks.storage.location import wrap_io_errors
from facetasks.training.device import device_name, resolve_precision
from facetasks.training.scoring import predict

TIMED_CONFIGURATIONS, SURVEYED_CONFIGURATIONS = 3, 30
BYTES_PER_RECORD, BYTES_PER_PREDICTION = 10_000, 40  # a record with its log; a face's name, row and error
MAX_STEPS, ENOUGH_SECONDS = 20, 3


class Timing(NamedTuple):
    """What a few steps tell of one configuration's fits."""

    fit_seconds: float
    compile_seconds: float  # 0 where it would not pay
    model_bytes: int
    device: str
    memory: int
    gpu_memory: int
    warnings: list[str]


Measure = Callable[[Callable[[], Any]], Any]  # runs a call where fits are timed


def make_plan(space: Space) -> Plan:
    """It writes no sweep. On a cluster, a worker times the steps. Elsewhere this process does, and starts no Ray."""
    setup, resources = set_up(space), space.run.resources
    if named_cluster():
        with ray_session(space.run) as session:
            job, nodes = plan_job(setup, session, fits_at_once(setup)), session.possible_nodes(resources)
            return _plan(setup, job, nodes, job, partial(on_a_worker, job.resources))
    here = [this_machine(count_gpus=True)]
    nodes = described_nodes(resources) or here
    job = Job.of(setup, choose_resources(resources, nodes, fits_at_once(setup)), local=nodes is here)
    if nodes is not here:
        require_room(resources, job.resources, nodes, local=False)
    stand_in = Resources(min(job.resources.cpus, here[0].cpus), job.resources.gpus if here[0].gpus else 0)
    return _plan(setup, job, nodes, job if nodes is here else replace(job, resources=stand_in), lambda call: call())


def _plan(setup: Setup, job: Job, nodes: list[Node], timed: Job, measure: Measure) -> Plan:
    """For `job` on `nodes`. `timed` is that job as it can be measured."""
    space, folder, resources = setup.space, job.folder, job.run.resources
    setup.precision = measure(partial(_auto_precision, timed))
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
    examples = [setup.fit(example, *setup.columns[0]) for example in searcher.examples(TIMED_CONFIGURATIONS)]
    timings: list[Timing] = measure(partial(_time_fits, timed, examples, later_fits))
    show_warnings(warning for timing in timings for warning in timing.warnings)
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
        nodes=0 if job.local else len([node for node in nodes if job.resources.workers_on([node])]),
        gpus=sum(node.gpus for node in nodes) if job.resources.gpus and not job.local else 0,
        timed_on=timings[0].device,
        is_timed_here=not named_cluster(),
        memory=max(timing.memory for timing in timings),
        gpu_memory=max(timing.gpu_memory for timing in timings),
        storage_bytes=_storage_bytes(setup, raced_fits, slots, max(timing.model_bytes for timing in timings)),
        store_bytes=job.store_bytes,
        model_bytes=max(timing.model_bytes for timing in timings),
        max_hours=space.run.search.max_hours,
    )


def _storage_bytes(setup: Setup, fits: int, slots: int, model_bytes: int) -> int:
    """At the sweep's fullest: the leaders' weights, as many again for their rivals, and a checkpoint for each slot."""
    search, labels = setup.run.search, setup.store.labels
    kept = min(fits, 2 * search.keep_weights * len(setup.columns))
    held_out = statistics.mean(len(fold.held_out) for fold in setup.folds.values())
    predictions = held_out * (2 * labels.label[0].nbytes + BYTES_PER_PREDICTION)
    return int((kept + 3 * min(slots, fits)) * model_bytes + fits * (predictions + BYTES_PER_RECORD))


def _auto_precision(job: Job) -> str:
    return resolve_precision("auto", take_resources(job))


def _time_fits(job: Job, fits: list[Record], later_fits: float) -> list[Timing]:
    try:
        return [_time_fit(job, fit, later_fits) for fit in fits]
    except (RuntimeError, MemoryError) as error:
        raise UserError(f"A fit would fail. {describe_failure(error)}") from error


def _count_architectures(searcher: Searcher) -> int:
    surveyed = searcher.examples(max(len(searcher.configurations), SURVEYED_CONFIGURATIONS))
    return len({architecture_of(flatten(configuration.recipe)) for configuration in surveyed})


def _time_fit(job: Job, fit: Record, later_fits: float) -> Timing:
    release_memory()  # the last one's
    training = start_one_workers_part(job, fit, take_resources(job, later_fits=later_fits))
    recipe, fast_path = training.recipe, training.fast_path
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
        predict(training.network, training.loader, rows, recipe.model, training.batch_size)
    scoring = (time.perf_counter() - start) * len(training.fold.held_out) / len(rows)
    epoch = statistics.median(step_seconds) * training.steps_per_epoch + scoring
    model_bytes = sum(tensor.nbytes for tensor in training.network.state_dict().values())
    gpu_memory = torch.cuda.max_memory_reserved() if job.resources.gpus else 0
    hardware = device_name(training.worker.device), peak_memory(), gpu_memory
    return Timing(epoch * recipe.train.epochs, fast_path.compile_seconds, model_bytes, *hardware, fast_path.warnings)
