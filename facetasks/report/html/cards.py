"""The answer that a report begins with: the winner, how sure that is, and the compute."""

from collections import Counter
from typing import Any

from facetasks.report.answer import NO_BETTER, advice_lines, no_winner, rival_line, sealed_lines, winner_lines
from facetasks.report.html.page import Card
from facetasks.report.names import configuration_name, count, duration, row_states
from facetasks.report.summary import summarise
from facetasks.results.records import Cell
from facetasks.results.snapshot import Snapshot


def answer_cards(snapshot: Snapshot) -> list[Card]:
    summary = summarise(snapshot)
    if not (best := summary["best"]):
        return [Card(label="Winner", headline="None", lines=[no_winner(snapshot)]), _compute(snapshot)]
    names = {row.id: configuration_name(row) for row in snapshot.rows}
    title, *lines = winner_lines(snapshot, best, names[best["config"]])
    winner = Card(
        label=title.partition(":")[0],
        headline=names[best["config"]],
        lines=[*lines, *sealed_lines(snapshot, summary)],
        is_warning=title.startswith(NO_BETTER),
    )
    cards = [winner, _certainty(summary["rivals"], names, len(snapshot.rows) - 1), _compute(snapshot)]
    if lines := list(advice_lines(summary)):
        cards.append(Card(label="Advice", headline="What to do next", lines=lines))
    return cards


def _certainty(rivals: list[dict[str, Any]], names: dict[str, str], others: int) -> Card:
    if not rivals:
        return Card(label="How sure", headline="No rival to compare with", lines=[])
    verdicts = Counter(rival["verdict"] for rival in rivals)
    if verdicts["tie"]:
        headline = f"Tied with {count(verdicts['tie'], 'rival')}"
    else:
        headline = "Not settled" if verdicts["undecided"] or len(rivals) < others else "Better than every rival"
    words = {"worse": "worse", "tie": "tied", "undecided": "undecided", "out": "out or not started"}
    verdicts["out"] = others - len(rivals)
    tally = ", ".join(f"{verdicts[verdict]} {word}" for verdict, word in words.items() if verdicts[verdict])
    lines = [f"Of {count(others, 'rival')}: {tally}."]
    lines.append(f"Closest: {rival_line(rivals[0], names)}.")
    lines += [f"{rival_line(rival, names)}." for rival in rivals[1:] if rival["control"]][:1]
    return Card(label="How sure", headline=headline, lines=lines)


def seconds_saved(snapshot: Snapshot) -> float:
    """What the full table would have taken, each row at its own pace, less what the race took."""
    table = snapshot.table()
    states = zip(snapshot.rows, row_states(snapshot, table), strict=True)
    left_behind: dict[str, list[Cell]] = {row.id: [] for row, state in states if state in ("dropped", "stopped")}
    saved = -sum(cell.seconds for cell in snapshot.screening if cell.config not in left_behind)
    for cell in snapshot.table_fits:
        if cell.config in left_behind:
            left_behind[cell.config].append(cell)
    for cells in left_behind.values():
        if done := sum(cell.epochs_done * (table.screening_cost if cell.by_fold else 1) for cell in cells):
            saved += sum(cell.seconds for cell in cells) * (cells[0].epochs * len(snapshot.columns) / done - 1)
    return max(saved, 0.0)


def _compute(snapshot: Snapshot) -> Card:
    ended = [cell for cell in snapshot.table_fits if cell.status != "running"]
    spent, saved = sum(cell.seconds for cell in ended), seconds_saved(snapshot)
    gpus = f", {snapshot.spent.gpu_seconds / 3600:.2f} GPU-hours" if snapshot.spent.gpu_seconds else ""
    lines = [f"They took {duration(spent)} in all; {duration(snapshot.spent.seconds)} on the clock{gpus}."]
    if saved:
        lines.append(f"The race saved about {duration(saved)}, or {saved / (spent + saved):.0%} of the full table.")
    elif not snapshot.settings["search.race"]:
        lines.append("The race was off, so it saved nothing.")
    if snapshot.screening:
        lines.insert(0, f"{len(snapshot.screening)} of them were screening fits.")
    cells = len(snapshot.rows) * len(snapshot.columns)
    return Card(label="Compute", headline=f"{len(ended)} of {count(cells, 'fit')} trained", lines=lines)
