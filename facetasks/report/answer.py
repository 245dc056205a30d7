"""A sweep's answer in plain words."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

from facetasks.report.names import configuration_name, cost_text, count, duration, fold_noun, short_path
from facetasks.report.summary import summarise
from facetasks.results.fits import FitStore
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Cell, NetworkCost
from facetasks.results.snapshot import Snapshot
from facetasks.storage.location import Location

MAX_RIVALS = 5
NOTABLE_LUCK = 1.005
SYNTHETIC = "The data is synthetic (drawn faces): these scores say nothing about real ones."
CHOSEN_ON_TEST = "These are test scores, so choosing by them flatters. Tune with search.score_on=validation."
NO_BETTER = "No better than the baseline"
NO_WINNER = {
    "out of budget": "There is no winner yet: the budget ran out before any configuration had all its folds. "
    "Raise it and run the command again.",
    "running": "There is no winner yet: no configuration has all its folds.",
    "interrupted": "There is no winner yet. Run the same command again to go on.",
}


def answer(snapshot: Snapshot) -> Iterator[str]:
    summary = summarise(snapshot)
    names = {row.id: configuration_name(row) for row in snapshot.rows}
    errors: dict[str | None, list[Cell]] = {}
    for cell in snapshot.fits:
        if cell.status == "failed":
            errors.setdefault(cell.error, []).append(cell)
    for error, (first, *others) in sorted(errors.items(), key=lambda item: -len(item[1]))[:MAX_RIVALS]:
        yield f"{count(1 + len(others), 'fit')} failed: {error}"
        folder = SweepFolder.at(Location(snapshot.path))
        yield from failure_lines(first, folder.fits, [short_path(snapshot.path), "--config", first.config])
    if errors:
        yield "A configuration with a failed fit cannot win. Run the command again to retry those fits."
    if best := summary["best"]:
        yield f"{winner_title(snapshot, best)}: {names[best['config']]} ({best['config']})"
        yield f"  {snapshot.metric} {score_text(snapshot, best)}; baseline {best['baseline']:.2f}. Lower is better."
        yield from (f"  {line}" for line in expectations(snapshot, best))
        yield from _rivals(summary["rivals"], names, best["tie_margin"])
    else:
        yield no_winner(snapshot)
    yield from sealed_lines(snapshot, summary)
    fits = summary["fits"]
    screening = f" ({fits['screening']} of them for screening)" if fits["screening"] else ""
    yield (
        f"Trained {count(fits['trained'], 'fit')} and reused {fits['reused']}{screening}; the full table has "
        f"{fits['cells']}. They add up to {duration(fits['seconds'])}, and took {duration(snapshot.spent.seconds)}."
    )
    yield from cautions(snapshot)
    yield from (item["text"] for item in summary["advice"])
    if summary["next"]:
        yield f"Next: {summary['next']}"


def failure_lines(fit: Cell, fits: FitStore, arguments: list[str]) -> Iterator[str]:
    """`arguments` name the fit's configuration to `facetasks fit`."""
    if fits.log(fit.key).exists():
        yield f"  The traceback and the worker's log: {short_path(fits.log(fit.key))}"
    yield f"  To repeat it: {shlex.join(['facetasks', 'fit', *arguments, '--fold', fit.fold, '--seed', str(fit.seed)])}"


def no_winner(snapshot: Snapshot) -> str:
    return NO_WINNER.get(snapshot.phase, "There is no winner: no configuration finished all its folds.")


def sealed_lines(snapshot: Snapshot, summary: dict[str, Any]) -> Iterator[str]:
    if sealed := summary["sealed"]:
        again = ""
        if sealed["looks"] > 1:
            again = f" They have now been scored {sealed['looks']} times, so this is no longer a single look."
        people = ", ".join(sealed["people"])
        yield f"On the sealed people ({people}): {sealed['score']:.2f}; baseline {sealed['baseline']:.2f}.{again}"
    elif summary["best"] and snapshot.settings["search.sealed"]:
        why = f"that fit has {snapshot.sealed.status}" if snapshot.sealed else f"the sweep is {snapshot.phase}"
        yield f"The sealed people have no score: {why}."


