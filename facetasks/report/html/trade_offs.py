"""Error against cost: each network's size and speed, and the best trade-offs among them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator

from facetasks.config import network_of
from facetasks.exhibits import Exhibit, Picture, Table, Value
from facetasks.exhibits.plotting import BLUE, GREY, ORANGE, legend, panels, png
from facetasks.report.console.board import row_order
from facetasks.report.names import configuration_name
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.race import race

COSTS = {"latency_ms": "latency, ms", "gflops": "GFLOPs", "mparams": "parameters, M"}
MAX_NETWORKS, MAX_NAMED = 60, 8


def best_trade_offs(costs: Sequence[float], errors: Sequence[float]) -> list[int]:
    """The Pareto front, cheapest first: those that no other beats in one without losing in the other."""
    front: list[int] = []
    for index in sorted(range(len(costs)), key=lambda index: (costs[index], errors[index])):
        if not front or errors[index] < errors[front[-1]]:
            front.append(index)
    return front


def trade_offs(snapshot: Snapshot) -> Iterator[Exhibit]:
    table = snapshot.table()
    adjusted, best = race.adjusted_scores(table), dict[str, tuple[int, int]]()
    for place, index in enumerate(row_order(snapshot, table), 1):
        if snapshot.rows[index].cost and not (table.out[index] or np.isnan(adjusted[index])):
            best.setdefault(network_of(snapshot.rows[index].settings), (place, index))
    if not best:
        return
    places, indices = (list(part) for part in zip(*best.values(), strict=True))
    rows, errors = [snapshot.rows[index] for index in indices], adjusted[indices].tolist()
    fronts = {name: best_trade_offs([getattr(row.cost, name) for row in rows], errors) for name in COSTS}

    lines: list[list[Value]] = []
    for at, row in enumerate(rows):
        in_which = ", ".join(COSTS[name].partition(",")[0] for name, front in fronts.items() if at in front)
        if in_which or at < MAX_NETWORKS:
            kind = "all folds" if table.complete[indices[at]] else "estimated"
            lines.append([places[at], configuration_name(row), errors[at], kind, *_costs(row), in_which])
    lines += [[None, configuration_name(row), None, "over a limit", *_costs(row), None] for row in snapshot.over_limit]
    cpus = " and ".join(sorted({row.cost.cpu for row in rows if row.cost}))
    yield Table(
        name="costs",
        title="What each network costs",
        note=f"With its best configuration. FLOPs and latency are for one face in fp32, on one thread of {cpus}; a "
        "multiply-add counts as two. A best trade-off has no rival that is both cheaper and better.",
        columns=["#", "configuration", snapshot.unit, "score", *COSTS.values(), "a best trade-off in"],
        rows=lines,
    )
    if len(rows) + len(snapshot.over_limit) > 1:
        figure, axes = panels(len(COSTS), height=3.7, sharey=True)
        for panel, (name, label) in zip(axes, COSTS.items(), strict=True):
            points = np.column_stack([[getattr(row.cost, name) for row in rows], errors])
            _draw(panel, points, places, table.complete[indices], fronts[name], snapshot.settings.get(f"limit.{name}"))
            panel.set(xlabel=label)
        names = [f"{place}: {configuration_name(row)}" for place, row in zip(places, rows, strict=True)][:MAX_NAMED]
        legend(figure, [Line2D([], [], linestyle="none")] * len(names), names)
        axes[0].set(ylabel=f"error, {snapshot.unit}")
        yield Picture(
            name="error-against-cost",
            title="Error against cost",
            note="Lower left is better. Orange marks the best trade-offs, and a dashed line a limit. The numbers are "
            "those of the table above; a hollow dot has only some of its folds.",
            png=png(figure),
        )


def _costs(row: Row) -> list[Value]:
    return [getattr(row.cost, name, None) for name in COSTS]


def _draw(panel: Any, points: Any, places: list[int], complete: Any, front: list[int], limit: float | None) -> None:
    colours = np.where(np.isin(range(len(points)), front), ORANGE, BLUE)
    panel.step(*points[front].T, where="post", color=ORANGE, linewidth=1, zorder=1)
    panel.scatter(*points.T, 36, np.where(complete, colours, "white").tolist(), edgecolors=colours.tolist(), zorder=2)
    for at, place in enumerate(places):
        if at in front or at < MAX_NAMED:
            panel.annotate(str(place), points[at], xytext=(4, 4), textcoords="offset points")
    if limit:
        panel.axvline(limit, color=GREY, linestyle="--", linewidth=1)
    if points[:, 0].min() > 0 and points[:, 0].max() > 10 * points[:, 0].min():
        panel.set(xscale="log")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        panel.minorticks_off()
    panel.margins(0.12)
