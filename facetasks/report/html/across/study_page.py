"""A study's report: the tables and figures that its script asks for, and how each step went."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from facetasks.data.dataset import natural_order
from facetasks.data.store import Store
from facetasks.errors import UserError
from facetasks.exhibits import Evidence, Exhibit, Note, Table, Value
from facetasks.report.answer import SYNTHETIC, cautions
from facetasks.report.html import sweep_page
from facetasks.report.html.evidence import evidence_of, featured, read_entry
from facetasks.report.html.page import Card, Page, Parts, drawn, numbered_apart
from facetasks.report.html.parts.cards import unfinished
from facetasks.report.html.parts.trade_offs import trade_offs
from facetasks.report.html.ranking import marked_name
from facetasks.report.html.results_table import (
    Published,
    Result,
    column_name,
    metric_words,
    paper_rows,
    results_table,
    sweep_results,
)
from facetasks.report.names import count, duration, short_path, show
from facetasks.results.folder import SweepFolder, existing_sweep
from facetasks.results.snapshot import Snapshot
from facetasks.results.study import StepState, StudyState
from facetasks.task import Task

UNLIKE = " (not as published)"


@dataclass(frozen=True, kw_only=True)
class Source:
    """What the report can know of a step."""

    state: StepState
    data_name: str = ""
    published_as: str | None = None  # the benchmark whose protocol it has
    is_like_a_benchmark: bool = False
    store: Store | None = None
    model_card: dict[str, Any] | None = None  # of an evaluation's model
    model_name: str = ""
    trained_on: str = ""  # the name of that model's dataset

    @cached_property
    def sweep(self) -> tuple[SweepFolder, Snapshot] | None:
        return existing_sweep(self.state.path) if self.state.kind == "sweep" and self.state.path else None

    @cached_property
    def evidence(self) -> Evidence:
        assert self.sweep
        if not (models := [read_entry(*self.sweep, entry) for entry in featured(self.sweep[1])]):
            raise UserError("No fit has a score.")
        return evidence_of(self.sweep[1], models, self.store)

    @property
    def column(self) -> str:
        """Only a step with the published protocol gets the benchmark's bare name, which published figures have."""
        name = self.data_name + UNLIKE if self.is_like_a_benchmark else self.data_name
        return self.published_as or (column_name(self.sweep[1], name) if self.sweep else self.data_name)


Section = Callable[[], list[Exhibit]]


def study_page(
    study: StudyState,
    sources: list[Source],
    sections: dict[str, Section],
    settings: dict[str, Any],
    warnings: list[str],
) -> Page:
    snapshots = [source.sweep[1] for source in sources if source.sweep]
    exhibits = {title: _named_after(title, draw()) for title, draw in sections.items()}
    notes = [f"{step.name}: {step.phase}. {step.error or ''}" for step in study.steps if step.phase != "finished"]
    notes += [*warnings, *(note for snapshot in snapshots for note in cautions(snapshot))]
    notes += [SYNTHETIC for source in sources if source.store and source.store.manifest.synthetic]
    changed = " ".join(f"{key}={show(value)}" for key, value in settings.items() if not key.startswith("resources."))
    changed = changed or "each space's own settings"
    return Page(
        title=study.name,
        about=f"A study: the sweeps, trainings and evaluations of one script, with {changed}. "
        "Every score is a mean error on held-out faces, so lower is better.",
        cards=_cards(study, snapshots),
        cautions=list(dict.fromkeys(notes)),
        sections=numbered_apart(exhibits | {"Steps": [_steps(sources)]}),
        caveat=" ".join(dict.fromkeys(note for own in snapshots for note in (*unfinished(own), *cautions(own)))),
    )


def table_section(sources: list[Source], published: Published | None, plot: bool) -> list[Exhibit]:
    theirs = {column for scores in (published or {}).values() for column in scores}
    results = [
        replace(result, column=result.column + UNLIKE)
        if result.column in theirs and not source.published_as
        else result
        for source in sources
        for result in _results(source)
    ]
    parts: Parts = {"The table": partial(results_table, results, "", published, plot)}
    if any(source.state.evaluation for source in sources):
        parts["Each person's error"] = partial(_evaluated_people, sources)
    return [*(drawn(parts) if results else []), *_lacking(sources)]


def figures_section(sources: list[Source], words: tuple[str, ...]) -> list[Exhibit]:
    exhibits: list[Exhibit] = []
    for source in (source for source in sources if source.sweep):
        found = drawn({f"The figures of {source.state.name}": partial(_figures, source, words)})
        exhibits += [_on(source, exhibit) for exhibit in found]
    return exhibits + _lacking(sources)


def figure_names(task: Task) -> list[str]:
    faces = [sweep_page.BEST_AND_WORST, sweep_page.BY_SUBSET, sweep_page.SAME_FACES]
    return [*task.analyses(), sweep_page.COSTS, *faces, *([sweep_page.FEATURE_MAPS] if task.has_feature_maps else [])]


