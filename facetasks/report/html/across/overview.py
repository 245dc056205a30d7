"""Any number of configurations, from any sweeps of one task, side by side."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

from facetasks.errors import UserError
from facetasks.exhibits import Exhibit, Predictions, Table, Value
from facetasks.report.answer import cautions
from facetasks.report.html.across.comparison import CHOSEN, Pairing, Side
from facetasks.report.html.evidence import evidence_of, read_predictions
from facetasks.report.html.page import Card, Page, drawn, numbered_apart
from facetasks.report.html.parts.cards import unfinished
from facetasks.report.html.results_table import Result, results_table, sweep_results
from facetasks.report.html.sweep_page import task_exhibits
from facetasks.report.names import configuration_name, count, short_path, sweep_name

MAX_SIDES, MAX_CARDS = 100, 4


def overview_page(sides: list[Side]) -> Page:
    """Those that held out the same samples share a column, and are paired with the first of them."""
    if len(tasks := {side.snapshot.data["task"] for side in sides}) > 1:
        raise UserError(f"These sweeps have different tasks ({' and '.join(sorted(tasks))}), and fit in no one table.")
    if len(sides) > MAX_SIDES:
        raise UserError(f"That is {len(sides)} configurations, and a report takes at most {MAX_SIDES}.")
    sides = list({(side.folder, side.row.id): side for side in sides}.values())
    results = [_result(side) for side in sides]
    sections = {"Results": drawn({"The results": partial(results_table, results, "Every configuration", plot=True)})}
    columns: dict[Hashable, list[tuple[Side, Result]]] = {}
    for side, result in zip(sides, results, strict=True):
        columns.setdefault(result.data, []).append((side, result))
    for (side, result), *others in columns.values():
        members = [(side, result), *others]
        names = Counter(named.row for _, named in members)
        models = [
            read_predictions(
                own.folder, own.snapshot, own.row, named.row + (f" ({named.origin})" if names[named.row] > 1 else "")
            )
            for own, named in members
        ]
        paired = drawn({"The paired differences": partial(_differences, models, side.snapshot.data["grouped_by"])})
        title = result.column if result.column not in sections else f"{result.column} ({result.origin})"
        sections[title] = paired + task_exhibits(evidence_of(side.snapshot, models))
    notes = [note for side in sides for note in (*unfinished(side.snapshot), *cautions(side.snapshot))]
    notes += [CHOSEN] if any(side.is_picked_by_score for side in sides) else []
    notes += ["The columns differ in their data or folds: compare only within one."] if len(columns) > 1 else []
    return Page(
        title=f"{sweep_name(sides[0].snapshot)} against {count(len(sides) - 1, 'other')}",
        about=f"{count(len(sides), 'configuration')}, each with all its fits, scored by {results[0].unit} on held-out "
        f"faces: lower is better. From {', '.join(dict.fromkeys(short_path(side.folder.root) for side in sides))}.",
        cards=[_lowest(members) for members in columns.values() if len(members) > 1][:MAX_CARDS],
        cautions=list(dict.fromkeys(notes)),
        sections=numbered_apart(sections),
        caveat=" ".join(dict.fromkeys(notes)),
    )


def _lowest(members: list[tuple[Side, Result]]) -> Card:
    means = [(statistics.fmean(result.scores.values()), result) for _, result in members]
    (score, best), (next_score, second), *_ = sorted(means, key=lambda pair: pair[0])
    lines = [
        f"It scores {score:.2f}, and {second.row} {next_score:.2f}. A small gap may be chance: see the intervals below."
    ]
    lines += [f"{own.row} {own.caution}." for own in (best, second) if own.caution]
    return Card(label=f"Lowest error on {best.column}", headline=best.row, lines=lines, is_warning=bool(best.caution))


def _result(side: Side) -> Result:
    (result,) = sweep_results(side.snapshot, [row := side.row])
    return replace(result, row=row.name or f"{sweep_name(side.snapshot)}: {configuration_name(row)}")


def _differences(models: list[Predictions], group: str) -> Iterator[Exhibit]:
    first, *others = models
    rows: list[list[Value]] = []
    for model in others:
        pairing = Pairing.of(first, model)
        better = int((pairing.differences < 0).sum())
        rows.append([model.name, float(pairing.differences.mean()), *(pairing.interval or (None, None)), better])
    if rows:
        yield Table(
            name="paired",
            title=f"Each one's error minus that of {first.name}",
            note=f"Each {group} counts once. The interval is Student's, and is not widened for making several.",
            columns=["model", "difference", "95% low", "95% high", f"better on, of {len(pairing.groups)}"],
            rows=rows,
        )
