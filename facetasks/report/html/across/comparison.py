"""Two configurations, person by person."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from facetasks.data.dataset import natural_order
from facetasks.errors import UserError
from facetasks.exhibits import Chart, Exhibit, Predictions, Spec, Table, mean_by
from facetasks.exhibits.charts import BLUE, ORANGE, keyed, number
from facetasks.report.answer import cautions, interval
from facetasks.report.html.evidence import evidence_of, read_predictions
from facetasks.report.html.page import Card, Page, drawn, numbered_apart
from facetasks.report.html.parts.cards import unfinished
from facetasks.report.html.results_table import metric_words
from facetasks.report.html.sweep_page import task_exhibits
from facetasks.report.names import configuration_name, data_name, show, sweep_name
from facetasks.results.folder import SweepFolder
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.race.verdict import Interval, t_quantile
from facetasks.task import Floats

MAX_NAMED = 40  # people along an axis
NO_BEARING = ("name", "storage", "tracking_uri", "report.")  # on a score
CHOSEN = "Each winner was chosen on these same samples, which favours the sweep that tried more configurations."


class Side(NamedTuple):
    """A configuration of a sweep: its winner, unless `chosen` says which."""

    folder: SweepFolder
    snapshot: Snapshot
    chosen: Row | None = None

    @property
    def row(self) -> Row:
        table = self.snapshot.table()
        if not (ranking := [self.snapshot.rows[index] for index in table.ranking()]):
            raise UserError(f"{self.folder.root} has no configuration that finished all its folds.")
        if self.chosen and self.chosen not in ranking:
            raise UserError(
                f"{configuration_name(self.chosen)} of {self.folder.root} lacks some folds. "
                f"Give it them with: facetasks sweep {self.folder.root} search.complete={self.chosen.id}"
            )
        return self.chosen or ranking[0]

    @property
    def is_collapsed(self) -> bool:
        config = self.row.id
        return any(cell.status == "collapsed" for cell in self.snapshot.cells if cell.config == config)

    @property
    def is_picked_by_score(self) -> bool:
        return not self.chosen and len(self.snapshot.rows) > 1


@dataclass(frozen=True)
class Pairing:
    """Two configurations' errors on the same people."""

    groups: list[str]  # people, or photos
    first: Floats  # each one's mean error
    second: Floats

    @classmethod
    def of(cls, first: Predictions, second: Predictions) -> "Pairing":
        errors = [mean_by(model.group, model.error) for model in (first, second)]
        groups = sorted(errors[0], key=natural_order)
        return cls(groups, *(np.array([own[group] for group in groups]) for own in errors))

    @property
    def differences(self) -> Floats:
        return self.second - self.first

    @property
    def interval(self) -> Interval | None:
        """Student's paired interval for the mean difference."""
        if (size := len(self.groups)) < 2:
            return None
        mean, margin = self.differences.mean(), t_quantile(size - 1) * self.differences.std(ddof=1)
        return float(mean - margin / size**0.5), float(mean + margin / size**0.5)


def can_be_paired(first: Side, second: Side) -> bool:
    return all(first.snapshot.data[key] == second.snapshot.data[key] for key in ("task", "convention", "fingerprint"))


