"""A paper's table: a row for each model, a column for each dataset, and the mean and deviation over seeds."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from facetasks.exhibits import Chart, Exhibit, Marked, MeanAndSd, Table, Value
from facetasks.exhibits.charts import BLUE, GREY, ORANGE, heading, keyed, named_dots, number, where
from facetasks.report.names import configuration_name, data_name, sweep_name
from facetasks.results.folder import SweepFolder
from facetasks.results.records import SCORED, Cell
from facetasks.results.snapshot import Row, Snapshot
from facetasks.storage.location import Location

Published = Mapping[str, Mapping[str, float]]  # by method, and then by column
PUBLISHED = " (published)"
KINDS = {"ours": BLUE, "published": GREY, "not reliable": ORANGE}


@dataclass(frozen=True, kw_only=True)
class Result:
    """One model's scores on one dataset. Those that are of the same model and data are seeds of one cell."""

    row: str
    column: str
    model: Hashable
    data: Hashable  # with its folds
    origin: str  # tells apart two rows or columns of one name
    scores: dict[int, float]  # by seed. There are none if it lacks some fits
    unit: str
    baseline: float | None = None
    trained_on: str | None = None  # the name of that dataset, if it is another
    caution: str = ""


def sweep_results(snapshot: Snapshot, rows: list[Row], column: str | None = None) -> Iterator[Result]:
    """A seed's score is its mean over the folds."""
    fits: dict[str, list[Cell]] = {}
    for cell in snapshot.cells:
        if cell.status in SCORED:
            fits.setdefault(cell.config, []).append(cell)
    stored = SweepFolder.at(Location(snapshot.path)).fits
    folds = tuple(sorted({fold for fold, _ in snapshot.columns}))
    for row in rows:
        own = cells if len(cells := fits.get(row.id, [])) == len(snapshot.columns) else []
        # Code and starting weights are no part of an id. With no record to tell, the sweep must be the same.
        record = stored.record(own[0].key) if own else None
        trained_as = (record.starting_weights, record.precision, record.workers) if record else snapshot.path
        collapsed = sum(cell.status == "collapsed" for cell in own)
        caution = f"ignores the image in {collapsed} of {len(own)} fits (collapsed)" if collapsed else ""
        yield Result(
            row=configuration_name(row),
            column=column or column_name(snapshot),
            model=(row.id, trained_as),
            data=(snapshot.data["fingerprint"], snapshot.split, folds),
            origin=sweep_name(snapshot),
            scores={
                seed: statistics.fmean(cell.score or 0 for cell in own if cell.seed == seed)
                for seed in sorted({cell.seed for cell in own})
            },
            unit=f"{metric_words(snapshot.metric)} in {snapshot.unit}",
            baseline=statistics.fmean(cell.baseline or 0 for cell in own) if own else None,
            caution=caution if own else "did not finish all its fits",
        )


def metric_words(metric: str) -> str:
    return metric.replace("nme_inter_", "NME inter-").replace("_", " ")


def paper_rows(snapshot: Snapshot) -> list[Row]:
    """In the space's order: those that have, or should have, every fold."""
    complete, wants_all = snapshot.table().complete, not snapshot.settings["search.race"]
    return [row for row, whole in zip(snapshot.rows, complete, strict=True) if whole or row.control or wants_all]


def column_name(snapshot: Snapshot, name: str | None = None) -> str:
    name, folds = name or data_name(snapshot.settings["data"]), {fold for fold, _ in snapshot.columns}
    if snapshot.settings["search.folds"]:
        return f"{name}, {len(folds)} of its folds"
    return f"{name}, {min(folds)} faces" if folds in ({"validation"}, {"test"}) else name


