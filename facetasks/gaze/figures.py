"""The gaze task's part of a report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from facetasks.data.dataset import natural_order
from facetasks.exhibits import Analysis, Chart, Evidence, Exhibit, Note, Predictions, Spec, Table, Value, mean_by
from facetasks.exhibits.charts import having, heading, number, where
from facetasks.gaze.calibration import DRAWS, SAMPLE_COUNTS, calibrated_error
from facetasks.gaze.published import PaperScores, matching_benchmark
from facetasks.task import Floats

SAMPLES_PER_BIN, MAX_BINS, LEAST_IN_A_BIN = 12, 30, 3
LABELS, DIFFERENCE, HEAT = "Held-out labels", "Second minus first", "yelloworangered"


def per_person(evidence: Evidence) -> Iterator[Exhibit]:
    first = evidence.models[0]
    people = sorted(set(first.group.tolist()), key=natural_order)

    def line(name: str, errors: dict[str, float], has_mean: bool = True) -> list[Value]:
        has_mean = has_mean and set(people) <= errors.keys()
        return [
            name,
            float(np.mean([errors[person] for person in people])) if has_mean else None,
            *map(errors.get, people),
        ]

    shown = [model for model in evidence.models if model is first or model.complete or model.is_close]
    rows = [line(model.name, mean_by(model.group, model.error), model.complete) for model in shown]
    if (first.fold == first.group).all() and np.isfinite(first.baseline).all():  # else it is not one person's
        rows.append(line("baseline", mean_by(first.group, first.baseline)))
    if isinstance(benchmark := matching_benchmark(evidence), PaperScores):
        for name, errors in benchmark.by_person.items():
            rows.append([f"{name} (published)", benchmark.means[name], *errors])
    yield Table(
        name="per-person",
        title="Error per person, in degrees",
        note="The baseline always answers the other people's median gaze. A model near it has learnt nothing."
        + ("" if all(model.complete for model in shown) else " A model that lacks some fits has no mean."),
        columns=["model", "mean", *people],
        rows=rows,
    )


def published(evidence: Evidence) -> Iterator[Exhibit]:
    benchmark = matching_benchmark(evidence)
    if isinstance(benchmark, str):
        yield Note(f"No published figure is shown: {benchmark}.")
        return
    matches = [(model, score) for model in evidence.comparable if (score := benchmark.score_of(model))]
    if matches:
        yield Table(
            name="published",
            title=f"Beside the published errors on {benchmark.name}",
            note="The same network and folds. The paper does not state its whole recipe, its label convention, or "
            "which epoch it scored; ours is the last.",
            columns=["model", "ours", "published", "in the Res-Swin-GE paper"],
            rows=[[model.name, model.mean(model.error), *score] for model, score in matches],
        )


def over_gaze_directions(evidence: Evidence) -> Iterator[Exhibit]:
    """The paper's Figures 5 to 7."""
    first = evidence.models[0]
    grid = _Grid(first)
    counts = grid.sums(first[np.unique(first.row, return_index=True)[1]], None)
    yield Chart(
        name="error-by-direction",
        title="Labels and error over yaw and pitch",
        note=f"Positive yaw is towards the image's left. An error needs {LEAST_IN_A_BIN} samples in its square.",
        data=grid.squares(LABELS, "samples", np.where(counts, counts, np.nan))
        + grid.squares(first.name, "degrees", grid.errors(first)),
        panels=[
            grid.panel(LABELS, "samples", scheme="blues", zero=True),
            grid.panel(first.name, "degrees", scheme=HEAT, zero=True),
        ],
    )
    if len(evidence.models) < 2 or not len((ours := first.shared_with(evidence.models[1])).row):
        return
    theirs = evidence.models[1].shared_with(first)
    grid = _Grid(ours)
    maps = grid.errors(ours), grid.errors(theirs)
    most = float(np.nanmax(maps, initial=0.01))
    reach = float(np.nanmax(np.abs(maps[1] - maps[0]), initial=0.01))
    named = [(ours.name, maps[0]), (theirs.name, maps[1]), (DIFFERENCE, maps[1] - maps[0])]
    yield Chart(
        name="difference-by-direction",
        title="Where two models differ",
        note=f"On the {len(np.unique(ours.row))} samples that both were scored on. Blue: the first is better.",
        data=[square for name, errors in named for square in grid.squares(name, "degrees", errors)],
        panels=[
            *(grid.panel(model.name, "degrees", scheme=HEAT, domain=[0, most]) for model in (ours, theirs)),
            grid.panel(DIFFERENCE, "degrees", scheme="redblue", domain=[-reach, reach]),
        ],
    )


