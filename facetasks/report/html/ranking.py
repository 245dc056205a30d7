"""A sweep's configurations, best first, each with the marks that it carries wherever it is shown."""

from dataclasses import dataclass

import numpy as np

from facetasks.exhibits import Marked, Spec, Value
from facetasks.exhibits.charts import keyed
from facetasks.report.console.board import row_order
from facetasks.report.names import collapsed_fits, configuration_name, row_states, state_text
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.race import race
from facetasks.search.race.verdict import Rival, assess

COLLAPSED, ESTIMATED, WHOLE = "collapsed", "estimated", "all fits"
SHAPES = {WHOLE: "circle", ESTIMATED: "triangle-up", COLLAPSED: "cross"}
ESTIMATED_MEANS = "A score with a tilde is estimated from some of its fits."
COLLAPSED_MEANS = "A score marked ! has collapsed: the network ignores the image."


def marked_name(name: str, fits: int, of: int, is_collapsed: bool) -> str:
    marks = [] if fits == of else [f"{fits} of {of} fits" if fits else "screened only"]
    marks += [COLLAPSED] if is_collapsed else []
    return f"{name} ({', '.join(marks)})" if marks else name


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A configuration's place in its sweep."""

    place: int  # from 1
    index: int  # among the snapshot's rows
    row: Row
    name: str  # with its marks
    state: str
    fits: int
    is_complete: bool
    is_collapsed: bool
    score: float | None  # estimated unless it is complete. None if it is out, or has no fit yet
    rival: Rival | None

    @property
    def basis(self) -> str:
        return COLLAPSED if self.is_collapsed else WHOLE if self.is_complete else ESTIMATED

    @property
    def marked_score(self) -> Value:
        if self.score is None or self.basis == WHOLE:
            return self.score
        caution = f"{ESTIMATED}, {COLLAPSED}" if self.is_collapsed and not self.is_complete else self.basis
        return Marked(self.score, caution, is_unreliable=self.is_collapsed, is_estimate=not self.is_complete)


def ranking(snapshot: Snapshot) -> list[Entry]:
    table = snapshot.table()
    verdict, states, scores = assess(table), row_states(snapshot, table), race.adjusted_scores(table)
    rivals = {rival.row: rival for rival in verdict.rivals} if verdict else {}
    fits, collapsed, complete = (
        (~np.isnan(table.scores)).sum(axis=1).tolist(),
        collapsed_fits(snapshot, table),
        table.complete,
    )

    def entry(place: int, index: int) -> Entry:
        row, state = snapshot.rows[index], states[index]
        if (is_collapsed := row.id in collapsed) and COLLAPSED not in state:
            state = COLLAPSED if state == "complete" else f"{state}, {COLLAPSED}"
        return Entry(
            place=place,
            index=index,
            row=row,
            name=marked_name(configuration_name(row), fits[index], len(snapshot.columns), is_collapsed),
            state=state_text(row, state),
            fits=fits[index],
            is_complete=bool(complete[index]),
            is_collapsed=is_collapsed,
            score=None if table.out[index] or np.isnan(scores[index]) else float(scores[index]),
            rival=rivals.get(index),
        )

    return [entry(place, index) for place, index in enumerate(row_order(snapshot, table), 1)]


def marks_explained(entries: list[Entry]) -> str:
    """For the note of a table with their `marked_score`."""
    scored = [entry for entry in entries if entry.score is not None]
    meanings = [] if all(entry.is_complete for entry in scored) else [ESTIMATED_MEANS]
    return " ".join([*meanings, COLLAPSED_MEANS] if any(entry.is_collapsed for entry in scored) else meanings)


def shapes(entries: list[Entry], has_legend: bool) -> Spec:
    """For a chart whose field `score` is their `basis`."""
    used = {basis: shape for basis, shape in SHAPES.items() if any(entry.basis == basis for entry in entries)}
    return keyed("score", used, has_legend and list(used) != [WHOLE])
