"""The arguments that several commands take, and what the shell completes them with."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from facetasks.errors import UserError


def complete_path(incomplete: str) -> list[str]:
    """Once a command offers words, the shell no longer offers files of its own."""
    folder, start = os.path.split(incomplete)
    with suppress(OSError):
        found = (path for path in Path(folder).expanduser().iterdir() if path.name.startswith(start))
        return sorted(os.path.join(folder, path.name) for path in found if start or path.name[0] != ".")  # noqa: PTH118
    return []


def complete_sweep(incomplete: str) -> list[str]:
    from facetasks.results.folder import default_storage, folders_in, is_sweep

    storage = default_storage()
    sweeps = [os.path.relpath(f.root.url) for f in folders_in(storage) if is_sweep(f.root)] if storage.is_local else []
    return [path for path in sweeps if path.startswith(incomplete)] or complete_path(incomplete)


def complete_space(incomplete: str) -> list[str]:
    from facetasks.search.space.space_file import BUNDLED

    bundled = sorted(file.stem for file in BUNDLED.glob(f"{incomplete}*.yaml") if "/" not in incomplete)
    return bundled + [
        path for path in complete_path(incomplete) if Path(path).is_dir() or path.endswith((".yaml", ".yml"))
    ]


def complete_space_or_sweep(incomplete: str) -> list[str]:
    return list(dict.fromkeys(complete_space(incomplete) + complete_sweep(incomplete)))


def complete_setting(incomplete: str) -> list[str]:
    key, equals, value = incomplete.partition("=")
    if equals:
        return [f"{key}={path}" for path in complete_path(value)]
    from facetasks.catalog import TASKS, run_keys
    from facetasks.config import fields_of

    keys = {name for task in TASKS.values() for name in run_keys(task) | fields_of(task.recipe)}
    return sorted(f"{name}=" for name in keys if name.startswith(key))


def complete_config(context: typer.Context, incomplete: str) -> Iterator[tuple[str, str]]:
    from facetasks.report.names import configuration_name
    from facetasks.results.folder import existing_sweep

    with suppress(UserError, IndexError):
        rows = existing_sweep(context.params.get("space") or context.args[0])[1].rows
        yield from ((row.id, configuration_name(row)) for row in rows if row.id.startswith(incomplete))


SpaceOrSweep = Annotated[
    str,
    typer.Argument(
        metavar="SPACE|SWEEP",
        help="A space's base values, or a sweep's winner.",
        autocompletion=complete_space_or_sweep,
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as data=PATH train.epochs=5.", autocompletion=complete_setting),
]
Config = Annotated[
    str | None,
    typer.Option(
        metavar="ID|NAME", help="A sweep's configuration. [default: its winner]", autocompletion=complete_config
    ),
]
ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A folder such as runs/landmarks/model, s3://, or models:/NAME/VERSION.",
        autocompletion=complete_path,
    ),
]
SweepPath = Annotated[
    str, typer.Argument(metavar="SWEEP", help="<storage>/<name>, such as runs/demo.", autocompletion=complete_sweep)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