class _Grid:
    """Squares of yaw and pitch, as many as the samples can fill."""

    def __init__(self, model: Predictions) -> None:
        bins = int(np.clip((len(np.unique(model.row)) / SAMPLES_PER_BIN) ** 0.5, 2, MAX_BINS))
        self.pitch, self.yaw = (np.histogram_bin_edges(angles, bins) for angles in np.degrees(model.truth).T)

    def sums(self, model: Predictions, values: Floats | None) -> Floats:
        pitch, yaw = np.degrees(model.truth).T
        return np.histogram2d(pitch, yaw, (self.pitch, self.yaw), weights=values)[0]

    def errors(self, model: Predictions) -> Floats:
        counts = self.sums(model, None)
        return self.sums(model, model.error) / np.where(counts >= LEAST_IN_A_BIN, counts, np.nan)

    def squares(self, name: str, field: str, values: Floats) -> list[dict[str, Any]]:
        yaw, pitch = self.yaw.tolist(), self.pitch.tolist()
        return [
            {"map": name, "yaw from": yaw[x], "yaw to": yaw[x + 1], "pitch from": pitch[y], "pitch to": pitch[y + 1]}
            | {field: float(values[y, x])}
            for y, x in np.argwhere(~np.isnan(values))
        ]

    def panel(self, name: str, field: str, **colours: Any) -> Spec:
        def axis(angle: str, edges: Floats) -> Spec:
            return number(f"{angle} from", f"{angle}, degrees", domain=edges[[0, -1]].tolist(), nice=False)

        legend = {"title": field, "direction": "horizontal", "gradientLength": 180}
        return {
            "title": heading(name),
            "transform": [where("map", name), having(field)],
            "mark": "rect",
            "encoding": {"x": axis("yaw", self.yaw), "x2": {"field": "yaw to"}}
            | {"y": axis("pitch", self.pitch), "y2": {"field": "pitch to"}}
            | {"color": number(field, **colours) | {"legend": legend}},
        }


def calibration(evidence: Evidence) -> Iterator[Exhibit]:
    model = evidence.models[0]

    def mean(errors: Any) -> float | None:
        return None if None in errors else float(np.mean(errors))

    people = sorted(set(model.group.tolist()), key=natural_order)
    by_person = []
    for person in people:
        own = model[model.group == person]
        fits = [own[own.fit == fit] for fit in np.unique(own.fit)]
        calibrated = [mean([calibrated_error(fit, samples) for fit in fits]) for samples in SAMPLE_COUNTS]
        by_person.append([own.mean(own.error), *calibrated])
    yield Table(
        name="calibration",
        title="Error after calibrating on a few samples of the held-out person, in degrees",
        note=f"For {model.name}. The mean offset in pitch and yaw on that many random samples is subtracted, and the "
        f"person's other samples are scored; the mean of {DRAWS} draws. A few noisy samples can make it worse.",
        columns=["samples", "mean", *people],
        rows=[
            [samples, mean(errors), *errors]
            for samples, errors in zip((0, *SAMPLE_COUNTS), zip(*by_person, strict=True), strict=True)
        ],
    )


ANALYSES: dict[str, Analysis] = {
    "The per-person table": per_person,
    "The published figures": published,
    "The error over yaw and pitch": over_gaze_directions,
    "The calibration table": calibration,
}
