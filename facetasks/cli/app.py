"""The commands. Each imports what it needs when it runs, so that --help and a mistyped key answer at once."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import facetasks
from facetasks.cli import data, report, storage, use
from facetasks.cli.arguments import (
    AsJson,
    Config,
    Overrides,
    SpaceOrSweep,
    SweepPath,
    complete_space_or_sweep,
    complete_sweep,
)
from facetasks.cli.script import as_a_command
from facetasks.errors import UserError
from facetasks.report.console.next_steps import after_model, command, suggest
from facetasks.runtime.memory import keep_freed_memory

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(facetasks.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Tune and train gaze and facial-landmark models."""


app.command(cls=data.ReadingCommand)(data.prepare)


@app.command()
def plan(space: SpaceOrSweep, overrides: Overrides = None) -> None:
    """Time a few steps, and say how many fits, hours and gigabytes a sweep would take."""
    keep_freed_memory()  # as the workers will
    print(facetasks.plan(space, _parsed(overrides)))
    suggest(command("sweep", space, *overrides or []))


@app.command()
def check(space: SpaceOrSweep, overrides: Overrides = None) -> None:
    """Try everything that a sweep will need, on every node."""
    facetasks.check(space, _parsed(overrides))
    suggest(command("plan", space, *overrides or []))


@app.command()
def sweep(space: SpaceOrSweep, overrides: Overrides = None) -> None:
    """Search a space. Run it again, or give its sweep, to resume or extend it."""
    path = facetasks.sweep(space, _parsed(overrides)).path  # it prints its answer, and the step that follows from it
    from facetasks.results.folder import existing_sweep

    folder, snapshot = existing_sweep(path)
    if snapshot.settings["search.train_winner"] and folder.model.exists():
        suggest(after_model(folder.model))


@app.command()
def train(space: SpaceOrSweep, overrides: Overrides = None, config: Config = None) -> None:
    """Train a space's base values, or a sweep's winner, on all the training data, into a MODEL."""
    suggest(after_model(facetasks.train(space, _parsed(overrides), config=config)))


@app.command()
def fit(
    space: SpaceOrSweep,
    overrides: Overrides = None,
    config: Config = None,
    fold: Annotated[str | None, typer.Option(help="[default: the first in the race]")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="[default: the first]")] = None,
) -> None:
    """Run one fit in this process, with no Ray, for a debugger. It stores nothing."""
    from facetasks.search.from_sweep import space_or_sweep

    loaded, origin = space_or_sweep(space, _parsed(overrides), config)
    from facetasks.runtime.debug import run_one_fit

    record = run_one_fit(loaded, origin, fold, seed)
    score = "" if record.score is None else f"{record.score} (baseline {record.baseline:.2f})"
    print(f"{record.config} on {record.fold}, seed {record.seed}: {record.status} {record.error or score}")
    suggest(f"train the other folds and configurations: {command('sweep', space, *overrides or [])}")


@app.command()
def show(
    space: Annotated[
        str | None, typer.Argument(metavar="[SPACE|SWEEP]", autocompletion=complete_space_or_sweep)
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Print a space or a sweep as YAML, with every setting. Alone, list the bundled spaces."""
    from facetasks.search.space.space_file import BUNDLED

    if space is None:
        for file in sorted(BUNDLED.glob("*.yaml"), key=lambda file: file.stem):
            print(f"{file.stem:22}{file.read_text().splitlines()[0].removeprefix('# ')}")
        suggest(f"copy one to edit it: {command('show', 'gaze')} > mine.yaml")
        return
    from facetasks.search.from_sweep import names_a_sweep, space_of_sweep
    from facetasks.search.space.document import as_yaml
    from facetasks.search.space.space import load_space

    if not names_a_sweep(space):
        loaded = load_space(space, overrides or [])
    else:
        loaded, origin = space_of_sweep(space, _parsed(overrides))
        if origin.space is None:
            print("# The release that ran this sweep did not keep its space. A searched key has the values it tried.")
    print(as_yaml(loaded), end="")
    suggest(f"save this as mine.yaml and edit it, then: {command('plan', 'mine.yaml')}", beside_data=True)


@app.command()
def status(sweep: SweepPath) -> None:
    """Show a sweep's table, also while it runs."""
    import rich

    from facetasks.report.console.progress import headline, print_state
    from facetasks.results.folder import existing_sweep

    _, snapshot = existing_sweep(sweep)
    print(f"{headline(snapshot)} State: {snapshot.phase}.", flush=True)
    print_state(rich.get_console(), snapshot)


app.command()(report.report)
app.command("list")(storage.list_sweeps)
app.command()(storage.clean)


@app.command()
def ui(
    sweep: Annotated[
        str | None,
        typer.Argument(metavar="[SWEEP]", help="Default: all sweeps in ./runs.", autocompletion=complete_sweep),
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Open MLflow's UI on the right database."""
    from facetasks.runtime.tracking.server import is_server
    from facetasks.runtime.tracking.ui import describe_links, find_database, serve
    from facetasks.storage.location import without_credentials

    database = find_database(sweep)
    if is_server(uri := database.uri):
        print(f"The runs are on the MLflow server at {without_credentials(uri)}", *describe_links(uri, sweep), sep="\n")
        suggest("open a link in your browser.")
    else:
        serve(database, port, sweep)


@app.command()
def replay(
    tables: Annotated[list[Path], typer.Argument(metavar="TABLE.csv...", help="With columns config, fold and score.")],
    slots: Annotated[int, typer.Option(min=1, help="Fits at a time.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Run the race over finished tables, with no training."""
    from facetasks.report.console.replays import describe_replay, replay_summary
    from facetasks.search.race.replay import replay_file

    for table in tables:
        result = replay_file(table, slots)
        print(json.dumps(replay_summary(result)) if as_json else describe_replay(result))
    step = f"add --slots {2 * slots} to see what more workers would train."
    suggest(step if as_json else "add --json for every rival's interval and verdict.", as_json)


app.command(cls=data.ReadingCommand)(data.evaluate)
app.command()(use.predict)
app.command()(use.export)


def _parsed(overrides: list[str] | None) -> dict[str, Any]:
    from facetasks.search.space.space_file import parse_overrides

    return parse_overrides(overrides or [])


def main(arguments: list[str] | None = None) -> None:
    with as_a_command():
        app(arguments, prog_name="facetasks")


def _task_of(space: str) -> str | None:
    from facetasks.search.space.space_file import find_space, read_space

    try:
        return str(read_space(find_space(space)).get("task", "")).lower() or None
    except UserError:
        return None  # the command itself will say what is wrong


def run_workflow(command: str, task: str | None, without_data: str | None = None) -> None:
    """For the scripts in workflows/, whose SPACE is optional: each task has a bundled space of its name."""
    arguments = sys.argv[1:]
    if not arguments or ("=" in arguments[0] and not Path(arguments[0]).exists()):
        has_data = os.environ.get("FACETASKS_DATA") or any(word.startswith("data=") for word in arguments)
        space = os.environ.get("FACETASKS_SPACE")
        if space and task and _task_of(space) not in (task, None):
            print(f"FACETASKS_SPACE={space} is not a {task} space, so it is not used.", file=sys.stderr)
            space = None
        space = space or (task if has_data else without_data or task)
        arguments = [space, *arguments] if space else []  # with none, the command asks for its SPACE
    main([command, *arguments])
