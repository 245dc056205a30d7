"""A sweep's report: which parts it has, and writing it."""

from collections.abc import Iterable
from functools import partial

from facetasks.catalog import task_named
from facetasks.data.store import Store
from facetasks.exhibits import Evidence, Exhibit, Note
from facetasks.report.answer import cautions
from facetasks.report.html import face_pictures as faces
from facetasks.report.html import standings
from facetasks.report.html.cards import answer_cards
from facetasks.report.html.curves import learning_curves
from facetasks.report.html.evidence import evidence_of, featured_rows, read_predictions
from facetasks.report.html.page import Page, Parts, drawn, left_out
from facetasks.report.html.parameters import parameter_effects
from facetasks.report.html.results_table import paper_rows, results_table, sweep_results
from facetasks.report.html.trade_offs import trade_offs
from facetasks.report.names import count, sweep_name
from facetasks.results.folder import SweepFolder
from facetasks.results.snapshot import Snapshot

BEST_AND_WORST, BY_SUBSET = "The best and worst faces", "The faces by subset"
SAME_FACES, FEATURE_MAPS = "The same faces under each row", "The feature maps"
COSTS = "The networks' costs"
NO_FACES = Note("Faces are left out of this report.")


def sweep_page(folder: SweepFolder, snapshot: Snapshot, with_faces: bool, store: Store | None = None) -> Page:
    search: Parts = {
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
    for row in featured_rows(snapshot):
        try:
            models.append(read_predictions(folder, snapshot, row))
        except Exception as error:
            errors.append(left_out("A configuration's errors", error))
            if not models:  # the next one would be taken for the best
                break
    sections["Errors"] = [*errors[:1]]
    if models:
        evidence = evidence_of(snapshot, models, store)
        sections["Errors"] += task_exhibits(evidence)
        sections["Faces"] = drawn(face_parts(folder, snapshot, evidence)) if with_faces else [NO_FACES]
    data = snapshot.data
    return Page(
        title=sweep_name(snapshot),
        about=f"{count(len(snapshot.rows), 'configuration')} x {len(snapshot.columns)} (folds x seeds); "
        f"{snapshot.phase}. {describe_data(snapshot)}",
        cards=answer_cards(snapshot),
        cautions=[
            *cautions(snapshot),
            *(f"Reading the data: skipped {why}: {n}." for why, n in data["skipped"].items()),
        ],
        sections=sections,
    )


def describe_data(snapshot: Snapshot) -> str:
    data = snapshot.data
    return f"Data: {snapshot.task}, {data['format']}, labels {data['convention']}, fingerprint {data['fingerprint']}."


def _results(snapshot: Snapshot) -> Iterable[Exhibit]:
    results = list(sweep_results(snapshot, paper_rows(snapshot)))
    return results_table(results, "The configurations that get every fold") if results else []


def task_exhibits(evidence: Evidence) -> list[Exhibit]:
    return drawn(task_parts(evidence))


def task_parts(evidence: Evidence) -> Parts:
    analyses = task_named(evidence.models[0].settings["task"]).analyses()
    return {name: partial(analysis, evidence) for name, analysis in analyses.items()}


def face_parts(folder: SweepFolder, snapshot: Snapshot, evidence: Evidence) -> Parts:
    named = [model for row in snapshot.rows for model in evidence.comparable if model.name == row.name]
    parts: Parts = {
        BEST_AND_WORST: partial(faces.best_and_worst, evidence),
        BY_SUBSET: partial(faces.by_subset, evidence),
        SAME_FACES: partial(faces.under_variants, evidence, named),
    }
    if task_named(evidence.models[0].settings["task"]).has_feature_maps:
        parts[FEATURE_MAPS] = partial(faces.feature_maps, folder, evidence)
    return parts