def is_named_by(name: str, word: str) -> bool:
    return word.casefold() in name.casefold()


def _figures(source: Source, words: tuple[str, ...]) -> Iterator[Exhibit]:
    assert source.sweep
    folder, snapshot = source.sweep
    parts = sweep_page.task_parts(source.evidence, snapshot.settings["report.faces"]) | {
        sweep_page.COSTS: partial(trade_offs, snapshot)
    }
    faces = sweep_page.face_parts(folder, snapshot, source.evidence)
    if not snapshot.settings["report.faces"]:
        faces = dict.fromkeys(faces, lambda: [sweep_page.NO_FACES])
    parts |= faces
    yield from drawn({name: parts[name] for word in words or [""] for name in parts if is_named_by(name, word)})


def _on(source: Source, exhibit: Exhibit) -> Exhibit:
    if isinstance(exhibit, Note):
        return replace(exhibit, text=f"{source.data_name}: {exhibit.text}")
    return replace(
        exhibit, name=f"{_slug(source.data_name)}-{exhibit.name}", title=f"{source.data_name}: {exhibit.title}"
    )


def _results(source: Source) -> Iterator[Result]:
    if source.sweep:
        yield from sweep_results(source.sweep[1], paper_rows(source.sweep[1]), source.column)
    elif (result := source.state.evaluation) and source.model_card and source.store:
        fit, cautions = source.model_card["fit"], []
        if result["trained_on"]:
            cautions.append(f"is no test score: it has seen {result['trained_on']} of these faces")
        if result["same_names"]:
            cautions.append("may be no test score, as it has seen people with these names")
        if result["ignores_image"]:
            cautions.append(f"ignores the image with seed {fit['seed']}")
        yield Result(
            row=f"trained on {source.trained_on}",
            column=source.column,
            model=(fit["config"], fit["precision"], source.model_card["data"]["fingerprint"]),
            data=(source.store.manifest.fingerprint, result["convention"]),
            origin=source.model_name,
            scores={fit["seed"]: result["score"]},
            unit=f"{metric_words(result['metric'])} in {result['unit']}",
            baseline=result["baseline"],
            trained_on=source.trained_on,
            caution=", and ".join(cautions),
        )


def _evaluated_people(sources: list[Source]) -> Iterator[Exhibit]:
    by_data: dict[str, list[Source]] = {}
    for source in sources:
        if source.state.evaluation and source.state.evaluation["people"]:
            by_data.setdefault(source.data_name, []).append(source)
    for name, found in by_data.items():
        results = {source.state.name: source.state.evaluation or {} for source in found}
        scores = {marked_name(step, 1, 1, own["ignores_image"]): own["people"] for step, own in results.items()}
        unit = next(iter(results.values()))["unit"]
        people = sorted({person for own in scores.values() for person in own}, key=natural_order)
        rows: list[list[Value]] = [[step, *map(own.get, people)] for step, own in scores.items()]
        yield Table(
            name=f"{_slug(name)}-per-person",
            title=f"Each person of {name}, in {unit}",
            columns=["step", *people],
            rows=rows,
        )


def _lacking(sources: list[Source]) -> list[Exhibit]:
    names = [source.state.name for source in sources if not source.state.has_result]
    return [Note(f"This lacks the result of {', '.join(names)}.", missing=True)] if names else []


def _cards(study: StudyState, snapshots: list[Snapshot]) -> list[Card]:
    done = sum(step.has_succeeded for step in study.steps)
    headline = f"{done} of {count(len(study.steps), 'step')} finished"
    lines = ["Each sweep has a fuller report in its own folder: see Steps, below."] if snapshots else []
    cards = [Card(label="Study", headline=headline, lines=lines, is_warning=done < len(study.steps))]
    if fits := [fit for snapshot in snapshots for fit in snapshot.fits]:
        seconds = {fit.key: fit.seconds for fit in fits}
        lines = [f"They took {duration(sum(seconds.values()))} in all."]
        lines += [f"The sweeps share fits: apart, they have {len(fits)}."] if len(seconds) < len(fits) else []
        cards.append(Card(label="Compute", headline=f"{count(len(seconds), 'fit')} in its sweeps", lines=lines))
    return cards


def _steps(sources: list[Source]) -> Table:
    states = [source.state for source in sources]
    rows = [[step.name, step.kind, step.phase, step.path and short_path(step.path), step.error] for step in states]
    return Table(name="steps", title="", columns=["step", "kind", "state", "where", "cause"], rows=rows)


def _named_after(title: str, exhibits: list[Exhibit]) -> list[Exhibit]:
    """So that `Table 1: window sizes` is written as report/table-1-results.tex."""
    start = _slug(title.partition(":")[0])
    return [own if isinstance(own, Note) else replace(own, name=f"{start}-{own.name}") for own in exhibits]


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:40] or "part"
