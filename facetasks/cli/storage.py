"""The commands that look after a whole storage."""

import json
from typing import Annotated

import typer

from facetasks.cli.arguments import complete_path, complete_sweep
from facetasks.report.console.next_steps import command, suggest


def list_sweeps(
    storage: Annotated[
        str | None, typer.Argument(metavar="[STORAGE]", help="Default: ./runs.", autocompletion=complete_path)
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """List a storage's sweeps and models, with their earlier versions."""
    from facetasks.report.console.listing import describe_listing, list_storage
    from facetasks.results.folder import existing_storage

    root, only = existing_storage(storage)
    entries = list_storage(root, only)
    for line in map(json.dumps, entries) if as_json else describe_listing(root, entries):
        print(line)
    if sweeps := [entry["path"] for entry in entries if entry["latest"] and entry["task"]]:
        suggest(f"see a sweep's table: {command('status', sweeps[0])}", as_json)
    else:
        suggest(f"run a first sweep, on drawn faces: {command('sweep', 'demo')}", as_json)


def clean(
    place: Annotated[
        str | None,
        typer.Argument(metavar="[STORAGE|SWEEP]", help="Default: ./runs.", autocompletion=complete_sweep),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove it.")] = False,
) -> None:
    """Say what can go from a storage and from this machine's cache. No answer or model is ever among it."""
    from facetasks.report.console.listing import describe_garbage
    from facetasks.results.folder import existing_storage
    from facetasks.results.upkeep import cleaning

    storage, only = existing_storage(place, must_exist=False)
    found, where = cleaning.clean(storage, only, remove=yes), [place] if place else []
    print(*describe_garbage(found, yes), sep="\n")
    if found and not yes:
        suggest(f"remove it: {command('clean', *where, '--yes')}")
    elif storage.exists():
        suggest(f"see what the storage holds: {command('list', *where)}")
    else:
        suggest(f"run a first sweep, on drawn faces: {command('sweep', 'demo')}")
