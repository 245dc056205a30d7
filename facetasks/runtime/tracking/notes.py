"""The descriptions that MLflow shows for experiments, runs and registered models, in Markdown."""

import re
from collections.abc import Mapping
from typing import Any

from facetasks.models.card import ModelCard
from facetasks.report.advice import winners_baseline
from facetasks.report.answer import SYNTHETIC
from facetasks.report.console.board import standing
from facetasks.report.names import (
    collapsed_fits,
    configuration_name,
    count,
    data_name,
    fold_noun,
    searched_values,
    sweep_name,
)
from facetasks.results.snapshot import Snapshot
from facetasks.results.study import StudyState
from facetasks.search.race.verdict import Verdict

# A description that has lost this line is the user's own, and is left alone.
SIGNATURE = "*facetasks keeps this text up to date. Delete this line to write your own.*"
MOST_TIES_NAMED, MOST_STEPS_LISTED, LONGEST_TEXT = 3, 30, 150
# By bundled task: what predictions.parquet holds, and what a model gives.
LABELS = {"gaze": "pitch and yaw in radians", "landmarks": "points in the photo's pixels"}
ANSWERS = {"gaze": "pitch and yaw in degrees", "landmarks": "each point's x and y, in the crop's pixels"}
_MARKUP = re.compile(r"[<>&*`~|\\@:#!$¨]|(?<![^\W_])_|_(?![^\W_])|\](?=\s*[(\[])|(?<=www)\.", re.IGNORECASE)


def text(value: object) -> str:
    """A user's words, with whatever MLflow would take for markup or a link as character references."""
    line = " ".join(str(value).split())
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", line[:LONGEST_TEXT]) + "…" * (len(line) > LONGEST_TEXT)


def may_replace(note: str | None) -> bool:
    return not note or SIGNATURE in note


def sweep_note(snapshot: Snapshot, verdict: Verdict | None) -> str:
    """The answer comes first: a list of experiments or runs shows only the beginning."""
    folds, seeds = (len(set(part)) for part in zip(*snapshot.columns, strict=True))
    if snapshot.phase == "running":
        lines = [f"Running: {text(standing(snapshot.replace(seconds_left=None)))}."]
    elif verdict is None:
        lines = [f"No winner: the sweep is {snapshot.phase}, and no configuration has all its fits."]
    else:
        lines = _answer(snapshot, verdict)
    ranges = "; ".join(f"{key} ({text(values)})" for key, values in searched_values(snapshot).items())
    held_out = "one split" if folds == 1 else f"{count(folds, fold_noun(snapshot))}, each held out in turn"
    tried = f"{text(sweep_name(snapshot))} tried {count(len(snapshot.rows), 'configuration')}"
    lines.append(
        f"The sweep {tried} on {text(data_name(snapshot.settings['data']))}: {held_out}, with {count(seeds, 'seed')}."
        + (f" It searched {ranges}." if ranges else "")
        + (f" {SYNTHETIC}" if snapshot.data["synthetic"] else "")
    )
    return "\n\n".join(lines)


def _answer(snapshot: Snapshot, verdict: Verdict) -> list[str]:
    winner = snapshot.rows[verdict.winner]
    baseline = winners_baseline(snapshot, verdict)
    title = "Winner" if snapshot.phase == "finished" else f"Best so far ({snapshot.phase})"
    if verdict.score >= baseline > 0:
        title = "No better than the baseline"
    line = (
        f"{title}: {text(configuration_name(winner))}, with {text(snapshot.metric)} {verdict.score:.2f} "
        f"{text(snapshot.unit)}. Lower is better. The baseline, which ignores the image, scores {baseline:.2f}."
    )
    if collapsed := collapsed_fits(snapshot, snapshot.table())[winner.id]:
        line += f" **Do not rely on it: it ignores the image in {count(collapsed, 'fit')}.**"
    rivals = []
    for kind, words in (("tie", "As good"), ("undecided", "Not known to be worse")):
        names = [text(configuration_name(snapshot.rows[own.row])) for own in verdict.rivals if own.verdict == kind]
        more = f"; and {len(names) - MOST_TIES_NAMED} more" if len(names) > MOST_TIES_NAMED else ""
        if names:
            rivals.append(f"{words}: {'; '.join(names[:MOST_TIES_NAMED])}{more}.")
    return [line, " ".join(rivals)] if rivals else [line]


