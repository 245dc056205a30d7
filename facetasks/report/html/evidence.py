"""A sweep's predictions and data, read back for its report."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from facetasks.catalog import open_data, read_settings, stored_task
from facetasks.config import as_stored
from facetasks.data.store import Manifest, Store
from facetasks.errors import UserError
from facetasks.exhibits import Evidence, Predictions
from facetasks.report.html.ranking import Entry, marked_name, ranking
from facetasks.report.names import configuration_name
from facetasks.results.folder import SweepFolder
from facetasks.results.records import SCORED, Cell
from facetasks.results.snapshot import Row, Snapshot
from facetasks.task import Task

MAX_MODELS = 16  # every placement of TCAM


def scored_cells(snapshot: Snapshot, row: Row) -> list[Cell]:
    cells = (cell for cell in snapshot.cells if cell.config == row.id and cell.status in SCORED)
    return sorted(cells, key=lambda cell: (cell.seed, cell.fold))


def featured(snapshot: Snapshot) -> list[Entry]:
    """The leader, the controls, and then the rivals that have the most fits. Of too many, ties are kept first."""
    entries = [entry for entry in ranking(snapshot) if entry.fits and entry.score is not None]
    rivals = sorted(entries[1:], key=lambda entry: (not entry.row.control, -entry.fits))
    wanted = sorted(rivals, key=lambda entry: not (entry.row.control or (entry.rival and entry.rival.verdict == "tie")))
    kept = {entry.place for entry in wanted[: MAX_MODELS - 1]}
    return [*entries[:1], *(entry for entry in rivals if entry.place in kept)]


def read_entry(folder: SweepFolder, snapshot: Snapshot, entry: Entry) -> Predictions:
    is_close = entry.rival is not None and entry.rival.verdict != "worse"
    return replace(read_predictions(folder, snapshot, entry.row), name=entry.name, is_close=is_close)


def read_predictions(folder: SweepFolder, snapshot: Snapshot, row: Row, name: str | None = None) -> Predictions:
    cells, name = scored_cells(snapshot, row), name or configuration_name(row)
    tables, fits = [], folder.fits
    for cell in cells:
        try:
            tables.append(pq.ParquetFile(io.BytesIO(fits.predictions(cell.key).read())).read())
        except (OSError, pa.ArrowException):
            raise UserError(
                f"{fits.predictions(cell.key)}, a fit of {name}, is gone or damaged. "
                f"To train it again, delete {fits.file('records', cell.key)} and run the sweep."
            ) from None
    table, sizes = pa.concat_tables(tables), [len(table) for table in tables]
    shape = -1, *snapshot.data["label_shape"]
    return Predictions(
        name=marked_name(name, len(cells), len(snapshot.columns), any(c.status == "collapsed" for c in cells)),
        config=row.id,
        settings=snapshot.settings | as_stored(_task(snapshot).recipe, row.settings) | {"task": snapshot.task},
        complete=len(cells) == len(snapshot.columns),
        fit=np.repeat([cell.key for cell in cells], sizes),
        fold=np.repeat([cell.fold for cell in cells], sizes),
        baseline=np.repeat(np.array([cell.baseline for cell in cells], float), sizes),
        row=table["row"].to_numpy(),
        sample=np.array(table["name"].to_pylist()),
        group=np.array(table["group"].to_pylist()),
        subset=np.array(table["subset"].to_pylist()),
        truth=table["truth"].combine_chunks().flatten().to_numpy().reshape(shape),
        predicted=table["predicted"].combine_chunks().flatten().to_numpy().reshape(shape),
        error=table["error"].to_numpy(),
    )


def evidence_of(snapshot: Snapshot, models: list[Predictions], store: Store | None = None) -> Evidence:
    """Unless it is given, the store is opened when it is first needed."""
    return Evidence(data=Manifest(**snapshot.data), models=models, store=cache(lambda: store or _reopen(snapshot)))


def _task(snapshot: Snapshot) -> Task:
    return stored_task({"task": snapshot.task}, f"The sweep {snapshot.name}")


def _reopen(snapshot: Snapshot) -> Store:
    data = snapshot.settings["data"]
    task = _task(snapshot)
    store = open_data(data, task, snapshot.data["size"], read_settings(task, snapshot.settings))
    if store.manifest.fingerprint != snapshot.data["fingerprint"]:
        raise UserError(f"{data} is no longer the data that this sweep ran on.")
    return store
