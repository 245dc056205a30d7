"""The landmark task's part of a report. Errors are in percent of the inter-ocular distance unless named otherwise."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from facetasks.data.store import subset_rows
from facetasks.exhibits import Analysis, Chart, Evidence, Exhibit, Note, Predictions, Table, Value
from facetasks.exhibits.charts import MAX_LINES, coloured, keyed, lines, number, where
from facetasks.landmarks import metrics
from facetasks.landmarks.published import published
from facetasks.landmarks.schemes import PARTS, Scheme, scheme_of

METRICS = {"nme_inter_pupil": "NME inter-pupil", "failure_rate": "FR@0.1", "auc": "AUC@0.1"}
CED_POINTS = 101
SHARE = "faces at or below it, percent"


def scores(evidence: Evidence) -> Iterator[Exhibit]:
    scheme, rows = _scheme(evidence), []
    for model in evidence.comparable:
        fits = [model[model.fit == fit] for fit in np.unique(model.fit)]
        others = [metrics.other_metrics(fit.predicted, fit.truth, scheme) for fit in fits]
        means = [
            float(np.mean([f[name] for f in others])) if all(name in f for f in others) else None for name in METRICS
        ]
        rows.append([model.name, model.mean(model.error), *means])
    first = evidence.models[0]
    yield Table(
        name="metrics",
        title=f"Scores on the {len(np.unique(first.row))} held-out faces, in percent",
        note="FR is the share of faces with an inter-ocular error above 10%. A higher AUC is better.",
        columns=["model", "NME inter-ocular", *METRICS.values()],
        rows=[*rows, ["baseline (the mean face)", first.mean(first.baseline), None, None, None]],
    )


def cumulative_errors(evidence: Evidence) -> Iterator[Exhibit]:
    scheme, models = _scheme(evidence), evidence.comparable[:MAX_LINES]
    normalisers = {"inter-ocular": scheme.outer_eye_corners}
    if scheme.pupils and all(metrics.has_ends(model.truth, scheme.pupils) for model in models):
        normalisers["inter-pupil"] = scheme.pupils
    data: list[dict[str, Any]] = []
    panels, colours = [], coloured(model.name for model in models)
    for at, (name, ends) in enumerate(normalisers.items()):
        errors = [np.sort(metrics.normalised_errors(model.predicted, model.truth, ends)) for model in models]
        limits = np.linspace(0, np.ceil(max(metrics.FAILURE_PERCENT, float(np.percentile(errors[0], 95)))), CED_POINTS)
        for model, own in zip(models, errors, strict=True):
            shares = 100 * np.searchsorted(own, limits, "right") / len(own)
            points = zip(limits.tolist(), shares.tolist(), strict=True)
            data += [{"model": model.name, "normaliser": name, "error, percent": x, SHARE: y} for x, y in points]
        x, y = number("error, percent", f"{name} error, percent", nice=False), number(SHARE, domain=[0, 100])
        panels.append(lines(x, y, keyed("model", colours, at == 0)) | {"transform": [where("normaliser", name)]})
    yield Chart(name="ced", title="Cumulative error distribution", note="Higher is better.", data=data, panels=panels)


def per_subset(evidence: Evidence) -> Iterator[Exhibit]:
    first = evidence.models[0]
    sizes = {name: len(np.unique(first.row[rows])) for name, rows in subset_rows(first.subset).items()}
    if not sizes:
        yield Note("The held-out faces belong to no named subset. 300W names only its test faces.")
        return

    def line(model: Predictions) -> list[Value]:
        parts = {name: model[rows] for name, rows in subset_rows(model.subset).items()}
        return [model.name, *(parts[name].mean(parts[name].error) for name in sizes)]

    yield Table(
        name="per-subset",
        title="NME per subset",
        note="Inter-ocular, in percent. The number of faces is in brackets.",
        columns=["model", *(f"{name} ({size})" for name, size in sizes.items())],
        rows=[line(model) for model in evidence.comparable],
    )


def per_part(evidence: Evidence) -> Iterator[Exhibit]:
    scheme = _scheme(evidence)
    if scheme.name not in PARTS:
        yield Note(f"There is no error by facial part: the scheme {scheme.name} does not say which points make each.")
        return

    def line(model: Predictions) -> list[Value]:
        errors = np.ma.masked_invalid(metrics.point_errors(model.predicted, model.truth, scheme.outer_eye_corners))
        return [model.name, *(mean(model, errors[:, points].mean(axis=1)) for points in PARTS[scheme.name].values())]

    def mean(model: Predictions, errors: np.ma.MaskedArray) -> float | None:
        """Over the faces that have a point of the part."""
        return model[~np.ma.getmaskarray(errors)].mean(errors.compressed()) if errors.count() else None

    yield Table(
        name="per-part",
        title="NME per facial part",
        note="Inter-ocular, in percent.",
        columns=["model", *PARTS[scheme.name]],
        rows=[line(model) for model in evidence.comparable],
    )


def _scheme(evidence: Evidence) -> Scheme:
    return scheme_of(evidence.data.convention, evidence.data.scheme)


ANALYSES: dict[str, Analysis] = {
    "The table of scores": scores,
    "The published figures": published,
    "The CED curves": cumulative_errors,
    "The per-subset table": per_subset,
    "The error by facial part": per_part,
}
