"""A sweep's saved view in MLflow's UI: a table of its configurations, and charts that compare them.

The view's form is the UI's own, which has no Python API. The browser tests fail when it changes.
"""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

from facetasks.data.dataset import natural_order
from facetasks.report.names import count, short_key, sweep_name
from facetasks.results.records import SCORED, Cell
from facetasks.results.snapshot import Snapshot
from facetasks.runtime.tracking.run import View, metric_part, runs_filter

VIEW_TAG = "mlflow.sharedViewState."
NOT_GENAI = {"workflowType": "machine_learning"}
MOST_PEOPLE_IN_A_CHART = 30
RUN_NAME_COLUMN = "attributes.`Run Name`"


def score_metric(fold: str, is_screening: bool = False) -> str:
    return f"{'screening_score' if is_screening else 'score'}/{metric_part(fold)}"


def curve_metric(fit: Cell) -> str:
    """Of a fit's curve on its configuration's run. A screening fit is scored only at its end, so it gives its loss."""
    name = f"train_loss/screening {fit.fold.strip('()')}" if fit.by_fold else f"held_out_score/{metric_part(fit.fold)}"
    return f"{name}: seed {fit.seed}" if fit.seed else name


def mean_curve_metric(name: str, snapshot: Snapshot) -> str:
    """A sweep that is extended has other means, and so needs other names."""
    return f"{name}/mean: {count(len(snapshot.columns), 'fit')}"


def view_key(snapshot: Snapshot) -> str:
    return snapshot.id[:12]


def configurations_query(snapshot: Snapshot) -> dict[str, Any]:
    chosen = f"tags.level = 'configuration' and tags.state != 'superseded' and {runs_filter(snapshot.id)}"
    return {"searchFilter": chosen, "orderByKey": "metrics.`adjusted_score`", "orderByAsc": True}


def sweep_view(snapshot: Snapshot) -> View:
    widths = {"metrics.`score`": 85, "metrics.`adjusted_score`": 140, "tags.`outcome`": 260}
    widths |= {f"params.`{key}`": 40 + 7 * len(key) for key in snapshot.keys}
    widths |= {"metrics.`baseline`": 100, "tags.`metric`": 190}
    name_width = 70 + 20 * len(snapshot.keys) + 7 * sum(len(short_key(key)) + 3 for key in snapshot.keys)
    section = {"uuid": "facetasks", "name": "The sweep", "display": True, "isReordered": True, "columns": 1}
    charts = [
        {"uuid": f"facetasks-{number}", "metricSectionId": section["uuid"], "isGenerated": False} | chart
        for number, chart in enumerate(_charts(snapshot))
    ]
    state = configurations_query(snapshot) | {
        "selectedColumns": [*widths, "attributes.`Dataset`", "attributes.`User`"],
        "columnOrder": [RUN_NAME_COLUMN, *widths],
        "columnWidths": {RUN_NAME_COLUMN: min(max(name_width, 190), 330)} | widths,
        "compareRunSections": [section],
        "compareRunCharts": charts,
        "isAccordionReordered": True,  # or the UI sorts its own sections before ours
    }
    return View(key=view_key(snapshot), name=f"{sweep_name(snapshot)}: configurations", state=state)


def _charts(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    def line(metric: str) -> dict[str, Any]:
        axes = {"xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear", "range": {}}
        return {"type": "LINE", "metricKey": metric, "lineSmoothness": 0} | axes

    def bars(folds: Iterable[str], is_screening: bool) -> dict[str, Any]:
        metrics = [score_metric(fold, is_screening) for fold in sorted(folds, key=natural_order)]
        return {"type": "BAR", "metricKey": metrics[0], "selectedMetricKeys": metrics[:MOST_PEOPLE_IN_A_CHART]}

    if snapshot.keys:
        axes = {"selectedParams": snapshot.keys, "selectedMetrics": ["adjusted_score"]}
        yield {"type": "PARALLEL", "showAllRuns": True} | axes
    yield line(mean_curve_metric("held_out_score", snapshot))
    if len(folds := {fold for fold, _ in snapshot.columns}) > 1:
        yield bars(folds, is_screening=False)
    # Only complete configurations have a mean. The others overlay on the fit that most of them have.
    scored = [fit for fit in snapshot.table_fits if fit.status in SCORED]
    if scored and len(snapshot.columns) > 1:
        shared = Counter((fit.fold, fit.seed) for fit in scored)
        most = max(scored, key=lambda fit: (shared[fit.fold, fit.seed], fit.fold, fit.seed))
        yield line(curve_metric(most))
        if most.by_fold:
            yield bars(most.by_fold, is_screening=True)
    yield line(mean_curve_metric("train_loss", snapshot))


def view_tag(view: View, before: str | None) -> str:
    """The value of the view's experiment tag, which is `before` if that is still right."""
    shown = {"name": view.name, "state": json.dumps(view.state)}
    if before and shown.items() <= json.loads(before).items():
        return before
    return json.dumps(shown | {"createdAt": int(time.time() * 1000)})


def runs_link(experiment_id: str, query: dict[str, Any]) -> str:
    """From the UI's address."""
    typed = {name: json.dumps(value) if isinstance(value, bool) else value for name, value in query.items()}
    return f"#/experiments/{experiment_id}/runs?{urlencode(typed | NOT_GENAI, quote_via=quote)}"


def view_links(experiment_id: str, key: str) -> dict[str, str]:
    table = {"viewStateShareKey": key}
    return {
        "Configurations": runs_link(experiment_id, table),
        "Charts": runs_link(experiment_id, table | {"compareRunsMode": "CHART"}),
    }


def run_link(experiment_id: str, run_id: str, artifact: str | None = None) -> str:
    page = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{experiment_id}/runs/{run_id}{page}?{urlencode(NOT_GENAI)}"
