"""What a report begins with: what was tried, what won, whether that is good, what else is, and what to do next."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

from facetasks.report.answer import (
    NO_BETTER,
    expectations,
    no_winner,
    rival_line,
    score_text,
    sealed_lines,
    winner_title,
)
from facetasks.report.console.next_steps import command, with_twice_the_budget
from facetasks.report.html.page import Card
from facetasks.report.html.results_table import metric_words
from facetasks.report.names import (
    configuration_name,
    count,
    data_name,
    fold_noun,
    searched_values,
    short_key,
)
from facetasks.report.summary import summarise
from facetasks.results.snapshot import Snapshot

MAX_NAMED = 3  # rivals on a card
MAX_RANGE_LETTERS = 40
UNFINISHED = {
    "running": "is still running",
    "interrupted": "was interrupted",
    "out of budget": "ran out of budget",
    "failed": "has failed",
}


def what_was_tried(snapshot: Snapshot) -> str:
    rows = snapshot.rows
    networks = {row.settings.get("model.network") or row.settings["model.name"] for row in rows}
    network = f" of {min(networks)}" if len(networks) == 1 else ""
    text = f"This sweep tries {count(len(rows), 'configuration')}{network} on {data_name(snapshot.settings['data'])}"
    varied = [
        f"{short_key(key)} ({values})" if len(values) <= MAX_RANGE_LETTERS else short_key(key)
        for key, values in searched_values(snapshot).items()
    ]
    text += f", varying {_listed(varied)}." if varied and len(rows) > 1 else "."
    metric = f"{metric_words(snapshot.metric)} in {snapshot.unit}"
    text += f" The score is the {metric}, on faces that a network did not train on: lower is better."
    text += f" A fit is one training run, with {_fits_differ_in(snapshot)}."
    ended = sum(cell.status != "running" for cell in snapshot.table_fits)
    possible = len(rows) * len(snapshot.columns)
    if snapshot.settings["search.race"] and len(rows) > 1 and len(snapshot.columns) > 1:
        text += " A race drops the configurations that fall behind."
    return f"{text} There are {count(ended, 'fit')} here, of {possible} possible." if 1 < ended < possible else text


def _fits_differ_in(snapshot: Snapshot) -> str:
    folds, seeds = (set(part) for part in zip(*snapshot.columns, strict=True))
    held_out = f"one of {count(len(folds), fold_noun(snapshot))}" if len(folds) > 1 else min(folds)
    if folds in ({"validation"}, {"test"}):
        held_out = f"the {held_out} faces"
    return f"{held_out} held out" + (f" and one of {len(seeds)} seeds" if len(seeds) > 1 else "")


def _listed(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]


def unfinished(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.phase in UNFINISHED:
        yield f"The sweep {snapshot.name} {UNFINISHED[snapshot.phase]}, so these results are partial."


def answer_cards(snapshot: Snapshot) -> list[Card]:
    summary = summarise(snapshot)
    if not (best := summary["best"]):
        return [
            Card(label="Winner", headline="None", lines=[no_winner(snapshot)], is_warning=True),
            _next(snapshot, summary),
        ]
    names = {row.id: configuration_name(row) for row in snapshot.rows}
    title = winner_title(snapshot, best)
    winner = Card(
        label=title,
        headline=names[best["config"]] + (" (collapsed)" if best["collapsed_fits"] else ""),
        lines=[f"It scores {score_text(snapshot, best)}.", *expectations(snapshot, best)],
        is_warning=title == NO_BETTER or best["collapsed_fits"] > 0 or snapshot.phase != "finished",
    )
    return [
        winner,
        _worth(snapshot, summary),
        _rivals(summary, names, len(snapshot.rows) - 1),
        _next(snapshot, summary),
    ]


def _worth(snapshot: Snapshot, summary: dict[str, Any]) -> Card:
    best = summary["best"]
    is_better = best["score"] < best["baseline"]
    headline = f"{1 - best['score'] / best['baseline']:.0%} less error than the baseline" if is_better else NO_BETTER
    lines = [
        f"The baseline gives the same answer for every image, and scores {best['baseline']:.2f} {snapshot.unit}. "
        "A model near it has learnt nothing."
    ]
    fits = [cell for cell in snapshot.cells if cell.config == best["config"]]
    if len(fits) > 1 and best["baseline"]:
        beaten = sum((cell.score or 0) < (cell.baseline or 0) for cell in fits)
        scores = [cell.score or 0 for cell in fits]
        spread = f"which score from {min(scores):.2f} to {max(scores):.2f}"
        lines.append(f"The best configuration beats it in {beaten} of its {len(fits)} fits, {spread}.")
    return Card(
        label="Is that any good?",
        headline=headline if best["baseline"] else "There is no baseline to judge by",
        lines=[*(lines if best["baseline"] else []), *sealed_lines(snapshot, summary)],
        is_warning=not is_better or best["collapsed_fits"] > 0,
    )


def _rivals(summary: dict[str, Any], names: dict[str, str], others: int) -> Card:
    label, rivals = "What else is as good?", summary["rivals"]
    if not rivals:
        return Card(label=label, headline="No rival to compare with", lines=[])
    verdicts = Counter(rival["verdict"] for rival in rivals)
    if verdicts["tie"]:
        headline = f"Tied with {count(verdicts['tie'], 'rival')}"
    else:
        headline = "Not settled" if verdicts["undecided"] or len(rivals) < others else "Nothing: every rival is worse"
    verdicts["out"] = others - len(rivals)
    words = {
        "tie": f"tied (known to be within {summary['best']['tie_margin']:.0%})",
        "undecided": "undecided (too few fits to tell)",
        "worse": "worse",
        "out": "failed, stopped or not started",
    }
    tally = ", ".join(f"{verdicts[verdict]} {word}" for verdict, word in words.items() if verdicts[verdict])
    close = [rival for verdict in ("tie", "undecided") for rival in rivals if rival["verdict"] == verdict]
    shown = close[:MAX_NAMED] or rivals[:1]
    shown += [rival for rival in rivals if rival["control"] and rival not in shown][:1]
    lines = [f"Of {count(others, 'rival')}: {tally}. The closest, by how much worse they did:"]
    lines += [f"{rival_line(rival, names)}." for rival in shown]
    if more := sum(rival["verdict"] == "tie" and rival not in shown for rival in close):
        lines.append(f"{more} more tied: filter the leaderboard by “tie”.")
    return Card(label=label, headline=headline, lines=lines)


def _next(snapshot: Snapshot, summary: dict[str, Any]) -> Card:
    step, resume = summary["next"], command("sweep", snapshot.path)
    lines = [item["text"] for item in summary["advice"]]
    if step:
        headlines = {"train": "Train the winner on all the data", "sweep": "Search further", "show": "Check the setup"}
        headline = headlines[shlex.split(step)[1]]
    elif snapshot.phase == "running":
        headline, step = "Wait for it to end", command("status", snapshot.path)
        lines.append("This page does not update itself: the report command writes it again.")
    elif snapshot.phase == "out of budget":
        headline, step = "Go on with twice the budget", with_twice_the_budget(snapshot)
    elif snapshot.phase == "interrupted":
        headline, step = "Let it finish", resume
    else:
        headline, step = "Mend what failed, and run it again", resume
        lines.append("The causes are under Training, below.")
    return Card(label="What to do next", headline=headline, lines=lines, command=step)
