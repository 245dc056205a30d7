"""results.csv and summary.json."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from facetasks.data.dataset import natural_order
from facetasks.data.ingest.tables.csv_file import as_text
from facetasks.report.advice import advise, next_command, winners_baseline
from facetasks.report.names import collapsed_fits, short_path, show
from facetasks.results.folder import RESULTS, SUMMARY, SweepFolder
from facetasks.results.records import SCORED
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.race.verdict import assess
from facetasks.versioning import dump_versioned

SUMMARY_VERSION = 2  # in 1, `undecided` was `unknown` or `tie`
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


def _described(row: Row) -> dict[str, Any]:
    return {"config": row.id, "name": row.name, "params": row.params, "cost": row.cost and row.cost.model_dump()}


def summarise(snapshot: Snapshot) -> dict[str, Any]:
    statuses, table = Counter(cell.status for cell in snapshot.table_fits), snapshot.table()
    verdict = assess(table)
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
        "over_limit": list(map(_described, snapshot.over_limit)),
        "sealed": None,
        "advice": [],
        "next": None,
        "fits": {
            "finished": sum(statuses[status] for status in SCORED),
            "failed": statuses["failed"] + statuses["diverged"],
            "stopped": statuses["stopped"],
            "reused": snapshot.reused,
            "trained": statuses.total() - statuses["running"] - snapshot.reused,
            "screening": sum(cell.status != "running" for cell in snapshot.screening),
            "seconds": round(sum(sorted(cell.seconds for cell in snapshot.fits)), 2),
            "cells": len(snapshot.rows) * len(snapshot.columns),
        },
        "hours": snapshot.spent.seconds / 3600,
        "gpu_hours": snapshot.spent.gpu_seconds / 3600,
    }
    if verdict is None:
        return summary
    winner = snapshot.rows[verdict.winner]
    collapsed = collapsed_fits(snapshot, table)
    summary["best"] = {
        **_described(winner),
        "score": verdict.score,
        "spread": verdict.spread,
        "estimate": verdict.estimate,
        "interval": verdict.interval,
        "new_people_interval": verdict.new_people,
        "tie_margin": verdict.tie_margin,
        "baseline": winners_baseline(snapshot, verdict),
        "collapsed_fits": collapsed[winner.id],
        "settings": winner.settings,
    }
    summary["rivals"] = [
        {
            **_described(row := snapshot.rows[rival.row]),
            "control": row.control,
            "fits": rival.shared,
            "screening_fits": rival.screened,
            "collapsed_fits": collapsed[row.id],
            "difference": rival.difference,
            "interval": rival.interval,
            "verdict": rival.verdict,
            "fits_to_settle": rival.fits_to_settle,
        }
        for rival in verdict.rivals
    ]
    if snapshot.has_answer:
        advice = advise(snapshot, table, verdict)
        summary["advice"] = list(map(asdict, advice))
        if snapshot.phase == "finished":
            summary["next"] = next_command(advice, short_path(snapshot.path))
    if (sealed := snapshot.sealed) and sealed.status in SCORED and sealed.config == winner.id:
        people = snapshot.settings["search.sealed"]
        summary["sealed"] = {
            "people": people,
            "score": sealed.score,
            "baseline": sealed.baseline,
            "looks": snapshot.sealed_looks,
        }
    return summary
