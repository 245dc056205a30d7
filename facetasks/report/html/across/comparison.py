"""Two configurations, person by person."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from facetasks.data.dataset import natural_order
from facetasks.errors import UserError
from facetasks.exhibits import Exhibit, Picture, Predictions, Table, mean_by
from facetasks.exhibits.plotting import BLUE, ORANGE, clipped, panels, png
from facetasks.report.answer import cautions, interval
from facetasks.report.html.evidence import evidence_of, read_predictions
from facetasks.report.html.page import Card, Page, drawn
from facetasks.report.html.sweep_page import describe_data, task_exhibits
from facetasks.report.names import configuration_name, show, sweep_name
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
    notes = [*cautions(snapshot), *cautions(other)]
    if first.is_picked_by_score or second.is_picked_by_score:
        notes.append(CHOSEN)
    sections = {f"By {group}": drawn({"The paired errors": lambda: _paired(pairing, group, snapshot.unit)})}
    sections["Settings"] = drawn({"The settings": lambda: _settings(a, b)})
    if len(a.row) < len(whole_a.row) or len(b.row) < len(whole_b.row):
        notes.append("The sweeps held out different samples. Only those that both scored are compared.")
        # A fit's baseline is that of all its samples.
        a = replace(a, baseline=np.where(np.isin(a.fit, whole_a.fit[~np.isin(whole_a.row, a.row)]), np.nan, a.baseline))
    sections["Errors"] = task_exhibits(evidence_of(snapshot, [a, b]))
    sides = [
        Card(
            label=label, headline=f"{errors.mean():.2f} {snapshot.unit}", lines=[model.name.removeprefix(f"{label}: ")]
        )
        for label, model, errors in (("A", a, pairing.first), ("B", b, pairing.second))
    ]
    return Page(
        title=f"{sweep_name(snapshot)} against {sweep_name(other)}",
        about=f"A is {first.folder.root}, and B is {second.folder.root}. {describe_data(snapshot)}",
        cards=[_verdict(pairing, group, snapshot.unit), *sides],
        cautions=list(dict.fromkeys(notes)),
        sections=sections,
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


def _paired(pairing: Pairing, group: str, unit: str) -> Iterator[Exhibit]:
    differences = pairing.differences
    figure, (panel,) = panels(height=2.8)
    if len(differences) <= MAX_NAMED:
        panel.bar(range(len(differences)), differences, color=np.where(differences > 0, BLUE, ORANGE).tolist())
        names = [clipped(name, 16) for name in pairing.groups]
        panel.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > 90 else 0)
        panel.set(ylabel=f"B minus A, {unit}")
    else:
        panel.hist(differences, 40, color=BLUE)
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set(xlabel=f"B minus A, {unit}", ylabel="count")
    yield Picture(name="differences", title="The differences", note="Above zero, A is better.", png=png(figure))
    columns = pairing.groups, pairing.first.tolist(), pairing.second.tolist(), differences.tolist()
    yield Table(
        name="paired",
        title=f"Error per {group}, in {unit}",
        columns=[group, "A", "B", "B minus A"],
        rows=list(zip(*columns, strict=True)),
    )


def _settings(first: Predictions, second: Predictions) -> Iterator[Exhibit]:
    keys = [key for key in first.settings if not key.startswith(NO_BEARING)]
    rows = [[key, show(first.settings[key]), show(second.settings.get(key))] for key in keys]
    if differing := [row for row in rows if row[1] != row[2]]:
        yield Table(name="settings", title="Settings that differ", columns=["setting", "A", "B"], rows=differing)
