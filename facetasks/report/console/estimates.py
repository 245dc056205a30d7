"""What `plan` prints."""

from collections.abc import Iterator
from dataclasses import dataclass

from facetasks.report.names import count, duration, over_limit_lines
from facetasks.results.snapshot import Row


@dataclass(frozen=True, kw_only=True)
class Cost:
    """The fits and time that a sweep is expected to take."""

    fits: int
    seconds: float
    gpu_hours: float


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A sweep's size, and its estimated time, memory and storage, with and without the race."""

    configurations: int
    columns: int
    done: int
    over_limit: list[Row]
    full: Cost
    raced: Cost
    fit_seconds: tuple[float, float]  # of the quickest and the slowest configuration timed
    compile_seconds: float | None  # for one architecture; 0 if it would not pay, and None if it is switched off
    architectures: int
    slots: int
    share: str
    nodes: int  # of the cluster, that can train. 0: it is for this machine
    gpus: float  # of those nodes
    timed_on: str  # a GPU's name, or cpu
    is_timed_here: bool  # and not on the cluster
    memory: int
    gpu_memory: int
    storage_bytes: int  # at the sweep's fullest
    store_bytes: int
    model_bytes: int
    max_hours: float | None

    def __str__(self) -> str:
        return "\n".join(describe_plan(self))


def describe_plan(plan: Plan) -> Iterator[str]:
    done = f"; {plan.done} already done" if plan.done else ""
    cells = plan.configurations * plan.columns
    yield f"{count(plan.configurations, 'configuration')} x {plan.columns} (folds x seeds) = {cells} fits{done}."
    yield from over_limit_lines(plan.over_limit)
    if plan.gpus and plan.timed_on == "cpu":
        yield from _without_times(plan)
    else:
        yield from _with_times(plan)
    yield from _room(plan)


def _without_times(plan: Plan) -> Iterator[str]:
    fits = count(plan.raced.fits, "fit")
    yield f"With the race, about {fits}; the cluster's {plan.gpus:g} GPUs run {plan.slots} at a time."
    yield "This machine has no GPU to time them on. For the hours, run `plan` as a job on the cluster."


def _with_times(plan: Plan) -> Iterator[str]:
    span = " to ".join(dict.fromkeys(map(duration, plan.fit_seconds)))
    place = f"the cluster, of {count(plan.nodes, 'node')}, runs" if plan.nodes else "this machine runs"
    yield f"A fit takes {span} on {plan.share}; {place} {plan.slots} at a time."
    if plan.nodes:
        yield _where_timed(plan)
    if plan.compile_seconds:
        yield (
            f"Each worker also compiles up to {count(plan.architectures, 'architecture')}, "
            f"for about {duration(plan.compile_seconds)} each. That is counted below."
        )
    elif plan.compile_seconds == 0:
        yield "These fits would not be compiled."
    for title, cost in (("With the race:    about", plan.raced), ("Without the race:", plan.full)):
        gpu = f", {cost.gpu_hours:.1f} GPU-hours" if cost.gpu_hours else ""
        if plan.gpus:
            gpu += f" of work ({plan.gpus * cost.seconds / 3600:.1f} if all {plan.gpus:g} stay up)"
        yield f"  {title} {count(cost.fits, 'fit')}, {duration(cost.seconds)}{gpu}"
    if plan.max_hours and plan.raced.seconds > plan.max_hours * 3600:
        yield f"  search.max_hours={plan.max_hours:g} will end it sooner."


def _room(plan: Plan) -> Iterator[str]:
    gpu = f" and {_size(plan.gpu_memory)} on the GPU" if plan.gpu_memory else ""
    yield f"Memory: {_size(plan.memory)} a worker{gpu}; a node's workers share a store of {_size(plan.store_bytes)}."
    yield (
        f"Storage: up to about {_size(plan.storage_bytes)}. A kept fit's weights take {_size(plan.model_bytes)}, "
        "and a checkpoint three times that."
    )


def _where_timed(plan: Plan) -> str:
    device = "CPU" if plan.timed_on == "cpu" else plan.timed_on
    if not plan.is_timed_here:
        return f"It was timed on a node's {device}."
    return f"It was timed on this machine's {device}. For the nodes' own pace, run `plan` as a job on the cluster."


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.2g} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"
