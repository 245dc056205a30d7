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
    memory: int
    gpu_memory: int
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
    span = " to ".join(dict.fromkeys(map(duration, plan.fit_seconds)))
    yield f"A fit takes {span} on {plan.share}; this machine runs {plan.slots} at a time."
    if plan.compile_seconds:
        yield (
            f"Each worker also compiles up to {count(plan.architectures, 'architecture')}, "
            f"for about {duration(plan.compile_seconds)} each. That is counted below."
        )
    elif plan.compile_seconds == 0:
        yield "These fits would not be compiled."
    for title, cost in (("With the race:    about", plan.raced), ("Without the race:", plan.full)):
        gpu = f", {cost.gpu_hours:.1f} GPU-hours" if cost.gpu_hours else ""
        yield f"  {title} {count(cost.fits, 'fit')}, {duration(cost.seconds)}{gpu}"
    if plan.max_hours and plan.raced.seconds > plan.max_hours * 3600:
        yield f"  search.max_hours={plan.max_hours:g} will end it sooner."
    gpu = f" and {_size(plan.gpu_memory)} on the GPU" if plan.gpu_memory else ""
    yield f"Memory: {_size(plan.memory)} a worker{gpu}; a node's workers share a store of {_size(plan.store_bytes)}."
    yield f"Storage: {_size(plan.model_bytes)} for a kept fit's weights, three times that for a checkpoint."


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.2g} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"