def configuration_note(snapshot: Snapshot) -> str:
    return (
        f"One configuration. `score` is its mean {text(snapshot.metric)} in {text(snapshot.unit)} over all its fits, "
        "and lower is better. One that was dropped early has only `adjusted_score`, an estimate of that mean. "
        "`difference` is how much worse it is than the winner. The duration is the sum of its fits'."
    )


def fit_note(task: str, metric: str, unit: str) -> str:
    return (
        f"One training. `score` is its {text(metric)} in {text(unit)} on the faces that it did not train on. "
        f"In predictions.parquet, `truth` and `predicted` are {LABELS.get(task, 'labels as the dataset has them')}, "
        f"and `error` is in {text(unit)}."
    )


def train_note(configuration: str, sweep: Snapshot | None) -> str:
    origin = f", from the sweep {text(sweep_name(sweep))}" if sweep else ""
    return f"The final model: {text(configuration)}{origin}, trained on all the training faces."


def study_note(study: StudyState) -> str:
    lines = [f"The study {text(study.name)} is {study.phase}. Its run's report.html compares these steps:", ""]
    for step in study.steps[:MOST_STEPS_LISTED]:
        result = step.evaluation
        score = f", {text(result['metric'])} {result['score']:.2f} {text(result['unit'])}" if result else ""
        lines.append(f"- {step.kind} {text(step.name)}: {step.phase}{score}")
    return "\n".join(lines)


def evaluation_note(result: Mapping[str, Any]) -> str:
    return (
        f"A model's {text(result['metric'])} on {count(result['samples'], 'face')}: {result['score']:.2f} "
        f"{text(result['unit'])}. The baseline, which ignores the image, scores {result['baseline']:.2f}."
    )


def _model_interface(card: ModelCard) -> str:
    size, shape = card["settings"]["model.image_size"], ", ".join(map(str, card["data"]["label_shape"]))
    gives = ANSWERS.get(card["task"], "the task's answers")
    return (
        f"A {text(card['task'])} model. It takes `crops`: uint8 RGB faces, (n, height, width, 3), which it resizes to "
        f"{size} px. It gives `answers`: {gives}, (n, {shape})."
    )


def model_note(card: ModelCard, run: Any, links: Mapping[str, str]) -> str:
    """What a version scored, what it takes and gives, and where it came from. `run` is the one that trained it."""
    metric, data = text(run.data.tags.get("metric", "score")), card["data"]
    places = {"sweep": "On held-out faces in its sweep", "test": "On the test faces"}
    scores = [
        f"{place}: {metric} {part['score']:.2f}; baseline {part['baseline']:.2f}."
        for name, place in places.items()
        if (part := card["scores"].get(name))
    ]
    datasets = [f" of the dataset {text(given.dataset.name)}" for given in run.inputs.dataset_inputs[:1]]
    origin = [
        f"It was trained on {count(card['training_samples'], 'face')}{''.join(datasets)}",
        f"(labels: {text(data['convention'])}; crop: {text(data['crop_rule'])}).",
        *([f"Its configuration is {text(name)}."] if (name := run.data.tags.get("configuration")) else []),
        *([SYNTHETIC] if data["synthetic"] else []),
    ]
    return "\n\n".join(
        [
            " ".join([*scores, "Lower is better."]) if scores else "It has no score: `facetasks evaluate` gives one.",
            _model_interface(card),
            " ".join([*origin, as_links(links)]),
        ]
    )


def as_links(links: Mapping[str, str]) -> str:
    return " · ".join(f"[{words}]({link})" for words, link in links.items())
