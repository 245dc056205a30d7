"""How much each searched setting matters, and which way."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from facetasks.exhibits import Exhibit, Note, Picture, Table
from facetasks.exhibits.plotting import BLUE, ORANGE, clipped, panels, png
from facetasks.report.names import factor_name, show
from facetasks.results.snapshot import Snapshot
from facetasks.search.race import race
from facetasks.search.race.factors import Factor, factors
from facetasks.search.race.importance import importances
from facetasks.task import Floats

MAX_LEVELS, BINS, PANELS_ACROSS = 8, 4, 3
UNUSED = "(unused)"


def _many_numbers(factor: Factor) -> Floats | None:
    """The values, if they are too many numbers to list."""
    return factor.numbers if len(set(factor.levels)) > MAX_LEVELS else None


def _levels(factor: Factor) -> Any:
    """A name for each value; for many numbers, that of its quarter."""
    if (numbers := _many_numbers(factor)) is None:
        return np.array([UNUSED if value is None else show(value) for value in factor.values])
    edges = np.nanquantile(numbers, np.linspace(0, 1, BINS + 1)[1:-1])
    return np.where(np.isnan(numbers), UNUSED, np.searchsorted(edges, numbers).astype(str))


def parameter_effects(snapshot: Snapshot) -> Iterator[Exhibit]:
    table = snapshot.table()
    adjusted = race.adjusted_scores(table)
    rows = np.flatnonzero(~np.isnan(adjusted) & ~table.out)
    scores, complete = adjusted[rows], table.complete[rows]
    varied = factors([table.params[row] for row in rows])
    if not varied:
        yield Note("No setting varies among the configurations that have a score.")
        return
    if found := importances(table):
        yield Table(
            name="importance",
            title="Parameter importance",
            note="How much worse a setting's worst value scores than its best, with the others held equal, from "
            f"{len(rows)} configurations. It matters if that is more than noise. Failed and stopped ones are left out.",
            columns=["setting", "effect, %", "at most, %", "matters"],
            rows=[
                [
                    factor_name(own.factor),
                    round(100 * own.size),
                    round(100 * own.at_most),
                    "yes" if own.matters else "not shown",
                ]
                for own in found
            ],
        )
    down = -(-len(varied) // PANELS_ACROSS)
    figure, axes = panels(min(len(varied), PANELS_ACROSS), down, height=2.7 * down, sharey=True)
    for panel, factor in zip(axes, varied, strict=False):
        _draw_effect(panel, factor, scores, complete)
    for panel in axes[::PANELS_ACROSS]:
        panel.set(ylabel=snapshot.unit)
    for panel in axes[len(varied) :]:
        panel.set_visible(False)
    yield Picture(
        name="parameter-effects",
        title="Each parameter's effect",
        note="A dot is a configuration; a hollow one has only some of its folds. Orange marks the medians.",
        png=png(figure),
    )


def _draw_effect(panel: Any, factor: Factor, scores: Floats, complete: Any) -> None:
    levels, places = _levels(factor), _many_numbers(factor)
    if places is None:
        value_of = dict(zip(levels.tolist(), factor.values, strict=True))
        names = sorted(
            value_of, key=lambda name: (0, v, "") if type(v := value_of[name]) in (int, float) else (1, 0, name)
        )
        places = np.array([names.index(level) for level in levels], float)
        slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 30 else {}
        panel.set_xticks(range(len(names)), [clipped(name, 24) for name in names], **slant)
        panel.set(xlim=(-0.5, len(names) - 0.5))
    elif factor.is_log_scale:
        panel.set(xscale="log")
        ticks = [float(f"{tick:.2g}") for tick in np.geomspace(np.nanmin(places), np.nanmax(places), 4)]
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.minorticks_off()
    panel.scatter(places, scores, 18, np.where(complete, BLUE, "none").tolist(), edgecolors=BLUE, linewidths=0.8)
    medians = [(np.median(places[levels == level]), np.median(scores[levels == level])) for level in set(levels)]
    panel.scatter(*zip(*medians, strict=True), 300, ORANGE, marker="_", linewidths=2)
    panel.set(xlabel=factor_name(factor))
