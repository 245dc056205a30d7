"""How much each searched setting matters, and which way."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from facetasks.exhibits import Exhibit, Note, Picture, Table, mean_by
from facetasks.exhibits.plotting import BLUE, ORANGE, clipped, panels, png
from facetasks.report.names import short_key, show
from facetasks.results.snapshot import Snapshot
from facetasks.search.race import race
from facetasks.task import Floats

MAX_LEVELS, BINS, PANELS_ACROSS = 8, 4, 3
LOG_AXIS_FROM = 5  # highest value over lowest
UNUSED = "(unused)"


@dataclass(frozen=True)
class Factor:
    """One searched setting's value in each configuration, as a factor in an analysis of variance."""

    name: str
    values: list[Any]  # one per configuration; None where the setting does not apply

    @property
    def numbers(self) -> Floats | None:
        """The values, if they are too many numbers to list."""
        known = [value for value in self.values if value is not None]
        many = all(type(value) in (int, float) for value in known) and len(set(known)) > MAX_LEVELS
        return np.array(self.values, float) if many else None

    @property
    def levels(self) -> Any:
        """A name for each value; for many numbers, that of its quarter."""
        names = np.array([UNUSED if value is None else show(value) for value in self.values])
        if (numbers := self.numbers) is None:
            return names
        edges = np.nanquantile(numbers, np.linspace(0, 1, BINS + 1)[1:-1])
        return np.where(np.isnan(numbers), UNUSED, np.searchsorted(edges, numbers).astype(str))


def factors(keys: list[str], params: list[dict[str, Any]]) -> list[Factor]:
    """The settings that vary. A searched set, such as TCAM's stages, is a switch per item."""
    found = []
    for key in keys:
        values = [own.get(key) for own in params]
        lists = {tuple(value) for value in values if isinstance(value, list)}
        items = sorted({item for value in lists for item in value})
        if len(items) + 1 < len(lists):
            for item in items:
                found.append(Factor(f"{short_key(key)} has {item}", [v if v is None else item in v for v in values]))
        else:
            found.append(Factor(short_key(key), values))
    return [factor for factor in found if len(set(factor.levels)) > 1]


def explained(factor: Factor, scores: Floats) -> tuple[float, float]:
    """The share of the variance of the log scores that lies between its levels, and what chance alone would give."""
    logs, levels = np.log(np.maximum(scores, 1e-9)), factor.levels
    means = mean_by(levels, logs)
    share = np.var([means[level] for level in levels]) / logs.var() if np.ptp(logs) else 0
    return float(share), (len(means) - 1) / (len(logs) - 1)


def parameter_effects(snapshot: Snapshot) -> Iterator[Exhibit]:
    table = snapshot.table()
    adjusted = race.adjusted_scores(table)
    rows = np.flatnonzero(~np.isnan(adjusted) & ~table.out)
    scores, complete = adjusted[rows], table.complete[rows]
    varied = factors(snapshot.keys, [snapshot.rows[row].params for row in rows])
    if not varied:
        yield Note("No setting varies among the configurations that have a score.")
        return
    shares = {factor.name: explained(factor, scores) for factor in varied}
    varied.sort(key=lambda factor: shares[factor.name][1] - shares[factor.name][0])
    if len(varied) > 1:
        yield Table(
            name="importance",
            title="Parameter importance",
            note=f"The share of the variance of {len(rows)} configurations' log scores that a setting explains alone. "
            "Settings that were varied together share the credit. Failed and stopped configurations are left out.",
            columns=["setting", "explains, %", "by chance, %"],
            rows=[[factor.name, *(round(100 * share) for share in shares[factor.name])] for factor in varied],
            shades={(line, 1): shares[factor.name][0] for line, factor in enumerate(varied)},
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
    levels, places = factor.levels, factor.numbers
    if places is None:
        value_of = dict(zip(levels.tolist(), factor.values, strict=True))
        names = sorted(
            value_of, key=lambda name: (0, v, "") if type(v := value_of[name]) in (int, float) else (1, 0, name)
        )
        places = np.array([names.index(level) for level in levels], float)
        slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 30 else {}
        panel.set_xticks(range(len(names)), [clipped(name, 24) for name in names], **slant)
        panel.set(xlim=(-0.5, len(names) - 0.5))
    elif np.nanmin(places) > 0 and np.nanmax(places) >= LOG_AXIS_FROM * np.nanmin(places):
        panel.set(xscale="log")
        ticks = [float(f"{tick:.2g}") for tick in np.geomspace(np.nanmin(places), np.nanmax(places), 4)]
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.minorticks_off()
    panel.scatter(places, scores, 18, np.where(complete, BLUE, "none").tolist(), edgecolors=BLUE, linewidths=0.8)
    medians = [(np.median(places[levels == level]), np.median(scores[levels == level])) for level in set(levels)]
    panel.scatter(*zip(*medians, strict=True), 300, ORANGE, marker="_", linewidths=2)
    panel.set(xlabel=factor.name)
