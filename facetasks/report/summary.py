"""results.csv and summary.json."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from facetasks.data.dataset import natural_order
from facetasks.data.ingest.csv_file import as_text
from facetasks.report.names import show
from facetasks.results.folder import RESULTS, SUMMARY, SweepFolder
from facetasks.results.records import SCORED
from facetasks.results.snapshot import Snapshot
from facetasks.search.race.estimate import assess
from facetasks.versioning import dump_versioned

SUMMARY_VERSION = 1
COLUMNS = ("config", "fold", "seed", "status", "score", "baseline", "seconds")


def write_results(folder: SweepFolder, snapshot: Snapshot) -> None:
    (folder.root / RESULTS).write(results_csv(snapshot).encode())
    (folder.root / SUMMARY).write(dump_versioned(summarise(snapshot), SUMMARY_VERSION))


def result_rows(snapshot: Snapshot) -> Iterator[list[Any]]:
    """The header, then a row per fit."""
    rows = {row.id: row for row in snapshot.rows}
    yield [*COLUMNS, *snapshot.keys, "control", "key"]
    for cell in sorted(snapshot.cells, key=lambda cell: (cell.config, natural_order(cell.fold), cell.seed)):
        row = rows[cell.config]
        outcome = [cell.status, cell.score, cell.baseline, round(cell.seconds, 2)]
        yield [cell.config, cell.fold, cell.seed, *outcome, *map(row.params.get, snapshot.keys), row.control, cell.key]


def results_csv(snapshot: Snapshot) -> str:
    text = io.StringIO()
    rows = (["" if value is None else show(as_text(value)) for value in row] for row in result_rows(snapshot))
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def summarise(snapshot: Snapshot) -> dict[str, Any]:
    statuses = Counter(cell.status for cell in snapshot.cells)
    verdict = assess(snapshot.table())
    summary: dict[str, Any] = {
        "name": snapshot.name,
        "version": snapshot.version,
        "task": snapshot.task,
        "state": snapshot.phase,
        "metric": snapshot.metric,
        "unit": snapshot.unit,
        "data": {key: snapshot.data[key] for key in ("fingerprint", "convention", "synthetic")},
        "best": None,
        "rivals": [],
        "sealed": None,
        "fits": {
            "finished": sum(statuses[status] for status in SCORED),
            "failed": statuses["failed"] + statuses["diverged"],
            "stopped": statuses["stopped"],
            "reused": snapshot.reused,
            "trained": len(snapshot.cells) - statuses["running"] - snapshot.reused,
            "seconds": round(sum(sorted(cell.seconds for cell in [*snapshot.cells, snapshot.sealed] if cell)), 2),
            "cells": len(snapshot.rows) * len(snapshot.columns),
        },
        "hours": snapshot.spent.seconds / 3600,
        "gpu_hours": snapshot.spent.gpu_seconds / 3600,
    }
    if verdict is None:
        return summary
    winner = snapshot.rows[verdict.winner]
    cells = [cell for cell in snapshot.cells if cell.config == winner.id]
    summary["best"] = {
        "config": winner.id,
        "params": winner.params,
        "score": verdict.score,
        "estimate": verdict.estimate,
        "interval": verdict.interval,
        "baseline": float(np.mean(sorted(cell.baseline or 0 for cell in cells))),
        "collapsed_fits": sum(cell.status == "collapsed" for cell in cells),
        "settings": winner.settings,
    }
    summary["rivals"] = [
        {"config": (row := snapshot.rows[rival.row]).id, "params": row.params, "control": row.control}
        | {
            "fits": rival.shared,
            "difference": rival.difference,
            "interval": rival.interval,
            "verdict": rival.verdict,
        }
        for rival in verdict.rivals
    ]
    if (sealed := snapshot.sealed) and sealed.status in SCORED and sealed.config == winner.id:
        people = snapshot.settings["search.sealed"]
        summary["sealed"] = {
            "people": people,
            "score": sealed.score,
            "baseline": sealed.baseline,
            "looks": snapshot.sealed_looks,
        }
    return summary
