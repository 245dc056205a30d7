"""A paper's table: a row for each model, a column for each dataset, and the mean and deviation over seeds."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from facetasks.exhibits import Exhibit, MeanAndSd, Picture, Table, Value
from facetasks.exhibits.plotting import BLUE, GREY, clipped, panels, png
from facetasks.report.names import configuration_name, data_name, sweep_name
from facetasks.results.folder import SweepFolder
from facetasks.results.records import SCORED, Cell
from facetasks.results.snapshot import Row, Snapshot
from facetasks.storage.location import Location

Published = Mapping[str, Mapping[str, float]]  # by method, and then by column
PUBLISHED = " (published)"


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
        caution = f"ignores the image in {collapsed} of {len(own)} fits" if collapsed else ""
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
            unit=f"{snapshot.metric} in {snapshot.unit}",
            baseline=statistics.fmean(cell.baseline or 0 for cell in own) if own else None,
            caution=caution if own else "did not finish all its fits",
        )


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
    values |= {name: {column: _over_seeds(scores) for column, scores in row.items()} for name, row in cells.items()}
    values |= {name: {column: statistics.fmean(own) for column, own in row.items()} for name, row in baselines.items()}
    seeds = sorted({len(scores) for row in cells.values() for scores in row.values() if scores})
    over = f"Mean ± standard deviation over {' or '.join(map(str, seeds))} seeds." if seeds[-1:] > [1] else "One seed."
    notes = [f"{' and '.join(dict.fromkeys(result.unit for result in results))}; lower is better. {over}"]
    notes += ["A baseline gives one answer for every image."] if baselines else []
    notes += ["Published figures are copied, and were not measured here."] if theirs else []
    rows = [[name, *map(row.get, columns)] for name, row in values.items()]
    yield Table(name="results", title=title, note=" ".join(notes + cautions), columns=["model", *columns], rows=rows)
    if plot:
        yield _plotted({name: row for name, row in values.items() if name not in baselines}, columns, results[0].unit)


def _gathered(
    results: list[Result],
) -> tuple[dict[str, dict[str, dict[int, float]]], dict[str, dict[str, list[float]]], list[str]]:
    """Scores and baselines by row and column, and the cautions."""
    cells: dict[str, dict[str, dict[int, float]]] = {}
    baselines: dict[str, dict[str, list[float]]] = {}
    column_names: dict[str, dict[Hashable, str]] = {}
    row_names: dict[str, dict[Hashable, str]] = {}
    # A sweep's row may have its own recipe for each dataset, so long as no dataset has two under that name.
    models = Counter(place[:2] for place in {(result.row, result.data, result.model) for result in results})
    ambiguous = {row for (row, _), number in models.items() if number > 1}
    cautions = []
    for result in results:
        column = _told_apart(column_names.setdefault(result.column, {}), result.data, result.column, result.origin)
        model = result.model if result.trained_on or result.row in ambiguous else None
        row = _told_apart(row_names.setdefault(result.row, {}), model, result.row, result.origin)
        cells.setdefault(row, {}).setdefault(column, {}).update(result.scores)
        if result.baseline is not None:
            name = f"baseline from {result.trained_on}" if result.trained_on else "baseline"
            baselines.setdefault(name, {}).setdefault(column, []).append(result.baseline)
        cautions += [f"On {column}, {row} {result.caution}."] if result.caution else []
    return cells, {name: row for name, row in baselines.items() if name not in cells}, list(dict.fromkeys(cautions))


def _told_apart(names: dict[Hashable, str], thing: Hashable, name: str, origin: str) -> str:
    """`names` has the things that already go by this name."""
    candidates = [name, f"{name} ({origin})", f"{name} ({origin}, {len(names) + 1})"]
    return names.setdefault(thing, next(free for free in candidates if free not in names.values()))


def _over_seeds(scores: dict[int, float]) -> Value:
    if len(scores) < 2:
        return next(iter(scores.values()), None)
    return MeanAndSd(statistics.fmean(scores.values()), statistics.stdev(scores.values()))


def _plotted(values: dict[str, Mapping[str, Value]], columns: list[str], unit: str) -> Picture:
    figure, axes = panels(len(columns), height=0.9 + 0.26 * len(values), sharey=True)
    for panel, column in zip(axes, columns, strict=True):
        for line, (name, row) in enumerate(values.items()):
            if isinstance(value := row.get(column), int | float | MeanAndSd):
                mean, sd = (value.mean, value.sd) if isinstance(value, MeanAndSd) else (value, None)
                panel.errorbar(mean, line, xerr=sd, fmt="o", color=GREY if name.endswith(PUBLISHED) else BLUE)
        panel.set(title=clipped(column, 40), xlabel=unit, ylim=(len(values) - 0.5, -0.5))
        panel.grid(axis="y", alpha=0.25)
    axes[0].set_yticks(range(len(values)), [clipped(name, 48) for name in values])
    note = "Blue is ours, and grey is published." if any(name.endswith(PUBLISHED) for name in values) else ""
    return Picture(name="results-chart", title="The same as a chart", note=note, png=png(figure))
