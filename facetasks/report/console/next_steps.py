"""The line that ends every command: what to do next."""

import shlex
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line imports this module, and --help must answer at once
    from facetasks.results.snapshot import Snapshot

NEXT = "Next: "
QUICK_SPACES = {"gaze": "gaze-quick", "landmarks": "landmarks-quick"}


def command(*words: object) -> str:
    """To be typed. A setting may hold a password, which is never shown."""
    from facetasks.report.names import short_path
    from facetasks.storage.location import without_credentials

    return shlex.join(["facetasks", *(without_credentials(short_path(word)) for word in words)])


def suggest(step: str, beside_data: bool = False) -> None:
    """With `beside_data`, stdout is JSON, YAML or CSV, and must stay so."""
    sys.stdout.flush()
    print(NEXT + step, file=sys.stderr if beside_data else sys.stdout)


def after_store(task: str, place: str) -> str:
    space = QUICK_SPACES.get(task, "SPACE")
    return f"see what a search would cost: {command('plan', space, f'data={place}')}"


def after_model(model: object) -> str:
    return f"try it on your own images: {command('predict', model)} FOLDER --draw drawn"


def with_twice_the_budget(snapshot: "Snapshot") -> str:
    budgets = ("search.max_hours", "search.max_gpu_hours")
    doubled = [f"{key}={2 * limit:g}" for key in budgets if (limit := snapshot.settings.get(key))]
    return command("sweep", snapshot.path, *doubled)


def after_unfinished(snapshot: "Snapshot") -> str:
    """For a sweep whose evidence has no advice yet."""
    resume = command("sweep", snapshot.path)
    match snapshot.phase:
        case "running":
            return f"follow its curves: {command('ui', snapshot.path)}"
        case "interrupted":
            return f"go on where it stopped: {resume}"
        case "out of budget":
            return f"go on with twice the budget: {with_twice_the_budget(snapshot)}"
    if any(cell.status == "failed" for cell in snapshot.fits):
        return f"mend the error above, and try those fits again: {resume}"
    return f"check its settings, above all the learning rates: {command('show', snapshot.path)}"
