"""Error against cost: each network's size and speed, and the best trade-offs among them."""

from collections.abc import Iterator, Sequence
from typing import Any

from facetasks.config import network_of
from facetasks.exhibits import Chart, Exhibit, Spec, Table, Value
from facetasks.exhibits.charts import GREY, MAX_LINES, coloured, keyed, number
from facetasks.report.html.ranking import Entry, marks_explained, ranking, shapes
from facetasks.report.names import configuration_name
from facetasks.results.snapshot import Row, Snapshot

COSTS = {"latency_ms": "latency, ms", "gflops": "GFLOPs", "mparams": "parameters, M"}
BEST_IN = "a best trade-off in"
MAX_NETWORKS = 60


def best_trade_offs(costs: Sequence[float], errors: Sequence[float]) -> list[int]:
    """The Pareto front, cheapest first: those that no other beats in one without losing in the other."""
    front: list[int] = []
    for index in sorted(range(len(costs)), key=lambda index: (costs[index], errors[index])):
        if not front or errors[index] < errors[front[-1]]:
            front.append(index)
    return front


def trade_offs(snapshot: Snapshot) -> Iterator[Exhibit]:
    best: dict[str, Entry] = {}
    for entry in ranking(snapshot):
        if entry.row.cost and entry.score is not None:
            best.setdefault(network_of(entry.row.settings), entry)
    if not (entries := list(best.values())):
        return
    errors = [entry.score or 0 for entry in entries]
    fronts = {name: best_trade_offs([getattr(own.row.cost, name) for own in entries], errors) for name in COSTS}
    best_in = [", ".join(_short(name) for name, front in fronts.items() if at in front) for at in range(len(entries))]
    lines: list[list[Value]] = []
    for at, entry in enumerate(entries):
        if best_in[at] or at < MAX_NETWORKS:
            name, kind = configuration_name(entry.row), "all folds" if entry.is_complete else "estimated"
            lines.append([entry.place, name, entry.marked_score, kind, *_costs(entry.row), best_in[at]])
    lines += [[None, configuration_name(row), None, "over a limit", *_costs(row), None] for row in snapshot.over_limit]
    cpus = " and ".join(sorted({entry.row.cost.cpu for entry in entries if entry.row.cost}))
    yield Table(
        name="costs",
        title="What each network costs",
        note=f"With its best configuration. FLOPs and latency are for one face in fp32, on one thread of {cpus}; a "
        "multiply-add counts as two. A best trade-off has no rival that is both cheaper and better. "
        + marks_explained(entries),
        columns=["#", "configuration", snapshot.unit, "score", *COSTS.values(), BEST_IN],
        rows=lines,
    )
    if len(entries) + len(snapshot.over_limit) > 1:
        data: list[dict[str, Any]] = [
            {"configuration": _label(entry), "error": entry.score, "unit": snapshot.unit, "score": entry.basis}
            | dict(zip(COSTS.values(), _costs(entry.row), strict=True))
            | {BEST_IN: in_which}
            for entry, in_which in zip(entries, best_in, strict=True)
        ]
        yield Chart(
            name="error-against-cost",
            title="Error against cost",
            note="Lower left is better. The line joins the best trade-offs, and a dashed one is a limit.",
            data=data,
            panels=[_panel(snapshot, entries, name, has_legend=at == 0) for at, name in enumerate(COSTS)],
        )


def _short(cost: str) -> str:
    return COSTS[cost].partition(",")[0]


def _label(entry: Entry) -> str:
    return f"#{entry.place} {entry.name}"


def _costs(row: Row) -> list[Value]:
    return [getattr(row.cost, name, None) for name in COSTS]


def _panel(snapshot: Snapshot, entries: list[Entry], cost: str, has_legend: bool) -> Spec:
    costs = [getattr(entry.row.cost, cost) for entry in entries]
    x = number(COSTS[cost], type="log" if 0 < 10 * min(costs) < max(costs) else "linear", padding=12, nice=False)
    place = {"x": x | {"axis": {"tickCount": 4}}, "y": number("error", f"error, {snapshot.unit}", padding=12)}
    colour = keyed("configuration", coloured(map(_label, entries)), has_legend)
    if len(entries) > MAX_LINES:
        named = {"field": "configuration", "oneOf": colour["scale"]["domain"]}
        colour = {"condition": {"test": named, **colour}, "value": GREY}
    layers: list[Spec] = [
        {
            "transform": [{"filter": f"indexof(datum['{BEST_IN}'], '{_short(cost)}') >= 0"}],
            "mark": {"type": "line", "interpolate": "step-after", "color": GREY, "strokeWidth": 1, "tooltip": None},
            "encoding": place,
        },
        {
            "mark": {"type": "point", "filled": True, "size": 90, "opacity": 1},
            "encoding": place | {"color": colour, "shape": shapes(entries, has_legend)},
        },
    ]
    if limit := snapshot.settings.get(f"limit.{cost}"):
        rule = {"type": "rule", "color": GREY, "strokeDash": [4, 4]}
        layers.append({"data": {"values": [{COSTS[cost]: limit}]}, "mark": rule, "encoding": {"x": place["x"]}})
    return {"layer": layers}
