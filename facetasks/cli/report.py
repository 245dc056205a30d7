"""The `report` command."""

from typing import Annotated

import typer

import facetasks
from facetasks.cli.arguments import complete_sweep
from facetasks.report.console.next_steps import suggest


def report(
    sweeps: Annotated[
        list[str],
        typer.Argument(
            metavar="SWEEP[:CONFIG]...",
            help="A sweep stands for its winner. CONFIG is a row's name, an id, or `all`.",
            autocompletion=complete_sweep,
        ),
    ],
    no_faces: Annotated[bool, typer.Option("--no-faces", help="Leave out every picture of a face.")] = False,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="For a comparison. [default: SWEEP/versus-<name>.html]")
    ] = None,
) -> None:
    """Write a sweep's report.html, also while it runs, or compare any number of configurations."""
    facetasks.write_report(*sweeps, out=out, faces=not no_faces)
    suggest("open it in your browser.")
