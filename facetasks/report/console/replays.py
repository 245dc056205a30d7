"""What `replay` prints."""

from dataclasses import asdict
from typing import Any

from facetasks.search.race.replay import Replay

MAX_LISTED_TIES = 8


def replay_summary(result: Replay) -> dict[str, Any]:
    summary = asdict(result)
    for rival in summary["rivals"].values():
        del rival["row"], rival["screened"]
    return summary


def describe_replay(result: Replay) -> str:
    text = f"{result.table}: {result.fits} of {result.cells} fits ({result.fits / result.cells:.0%}); "
    if result.winner is None:
        return f"{text}no winner"
    text += f"winner {result.winner}, score {result.score:.3f}"
    if result.estimate is not None:
        text += f", estimate {result.estimate:.3f}"
    if result.interval:
        text += f", trained again {result.interval[0]:.2f} to {result.interval[1]:.2f} (95% interval)"
    ties = [name for name, rival in result.rivals.items() if rival.verdict == "tie"]
    if ties:
        text += f"; tied with {', '.join(ties[:MAX_LISTED_TIES])}"
    if len(ties) > MAX_LISTED_TIES:
        text += " and more"
    if undecided := sum(rival.verdict == "undecided" for rival in result.rivals.values()):
        text += f"; {undecided} undecided"
    return text
