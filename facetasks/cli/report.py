"""The `report` command."""

from typing import Annotated

import typer

from facetasks.cli.arguments import SweepPath, complete_sweep
from facetasks.errors import UserError


def report(
    sweep: SweepPath,
    other: Annotated[
        str | None,
        typer.Argument(
            metavar="[OTHER]", help="A second sweep: compare the two winners.", autocompletion=complete_sweep
        ),
    ] = None,
    no_faces: Annotated[bool, typer.Option("--no-faces", help="Leave out every picture of a face.")] = False,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="For a comparison. [default: SWEEP/versus-<name>.html]")
    ] = None,
) -> None:
    """Write a sweep's report.html, also while it runs, or compare two sweeps person by person."""
    if other is not None:
        _compare(sweep, other, out)
    elif out is not None:
        raise UserError("--out is for comparing two sweeps. One sweep's report is always its report.html.")
    else:
        _redraw(sweep, no_faces)


def _redraw(sweep: str, no_faces: bool) -> None:
    from facetasks.report.html.writing import write_report
    from facetasks.report.summary import write_results
    from facetasks.results.folder import PAGE, existing_sweep
    from facetasks.runtime.tracking.ui import log_report
    from facetasks.storage.location import wrap_io_errors

    folder, snapshot = existing_sweep(sweep)
    with wrap_io_errors(folder.root):
        if snapshot.phase != "running":
            write_results(folder, snapshot)
        write_report(folder, snapshot, snapshot.settings["report.faces"] and not no_faces)
    log_report(folder, snapshot)
    print(f"The report is {folder.root / PAGE}")


def _compare(sweep: str, other: str, out: str | None) -> None:
    from facetasks.results.folder import existing_sweep
    from facetasks.storage.location import Location, wrap_io_errors

    first, second = existing_sweep(sweep), existing_sweep(other)
    from facetasks.report.html.comparison import comparison_page, is_comparison

    page = comparison_page(first, second)
    name = f"{second[0].name}-{second[0].version}" if second[0].version else second[0].name
    target = Location.parse(out) if out else first[0].root / f"versus-{name}.html"
    with wrap_io_errors(target):
        if (earlier := target.read_if_there()) and not is_comparison(earlier):
            raise UserError(f"{target} exists, and is not an earlier comparison. Give another --out.")
        target.write(page.html())
    for card in page.cards:
        print(f"{card.label}: {card.headline}", *card.lines, sep="\n  ")
    print(*page.cautions, *page.missing, f"The comparison is {target}", sep="\n")
