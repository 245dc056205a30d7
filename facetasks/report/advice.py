"""What a sweep's evidence suggests, and the command that would follow it up."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from facetasks.config import MOST_CONFIGS
from facetasks.errors import UserError
from facetasks.report.names import count, factor_name, fold_noun, short_key, show
from facetasks.results.folder import SweepFolder
from facetasks.results.score_table import ScoreTable
from facetasks.results.snapshot import Snapshot
from facetasks.search.race.importance import Importance, importances
from facetasks.search.race.verdict import Verdict, t_quantile
from facetasks.storage.location import Location

FEW_SAMPLES, FEW_OF_THE_MEDIAN = 20, 0.25  # a fold under both has a score that is mostly chance
EDGE = 0.1  # of a range
# Settings that have no upper limit, and by what factor to look beyond their edge.
WIDEN_BY = {"train.lr": 3, "train.backbone_lr": 3, "train.weight_decay": 10, "train.epochs": 2, "train.batch_size": 2}
LAST_SHARE_OF_EPOCHS, STILL_FALLING = 0.2, 0.02
SMALL_EFFECT = 0.1
CARRIED_ON, MORE_SEEDS = 3, 2


@dataclass(frozen=True)
class Advice:
    """One finding. With `settings`, `facetasks sweep SWEEP` acts on it."""

    kind: str
    text: str
    settings: list[str] = field(default_factory=list)


def advise(snapshot: Snapshot, table: ScoreTable, verdict: Verdict) -> list[Advice]:
    """The most pressing first."""
    found = importances(table)
    advice = [
        *_no_better_than_the_baseline(snapshot, verdict),
        *_collapsed(snapshot, verdict),
        *_pilot(snapshot),
        *_small_folds(snapshot, table, verdict),
        *(advice for importance in found for advice in _at_the_edge(snapshot, verdict, importance)),
        *_still_falling(snapshot, verdict),
        *_undecided(snapshot, table, verdict),
        *_what_matters(found),
    ]
    if snapshot.settings["search.sealed"] and not snapshot.settings["search.folds"]:
        return [replace(item, settings=[]) for item in advice]  # another winner would take a second look at them
    return advice


def next_command(advice: list[Advice], sweep: str) -> str:
    """For the most pressing finding that has one. With none, the winner is ready to be trained on everyone."""
    if settings := next((item.settings for item in advice if item.settings), None):
        return shlex.join(["facetasks", "sweep", sweep, *settings])
    is_useless = any(item.kind in ("baseline", "collapsed") for item in advice)
    return shlex.join(["facetasks", "show" if is_useless else "train", sweep])


def winners_baseline(snapshot: Snapshot, verdict: Verdict) -> float:
    winner = snapshot.rows[verdict.winner].id
    return float(np.mean(sorted(cell.baseline or 0 for cell in snapshot.cells if cell.config == winner)))


def _no_better_than_the_baseline(snapshot: Snapshot, verdict: Verdict) -> Iterator[Advice]:
    if verdict.score >= winners_baseline(snapshot, verdict) > 0:
        yield Advice(
            "baseline",
            "Even the best is no better than the baseline, which gives one answer for every image. "
            "Check the labels on the data's contact sheet, then the learning rate and the number of epochs.",
        )


def _collapsed(snapshot: Snapshot, verdict: Verdict) -> Iterator[Advice]:
    collapsed = [
        cell.status == "collapsed" for cell in snapshot.cells if cell.config == snapshot.rows[verdict.winner].id
    ]
    if np.mean(collapsed) > 0.5 and verdict.score < winners_baseline(snapshot, verdict):  # or that advice has said it
        yield Advice("collapsed", "The winner mostly ignores the image. Try a lower train.lr, or more epochs.")


def _pilot(snapshot: Snapshot) -> Iterator[Advice]:
    if folds := snapshot.settings["search.folds"]:
        text = f"This is a pilot on {count(len(folds), fold_noun(snapshot))}. The whole sweep will reuse its fits."
        yield Advice("pilot", text, ["search.folds=none"])


def _small_folds(snapshot: Snapshot, table: ScoreTable, verdict: Verdict) -> Iterator[Advice]:
    if not (small := small_folds(snapshot)):
        return
    kept = np.array([fold not in small for fold, _ in table.columns])
    best = min(table.ranking(), key=lambda row: table.scores[row, kept].mean())
    without = f"the winner scores {table.scores[verdict.winner, kept].mean():.2f}"
    if best != verdict.winner:
        without = f"{snapshot.rows[best].id} would win"
    yield Advice("small folds", f"{describe_small_folds(small)} Without them {without}.")


def small_folds(snapshot: Snapshot) -> dict[str, int]:
    limit = min(FEW_SAMPLES, FEW_OF_THE_MEDIAN * float(np.median([*snapshot.samples.values()] or [0])))
    return {fold: samples for fold, samples in snapshot.samples.items() if samples < limit}


def describe_small_folds(small: dict[str, int]) -> str:
    named = [f"{fold} ({count(samples, 'image')})" for fold, samples in small.items()]
    listed = ", ".join(named[:5]) + (" and more" if len(named) > 5 else "")
    return f"Every fold counts equally in a score, also those with very few images: {listed}."


def _at_the_edge(snapshot: Snapshot, verdict: Verdict, importance: Importance) -> Iterator[Advice]:
    """Only where the scores improve towards that edge, and there is something beyond it."""
    factor, key = importance.factor, importance.factor.key
    value, spec = snapshot.rows[verdict.winner].params.get(key), (snapshot.space or {}).get("space", {}).get(key)
    if not importance.matters or factor.numbers is None or not value or not spec:
        return
    spec = spec if isinstance(spec, dict) else {"choices": spec}
    searched = [number for number in spec.get("choices") or [spec["low"], spec["high"]] if number is not None]
    low, high, best = min(searched), max(searched), factor.values[int(importance.effects.argmin())]
    scale: Any = np.log if factor.is_log_scale and low > 0 else float
    reach = 0 if "choices" in spec else EDGE * (scale(high) - scale(low))
    for name, edge in (("lowest", low), ("highest", high)):
        is_there = best and all(abs(scale(own) - scale(edge)) <= reach for own in (value, best))
        is_least_possible = edge == 0 or (edge == low == 1 and isinstance(edge, int))
        if is_there and not is_least_possible:
            text = f"The winner's {short_key(key)}={show(value)} lies at the {name} end of its range. Look beyond it."
            yield Advice("edge", text, _widened(snapshot, key, spec, edge, upwards=edge == high))


def _widened(snapshot: Snapshot, key: str, spec: dict[str, Any], edge: float, upwards: bool) -> list[str]:
    """Settings for a space that has all of this one's values, and so extends the sweep."""
    if key not in WIDEN_BY:
        return []
    beyond = edge * WIDEN_BY[key] if upwards else edge / WIDEN_BY[key]
    if step := spec.get("step"):
        beyond = edge + int((beyond - edge) / step) * step
    beyond = round(beyond) if isinstance(edge, int) else float(f"{beyond:.10g}" if step else f"{beyond:.3g}")
    if beyond == edge or (isinstance(edge, int) and beyond < 2):
        return []
    if "choices" not in spec:
        wider: Any = spec | {"high" if upwards else "low": beyond}
    else:
        choices = [*spec["choices"], beyond] if upwards else [beyond, *spec["choices"]]
        wider = spec | {"choices": choices} if "when" in spec else choices
    # The budget must leave room for the new values. A grid that was tried whole is so again.
    rows = len(snapshot.rows)
    more = -(-rows // len(spec["choices"])) if "choices" in spec else rows // 2 + 1
    return [f"space.{key}={json.dumps(wider)}", f"search.max_configs={min(rows + more, MOST_CONFIGS)}"]


def _still_falling(snapshot: Snapshot, verdict: Verdict) -> Iterator[Advice]:
    winner, curves = snapshot.rows[verdict.winner], []
    with suppress(UserError, OSError):  # a sweep's folder can be read without its fits
        fits = SweepFolder.at(Location(snapshot.path)).fits
        records = fits.records([cell.key for cell in snapshot.cells if cell.config == winner.id])
        curves = [[epoch.score for epoch in records[key].curve] for key in sorted(records)]
    epochs = winner.settings["train.epochs"]
    last = max(1, round(LAST_SHARE_OF_EPOCHS * epochs))
    falls = [
        1 - curve[-1] / before for curve in curves if len(curve) > last and (before := curve[-1 - last]) and curve[-1]
    ]
    chance = t_quantile(len(falls) - 1) * np.std(falls, ddof=1) / len(falls) ** 0.5 if len(falls) > 1 else 0
    if falls and (fall := np.mean(falls)) > max(STILL_FALLING, chance):
        yield Advice(
            "still falling",
            f"The winner's error fell by {fall:.0%} in the last {last} of its {epochs} epochs. More may help.",
            [f"search.best={min(CARRIED_ON, len(snapshot.rows))}", f"train.epochs={2 * epochs}"],
        )


def _undecided(snapshot: Snapshot, table: ScoreTable, verdict: Verdict) -> Iterator[Advice]:
    """A few rivals are completed, and get more seeds once if that would settle them. So the advice comes to an end."""
    if not (rivals := [rival for rival in verdict.rivals if rival.verdict == "undecided"]):
        return
    text, closest = f"The evidence leaves {count(len(rivals), 'rival')} undecided.", rivals[: CARRIED_ON - 1]
    partial = [snapshot.rows[rival.row].id for rival in closest if not table.complete[rival.row]]
    seeds, to_settle = snapshot.settings["search.seeds"], min(rival.fits_to_settle or 0 for rival in closest)
    if partial and np.count_nonzero(table.complete & ~table.controls) < CARRIED_ON:
        yield Advice("undecided", f"{text} The closest can get every fold.", [f"search.complete={','.join(partial)}"])
    elif len(seeds) == 1 and to_settle <= 2 * MORE_SEEDS * len(table.folds):
        more = [*range(seeds[0], seeds[0] + 1 + MORE_SEEDS)]
        settings = [f"search.best={len(closest) + 1}", f"search.seeds={show(more)}"]
        yield Advice("undecided", f"{text} More seeds may settle the closest.", settings)
    else:
        yield Advice("undecided", f"{text} Any of them may be as good as the winner.")


def _what_matters(found: list[Importance]) -> Iterator[Advice]:
    if named := [f"{factor_name(own.factor)} ({own.size:.0%})" for own in found if own.matters]:
        yield Advice("matters", f"These settings matter, from their best value to their worst: {', '.join(named)}.")
    bounds = [(f"{factor_name(own.factor)} (at most {own.at_most:.0%})", own) for own in found if not own.matters]
    if named := [name for name, own in bounds if own.at_most < SMALL_EFFECT]:
        yield Advice("no effect", f"These hardly matter: {', '.join(named)}.")
    if named := [name for name, own in bounds if own.at_most >= SMALL_EFFECT]:
        yield Advice("unclear", f"The noise hides what these do: {', '.join(named)}.")
