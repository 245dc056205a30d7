"""`search.complete`: the configurations that get every fold, although the race would not give them."""

from facetasks.errors import UserError, suggest
from facetasks.results.score_table import ScoreTable
from facetasks.results.snapshot import Row
from facetasks.search.race.race import best_first
from facetasks.search.race.verdict import assess

UNDECIDED = "undecided"


def named_rows(wishes: list[str], rows: list[Row]) -> list[int]:
    row_of = {row.id: index for index, row in enumerate(rows)}
    names = [wish for wish in wishes if wish != UNDECIDED and not wish.isdecimal()]
    for name in names:
        if name not in row_of:
            raise UserError(f"search.complete: this sweep has no configuration {name}. {suggest(name, row_of)}")
    return [row_of[name] for name in names]


def wanted_rows(wishes: list[str], table: ScoreTable) -> list[int]:
    """The best ones and the undecided ones, which are known only once the race has ended."""
    best = max((int(wish) for wish in wishes if wish.isdecimal()), default=0)
    ranked = dict.fromkeys([*table.ranking()[:1], *best_first(table, complete_first=False)])
    rows = [row for row in ranked if not table.out[row]][:best]
    if UNDECIDED in wishes and (verdict := assess(table)):
        rows += [rival.row for rival in verdict.rivals if rival.verdict == UNDECIDED]
    return rows