def results_table(
    results: list[Result], title: str, published: Published | None = None, plot: bool = False
) -> Iterator[Exhibit]:
    cells, baselines, cautions = _gathered(results)
    theirs = {method + PUBLISHED: scores for method, scores in (published or {}).items()}
    columns = list(dict.fromkeys(column for row in (*cells.values(), *theirs.values()) for column in row))
    sources = [result.trained_on for result in results]  # so that a matrix has its empty cells on the diagonal
    columns.sort(key=lambda column: sources.index(column) if column in sources else len(sources))
    values: dict[str, Mapping[str, Value]] = {**theirs}
    values |= {
        name: {column: _over_seeds(scores, cautions.get((name, column))) for column, scores in row.items()}
        for name, row in cells.items()
    }
    values |= {name: {column: statistics.fmean(own) for column, own in row.items()} for name, row in baselines.items()}
    seeds = sorted({len(scores) for row in cells.values() for scores in row.values() if scores})
    over = f"Mean ± standard deviation over {' or '.join(map(str, seeds))} seeds." if seeds[-1:] > [1] else "One seed."
    notes = [f"The {' and '.join(dict.fromkeys(result.unit for result in results))}; lower is better. {over}"]
    notes += ["A baseline gives one answer for every image."] if baselines else []
    notes += ["Published figures are copied, and were not measured here."] if theirs else []
    notes += ["A score marked ! is not reliable."] if any(cells[name][column] for name, column in cautions) else []
    notes += [f"On {column}, {name} {caution}." for (name, column), own in cautions.items() for caution in own]
    rows = [[name, *map(row.get, columns)] for name, row in values.items()]
    yield Table(name="results", title=title, note=" ".join(notes), columns=["model", *columns], rows=rows)
    if plot and (theirs or seeds):
        yield _plotted({name: row for name, row in values.items() if name not in baselines}, columns, results[0].unit)


def _gathered(
    results: list[Result],
) -> tuple[dict[str, dict[str, dict[int, float]]], dict[str, dict[str, list[float]]], dict[tuple[str, str], list[str]]]:
    """Scores, baselines and cautions, by row and column."""
    cells: dict[str, dict[str, dict[int, float]]] = {}
    baselines: dict[str, dict[str, list[float]]] = {}
    column_names: dict[str, dict[Hashable, str]] = {}
    row_names: dict[str, dict[Hashable, str]] = {}
    # A sweep's row may have its own recipe for each dataset, so long as no dataset has two under that name.
    models = Counter(place[:2] for place in {(result.row, result.data, result.model) for result in results})
    ambiguous = {row for (row, _), number in models.items() if number > 1}
    cautions: dict[tuple[str, str], list[str]] = {}
    for result in results:
        column = _told_apart(column_names.setdefault(result.column, {}), result.data, result.column, result.origin)
        model = result.model if result.trained_on or result.row in ambiguous else None
        row = _told_apart(row_names.setdefault(result.row, {}), model, result.row, result.origin)
        cells.setdefault(row, {}).setdefault(column, {}).update(result.scores)
        if result.baseline is not None:
            name = f"baseline from {result.trained_on}" if result.trained_on else "baseline"
            baselines.setdefault(name, {}).setdefault(column, []).append(result.baseline)
        if result.caution and result.caution not in cautions.setdefault((row, column), []):
            cautions[row, column].append(result.caution)
    return cells, {name: row for name, row in baselines.items() if name not in cells}, cautions


def _told_apart(names: dict[Hashable, str], thing: Hashable, name: str, origin: str) -> str:
    """`names` has the things that already go by this name."""
    candidates = [name, f"{name} ({origin})", f"{name} ({origin}, {len(names) + 1})"]
    return names.setdefault(thing, next(free for free in candidates if free not in names.values()))


def _over_seeds(scores: dict[int, float], cautions: list[str] | None) -> Value:
    if not (own := list(scores.values())):
        return None
    value = MeanAndSd(statistics.fmean(own), statistics.stdev(own)) if len(own) > 1 else own[0]
    return Marked(value, "; ".join(cautions)) if cautions else value


def _plotted(values: dict[str, Mapping[str, Value]], columns: list[str], unit: str) -> Chart:
    data = [
        _dot(name, column, row[column])
        for column in columns
        for name, row in values.items()
        if row.get(column) is not None
    ]
    colours = {kind: colour for kind, colour in KINDS.items() if any(dot["kind"] == kind for dot in data)}
    panels = [
        named_dots("model", rows, number("score", unit), ("low", "high"), keyed("kind", colours, len(colours) > 1))
        | {"title": heading(column), "transform": [where("data", column)]}
        for column, rows in Counter(dot["data"] for dot in data).items()
    ]
    note = "Lower is better. A bar is one standard deviation over seeds, each way."
    return Chart(name="results-chart", title="The same as a chart", note=note, data=data, panels=panels)


def _dot(name: str, column: str, value: Value) -> dict[str, Any]:
    dot: dict[str, Any] = {"model": name, "data": column, "kind": "published" if name.endswith(PUBLISHED) else "ours"}
    if isinstance(value, Marked):
        dot |= {"kind": "not reliable", "caution": value.caution}
        value = value.value
    if isinstance(value, MeanAndSd):
        return dot | {"score": value.mean, "low": value.mean - value.sd, "high": value.mean + value.sd}
    return dot | {"score": value}