def cautions(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.settings["search.score_on"] == "test" and len(snapshot.rows) > 1:
        yield CHOSEN_ON_TEST
    if snapshot.data["synthetic"]:
        yield SYNTHETIC


def interval(ends: Any, sign: str = "") -> str:
    return f" (95% interval {ends[0]:{sign}.2f} to {ends[1]:{sign}.2f})" if ends else ""


def winner_title(snapshot: Snapshot, best: dict[str, Any]) -> str:
    if best["score"] >= best["baseline"] > 0:
        return NO_BETTER
    titles = {"finished": "Winner", "out of budget": "Winner when the budget ran out"}
    return titles.get(snapshot.phase, "Best complete so far")


def score_text(snapshot: Snapshot, best: dict[str, Any]) -> str:
    folds, seeds = (len(set(part)) for part in zip(*snapshot.columns, strict=True))
    if best["spread"] is None:
        return f"{best['score']:.2f} {snapshot.unit} over {count(seeds, 'fit')}"
    over = count(folds, fold_noun(snapshot)) + (f", {seeds} seeds each" if seeds > 1 else "")
    return f"{best['score']:.2f} ± {best['spread']:.2f} {snapshot.unit} (mean ± SD over {over})"


def expectations(snapshot: Snapshot, best: dict[str, Any]) -> Iterator[str]:
    """How far the winner's score can be relied on."""
    if best["estimate"] and best["estimate"] > best["score"] * NOTABLE_LUCK:
        yield f"Without the luck of having been chosen: {best['estimate']:.2f}."
    if ends := best["interval"]:
        yield f"Trained again with other seeds: {ends[0]:.2f} to {ends[1]:.2f} (95% interval)."
    elif len(snapshot.rows) > 1:
        yield "The best of several scores is optimistic. More search.seeds would show by how much, and what ties."
    if (ends := best["new_people_interval"]) and fold_noun(snapshot) == "person":
        yield f"Its mean over new people like these: {ends[0]:.2f} to {ends[1]:.2f} (95% interval)."
    if best["cost"] and any(value for key, value in snapshot.settings.items() if key.startswith("limit.")):
        yield f"It has {cost_text(NetworkCost(**best['cost']))}."
    if best["collapsed_fits"]:
        yield f"Do not rely on it: it ignores the image in {count(best['collapsed_fits'], 'fit')}."


def rival_line(rival: dict[str, Any], names: dict[str, str]) -> str:
    name = names[rival["config"]] + (" (control)" if rival["control"] and not rival["name"] else "")
    name += " (collapsed)" if rival["collapsed_fits"] else ""
    kinds = (rival["fits"], "fit"), (rival["screening_fits"], "screening fit")
    fits = " and ".join(count(number, kind) for number, kind in kinds if number)
    return f"{name}: {rival['difference']:+.2f}{interval(rival['interval'], '+')} on {fits}: {verdict_words(rival)}"


def verdict_words(rival: dict[str, Any]) -> str:
    fits = rival["fits_to_settle"]
    return f"{rival['verdict']}, about {count(fits, 'more fit')} to settle" if fits else rival["verdict"]


def _rivals(rivals: list[dict[str, Any]], names: dict[str, str], tie_margin: float) -> Iterator[str]:
    shown = [rival for place, rival in enumerate(rivals) if place < MAX_RIVALS or rival["control"]]
    if shown:
        yield f"Rivals, by how much worse they did. A tie is known to be within {tie_margin:.0%}:"
    for rival in shown:
        yield f"  {rival_line(rival, names)}"
    if rest := Counter(rival["verdict"] for rival in rivals if rival not in shown):
        tally = ", ".join(f"{number} {verdict}" for verdict, number in sorted(rest.items()))
        yield f"  {rest.total()} more in summary.json: {tally}."
