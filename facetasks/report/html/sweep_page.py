"""A sweep's report: which parts it has, and writing it."""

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
from facetasks.report.names import count, sweep_name
from facetasks.results.folder import SweepFolder
from facetasks.results.snapshot import Snapshot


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
        "Training": drawn(training),
    }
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
        sections["Faces"] = _faces(folder, evidence) if with_faces else [Note("Faces are left out of this report.")]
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


def task_exhibits(evidence: Evidence) -> list[Exhibit]:
    analyses = task_named(evidence.models[0].settings["task"]).analyses()
    return drawn({name: partial(analysis, evidence) for name, analysis in analyses.items()})


def _faces(folder: SweepFolder, evidence: Evidence) -> list[Exhibit]:
    parts: Parts = {"The best and worst faces": partial(faces.best_and_worst, evidence)}
    if task_named(evidence.models[0].settings["task"]).has_feature_maps:
        parts["The feature maps"] = partial(faces.feature_maps, folder, evidence)
    return drawn(parts)