def comparison_page(first: Side, second: Side) -> Page:
    """For two that `can_be_paired`."""
    snapshot, other = first.snapshot, second.snapshot
    whole_a, whole_b = _predictions(first, "A"), _predictions(second, "B")
    a, b = whole_a.shared_with(whole_b), whole_b.shared_with(whole_a)
    if not len(a.row):
        raise UserError(
            f"{first.folder.root} and {second.folder.root} cannot be paired: they held out no sample in common."
        )
    pairing, group = Pairing.of(a, b), snapshot.data["grouped_by"]
    sides = {"A": first, "B": second}
    notes = [
        f"{label} has collapsed: it ignores the image in some fits." for label in sides if sides[label].is_collapsed
    ]
    notes += [*unfinished(snapshot), *unfinished(other), *cautions(snapshot), *cautions(other)]
    if first.is_picked_by_score or second.is_picked_by_score:
        notes.append(CHOSEN)
    sections = {f"By {group}": drawn({"The paired errors": lambda: _paired(pairing, group, snapshot.unit, a, b)})}
    sections["Settings"] = drawn({"The settings": lambda: _settings(a, b)})
    if len(a.row) < len(whole_a.row) or len(b.row) < len(whole_b.row):
        notes.append("The sweeps held out different samples. Only those that both scored are compared.")
        # A fit's baseline is that of all its samples.
        a = replace(a, baseline=np.where(np.isin(a.fit, whole_a.fit[~np.isin(whole_a.row, a.row)]), np.nan, a.baseline))
    sections["Errors"] = task_exhibits(evidence_of(snapshot, [a, b]))
    cards = [
        Card(
            label=label,
            headline=f"{errors.mean():.2f} {snapshot.unit}",
            lines=[model.name.removeprefix(f"{label}: ")],
            is_warning=sides[label].is_collapsed,
        )
        for label, model, errors in (("A", a, pairing.first), ("B", b, pairing.second))
    ]
    return Page(
        title=f"{sweep_name(snapshot)} against {sweep_name(other)}",
        about=f"Two configurations, scored on the same held-out faces of {data_name(snapshot.settings['data'])} by "
        f"{metric_words(snapshot.metric)} in {snapshot.unit}: lower is better. "
        f"A is from {first.folder.root}, and B from {second.folder.root}.",
        cards=[_verdict(pairing, group, snapshot.unit), *cards],
        cautions=list(dict.fromkeys(notes)),
        sections=numbered_apart(sections),
        caveat=" ".join(dict.fromkeys(notes)),
    )


def is_comparison(page: bytes) -> bool:
    return re.search(rb"<title>[^<]* against [^<]* facetasks</title>", page) is not None


def _predictions(side: Side, label: str) -> Predictions:
    name = f"{label}: {sweep_name(side.snapshot)}, {configuration_name(side.row)}"
    return read_predictions(side.folder, side.snapshot, side.row, name)


def _verdict(pairing: Pairing, group: str, unit: str) -> Card:
    ends, differences = pairing.interval, pairing.differences
    headline = (
        "A is better" if ends and ends[0] > 0 else "B is better" if ends and ends[1] < 0 else "No clear difference"
    )
    lines = [
        f"B minus A: {differences.mean():+.2f} {unit}{interval(ends, '+')}, each {group} counting once.",
        f"Of {len(differences)}, A is better on {(differences > 0).sum()} and B on {(differences < 0).sum()}.",
    ]
    if group != "person":  # all photos are scored by the same few fits
        lines.append(f"The interval covers the choice of {group}s, and not the luck of a seed.")
    return Card(label="Answer", headline=headline, lines=lines)


def _paired(pairing: Pairing, group: str, unit: str, a: Predictions, b: Predictions) -> Iterator[Exhibit]:
    differences, names = pairing.differences.tolist(), f"{a.name}. {b.name}."
    data: list[dict[str, Any]] = [
        {"held out": name, "B minus A": own, "unit": unit, "better": a.name if own > 0 else b.name}
        for name, own in zip(pairing.groups, differences, strict=True)
    ]
    x, colour = number("B minus A", f"B minus A, {unit}", zero=True), keyed("better", {a.name: BLUE, b.name: ORANGE})
    colour["legend"]["title"] = "better"
    panel: Spec = {"mark": "bar", "encoding": {"x": x, "color": colour}}
    if len(differences) <= MAX_NAMED:
        panel["encoding"]["y"] = {"field": "held out", "type": "nominal", "sort": None, "title": None}
        panel["height"] = 20 * len(differences)
    else:
        panel["mark"] = {"type": "bar", "tooltip": {"content": "encoding"}}
        panel["encoding"] |= {"x": x | {"bin": {"maxbins": 40}}, "y": {"aggregate": "count", "title": "count"}}
    yield Chart(name="differences", title="The differences", note="Above zero, A is better.", data=data, panels=[panel])
    columns = pairing.groups, pairing.first.tolist(), pairing.second.tolist(), differences
    yield Table(
        name="paired",
        title=f"Error per {group}, in {unit}",
        note=names,
        columns=[group, "A", "B", "B minus A"],
        rows=list(zip(*columns, strict=True)),
    )


def _settings(first: Predictions, second: Predictions) -> Iterator[Exhibit]:
    keys = [key for key in first.settings if not key.startswith(NO_BEARING)]
    rows = [[key, show(first.settings[key]), show(second.settings.get(key))] for key in keys]
    if differing := [row for row in rows if row[1] != row[2]]:
        yield Table(name="settings", title="Settings that differ", columns=["setting", "A", "B"], rows=differing)
