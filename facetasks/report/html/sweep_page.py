"""A sweep's report: which parts it has, and writing it."""

from collections.abc import Iterable
from functools import partial

from facetasks.catalog import TASKS, task_named
from facetasks.data.store import Store
from facetasks.exhibits import Analysis, Evidence, Exhibit, Note
from facetasks.report.answer import cautions
from facetasks.report.html.evidence import evidence_of, featured, read_entry
from facetasks.report.html.page import Page, Parts, drawn, left_out, numbered_apart, shows_faces
from facetasks.report.html.parts import face_pictures as faces
from facetasks.report.html.parts import reproducing, standings
from facetasks.report.html.parts.cards import answer_cards, unfinished, what_was_tried
from facetasks.report.html.parts.curves import learning_curves
from facetasks.report.html.parts.parameters import parameter_effects
from facetasks.report.html.parts.time_spent import compute, time_by_activity
from facetasks.report.html.parts.trade_offs import trade_offs
from facetasks.report.html.results_table import paper_rows, results_table, sweep_results
from facetasks.report.names import sweep_name
from facetasks.results.folder import SweepFolder
from facetasks.results.snapshot import Snapshot

BEST_AND_WORST, BY_SUBSET = "The best and worst faces", "The faces by subset"
SAME_FACES, FEATURE_MAPS = "The same faces under each row", "The feature maps"
COSTS = "The networks' costs"
NO_FACES = Note("Faces are left out of this report.")


def sweep_page(folder: SweepFolder, snapshot: Snapshot, with_faces: bool, store: Store | None = None) -> Page:
    search: Parts = {
        "The compute": partial(compute, snapshot),
        "The leaderboard": partial(standings.leaderboard, snapshot),
        "The heat map": partial(standings.heat_map, snapshot),
        "The screening fits": partial(standings.screening, snapshot),
    }
    training: Parts = {
        "The learning curves": partial(learning_curves, folder, snapshot),
        "The failures": partial(standings.failures, snapshot),
    }
    sections = {
        "Search": drawn(search),
        "Parameters": drawn({"The parameters' effects": partial(parameter_effects, snapshot)}),
        "Cost": drawn({COSTS: partial(trade_offs, snapshot)}),
        "Training": drawn(training),
    }
    if any(row.name for row in snapshot.rows) or len(snapshot.settings["search.seeds"]) > 1:
        sections = {"Results": drawn({"The results": partial(_results, snapshot)})} | sections
    models, errors = [], []
    for entry in featured(snapshot):
        try:
            models.append(read_entry(folder, snapshot, entry))
        except Exception as error:
            errors.append(left_out("A configuration's errors", error))
            if not models:  # the next one would be taken for the best
                break
    sections["Errors"] = [*errors[:1]]
    if models:
        evidence = evidence_of(snapshot, models, store)
        sections["Errors"] += drawn(task_parts(evidence, with_faces))
        sections["Faces"] = drawn(face_parts(folder, snapshot, evidence)) if with_faces else [NO_FACES]
    sections["Time"] = drawn({"Where the time went": partial(time_by_activity, snapshot)})
    reproduce: Parts = {
        "The commands": partial(reproducing.commands, snapshot),
        "The settings": partial(reproducing.settings, snapshot),
        "The space": partial(reproducing.space_file, snapshot),
    }
    sections["Reproduce"] = drawn(reproduce)
    skipped = (f"Reading the data: skipped {why}: {n}." for why, n in snapshot.data["skipped"].items())
    return Page(
        title=sweep_name(snapshot),
        about=what_was_tried(snapshot),
        cards=answer_cards(snapshot),
        cautions=[*unfinished(snapshot), *cautions(snapshot), *skipped],
        sections=numbered_apart(sections),
        caveat=" ".join([*unfinished(snapshot), *cautions(snapshot)]),
    )


def _results(snapshot: Snapshot) -> Iterable[Exhibit]:
    results = list(sweep_results(snapshot, paper_rows(snapshot)))
    return results_table(results, "The configurations that get every fold") if results else []


def task_exhibits(evidence: Evidence) -> list[Exhibit]:
    """For a comparison, which shows no face."""
    return drawn(task_parts(evidence, with_faces=False))


def task_parts(evidence: Evidence, with_faces: bool) -> Parts:
    task = evidence.models[0].settings["task"]

    def draw(analysis: Analysis) -> list[Exhibit]:
        exhibits = analysis(evidence) if task in TASKS else _in_house_style(analysis, evidence)
        return [exhibit for exhibit in exhibits if with_faces or not shows_faces(exhibit)]

    return {name: partial(draw, analysis) for name, analysis in task_named(task).analyses().items()}


def _in_house_style(analysis: Analysis, evidence: Evidence) -> list[Exhibit]:
    """Only a user's own task draws with matplotlib, which is slow to load."""
    from facetasks.exhibits.plotting import house_style

    with house_style():
        return list(analysis(evidence))


def face_parts(folder: SweepFolder, snapshot: Snapshot, evidence: Evidence) -> Parts:
    named = [model for row in snapshot.rows for model in evidence.comparable if row.name and model.config == row.id]
    parts: Parts = {
        BEST_AND_WORST: partial(faces.best_and_worst, evidence),
        BY_SUBSET: partial(faces.by_subset, evidence),
        SAME_FACES: partial(faces.under_variants, evidence, named),
    }
    if task_named(evidence.models[0].settings["task"]).has_feature_maps:
        parts[FEATURE_MAPS] = partial(faces.feature_maps, folder, evidence)
    return parts
