"""What it takes to run a sweep again: its commands, ranges, settings and data."""

from collections.abc import Iterator

from facetasks.exhibits import Exhibit, Listing, Table, Value
from facetasks.report.console.next_steps import command
from facetasks.report.names import param_text, searched_values, show
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.from_sweep import space_of_sweep
from facetasks.search.space.document import as_yaml

SPACE = "space"
DATA_FACTS = {"format": "format", "convention": "labels", "crop_rule": "crop", "fingerprint": "fingerprint"}
RECIPE = ("model.", "train.", "augment.")
SEARCH = ("search.", "limit.", "read.")


def commands(snapshot: Snapshot) -> Iterator[Exhibit]:
    sweep = snapshot.path
    steps = {
        f"The whole sweep, from {SPACE}.yaml below. Elsewhere, add data=PATH and storage=PATH": [
            "sweep",
            f"{SPACE}.yaml",
        ],
        "Go on with this one. It trains only what it lacks": ["sweep", sweep],
    }
    if best := _best(snapshot):
        fold, seed = snapshot.columns[0]
        steps["The best configuration, on all the data"] = ["train", sweep, "--config", best.id]
        steps["One of its fits"] = ["fit", sweep, "--config", best.id, "--fold", fold, "--seed", str(seed)]
    steps["Compare the runs in MLflow"] = ["ui", sweep]
    text = "\n".join(f"# {purpose}\n{command(*words)}" for purpose, words in steps.items())
    yield Listing(name="commands", title="Commands", text=text)


def settings(snapshot: Snapshot) -> Iterator[Exhibit]:
    best, searched = _best(snapshot), searched_values(snapshot)
    if searched:
        yield Table(
            name="ranges",
            title="What was searched",
            columns=["setting", "values", "best", "at an edge"],
            rows=[[key, values, *_best_value(snapshot, best, key)] for key, values in searched.items()],
        )
    chosen = snapshot.settings | (best.settings if best else {})
    rows: list[list[Value]] = [["task", snapshot.task], ["data", snapshot.settings["data"]]]
    rows += [[f"data's {words}", snapshot.data[key]] for key, words in DATA_FACTS.items()]
    rows += [
        [key, show(value) + (" (searched)" if key in searched else "")]
        for kinds in (RECIPE, SEARCH)
        for key, value in chosen.items()
        if key.startswith(kinds) and value not in (None, [])
    ]
    title = "The best configuration's settings" if best else "The base settings"
    yield Table(name="settings", title=title, columns=["setting", "value"], rows=rows)


def space_file(snapshot: Snapshot) -> Iterator[Exhibit]:
    text = as_yaml(space_of_sweep(snapshot.path, {})[0])
    yield Listing(name=SPACE, title="The whole space", note="With every default written out.", text=text, suffix="yaml")


def _best(snapshot: Snapshot) -> Row | None:
    return next((snapshot.rows[index] for index in snapshot.table().ranking()), None)


def _best_value(snapshot: Snapshot, best: Row | None, key: str) -> list[Value]:
    if best is None or key not in best.params:
        return [None, None]
    numbers = {row.params[key] for row in snapshot.rows if type(row.params.get(key)) in (int, float)}
    ends = {min(numbers): "lowest tried", max(numbers): "highest tried"} if len(numbers) > 1 else {}
    return [param_text(best, key), next((words for end, words in ends.items() if end == best.params[key]), None)]
