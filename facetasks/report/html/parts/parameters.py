"""How much each searched setting matters, and which way."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from facetasks.data.dataset import natural_order
from facetasks.exhibits import Chart, Exhibit, Note, Spec, Table, Value
from facetasks.exhibits.charts import ORANGE, having, number, where
from facetasks.report.advice import SMALL_EFFECT
from facetasks.report.html.ranking import Entry, ranking, shapes
from facetasks.report.names import factor_name, show
from facetasks.results.snapshot import Snapshot
from facetasks.search.race.factors import Factor, factors
from facetasks.search.race.importance import Importance, importances

MAX_LEVELS, BINS = 8, 4
FEWEST_FOR_A_MEDIAN = 3
UNUSED = "(unused)"


def parameter_effects(snapshot: Snapshot) -> Iterator[Exhibit]:
    entries = [entry for entry in ranking(snapshot) if entry.score is not None]
    if not (varied := factors([entry.row.params for entry in entries])):
        yield Note("No setting varies among the configurations that have a score.")
        return
    if found := importances(snapshot.table()):
        collapsed, estimated = sum(own.is_collapsed for own in entries), sum(not own.is_complete for own in entries)
        among = " and ".join(f"{n} {kind}" for n, kind in ((estimated, "estimated"), (collapsed, "collapsed")) if n)
        yield Table(
            name="importance",
            title="Parameter importance",
            note="How much worse a setting's worst value scores than its best, with the others held equal, from "
            f"{len(entries)} configurations{f' ({among})' if among else ''}. An effect is given only where it is more "
            "than noise. Failed and stopped configurations are left out.",
            columns=["setting", "effect, %", "at most, %", "matters"],
            rows=list(map(_importance, found)),
        )
    else:
        yield Note("There are too few fits to tell which settings matter.")
    yield Chart(
        name="parameter-effects",
        title="Each parameter's effect",
        note=f"A mark is a configuration. An orange bar is the median of {FEWEST_FOR_A_MEDIAN} or more.",
        data=[point for factor in varied for point in _points(factor, entries, snapshot.unit)],
        panels=[_panel(factor, entries, snapshot.unit, has_legend=at == 0) for at, factor in enumerate(varied)],
    )


def _importance(own: Importance) -> list[Value]:
    matters = "yes" if own.matters else "hardly" if own.at_most < SMALL_EFFECT else "cannot tell"
    return [factor_name(own.factor), round(100 * own.size) if own.matters else None, round(100 * own.at_most), matters]


def _is_numeric(factor: Factor) -> bool:
    """A few numbers and a setting's absence are told apart as choices."""
    return factor.numbers is not None and (None not in factor.values or len(set(factor.levels)) > MAX_LEVELS)


def _values(factor: Factor) -> list[Any]:
    return factor.values if _is_numeric(factor) else [UNUSED if own is None else show(own) for own in factor.values]


def _points(factor: Factor, entries: list[Entry], unit: str) -> Iterator[dict[str, Any]]:
    """A point for each configuration, and a median for each value; of many numbers, for each quarter."""
    setting, values, levels = factor_name(factor), _values(factor), factor.levels
    if factor.numbers is not None and len(set(levels)) > MAX_LEVELS:
        levels = np.searchsorted(np.nanquantile(factor.numbers, np.linspace(0, 1, BINS + 1)[1:-1]), factor.numbers)
    members: dict[int, list[tuple[Any, float]]] = {}
    for entry, value, level in zip(entries, values, levels, strict=True):
        if value is not None:
            members.setdefault(level, []).append((value, entry.score or 0))
            point = {"setting": setting, "value": value, "error": entry.score, "unit": unit}
            yield point | {"configuration": f"#{entry.place} {entry.name}", "score": entry.basis}
    for own in members.values():
        if len(own) >= FEWEST_FOR_A_MEDIAN:
            places, scores = zip(*sorted(own), strict=True)
            yield {"setting": setting, "value": places[len(own) // 2], "median": float(np.median(scores)), "unit": unit}


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    digits = (1,) if high > 1000 * low else (1, 3) if high > 20 * low else (1, 2, 5)
    return [tick for power in powers for digit in digits if low <= (tick := float(f"{digit}e{power}")) <= high]


def _panel(factor: Factor, entries: list[Entry], unit: str, has_legend: bool) -> Spec:
    name, values = factor_name(factor), set(_values(factor)) - {None}
    if _is_numeric(factor):
        ticks = sorted(values)
        is_log = factor.is_log_scale and not all(isinstance(tick, int) and tick < 10 for tick in ticks)
        x = number("value", name, type="log" if is_log else "linear", padding=20, nice=False)
        if len(ticks) <= MAX_LEVELS or is_log:
            ticks = ticks if len(ticks) <= MAX_LEVELS else _log_ticks(ticks[0], ticks[-1])
            x["axis"] = {"values": ticks, "tickCount": len(ticks), "labelExpr": "format(datum.value, '~g')"}
            x["axis"]["labelOverlap"] = "greedy"
    else:
        order = sorted(values, key=natural_order)
        axis = {"labelAngle": -30 if sum(map(len, order)) > 30 else 0, "labelLimit": 130}
        x = {"field": "value", "type": "nominal", "title": name, "scale": {"domain": order}, "axis": axis}
    y = number("error", f"error, {unit}", padding=10)
    dots = {"type": "point", "filled": True, "size": 55, "opacity": 1, "fillOpacity": 0.75}
    bars = {"type": "tick", "orient": "horizontal", "color": ORANGE, "size": 26, "thickness": 2.5, "opacity": 1}
    layers = [
        {"transform": [having("error")], "mark": dots, "encoding": {"y": y, "shape": shapes(entries, has_legend)}}
    ]
    if any("median" in point for point in _points(factor, entries, unit)):
        layers.append({"transform": [having("median")], "mark": bars, "encoding": {"y": y | {"field": "median"}}})
    return {"transform": [where("setting", name)], "encoding": {"x": x}, "layer": layers}
