"""`report`: one sweep's own page, or a page of several configurations."""

from typing import TYPE_CHECKING

from facetasks.api.functions import Place, Sweep
from facetasks.errors import UserError

if TYPE_CHECKING:
    from facetasks.report.html.across.comparison import Side

EVERY_ROW = "all"


def write_report(*sweeps: Place | Sweep, out: Place | None = None, faces: bool = True) -> str:
    """Write one sweep's report.html, or a page that compares several. Returns the page's path.

    A sweep stands for its winner. `SWEEP:NAME` or `SWEEP:ID` is one of its configurations, and `SWEEP:all` each
    that has all its folds.
    """
    parts = [_split(str(sweep)) for sweep in sweeps]
    if not parts:
        raise UserError("Give at least one sweep.")
    if len(parts) > 1 or parts[0][1]:
        return _compare([side for part in parts for side in _sides(*part)], out)
    if out is not None:
        raise UserError("--out is for comparing two sweeps or more. One sweep's report is always its report.html.")
    return _redraw(parts[0][0], faces)


def _split(text: str) -> tuple[str, str | None]:
    """A sweep's name has no colon. Its storage, and a row's name, may have one."""
    from facetasks.results.folder import is_sweep
    from facetasks.storage.location import Location, wrap_io_errors

    for at in (at for at, letter in enumerate(text) if letter == ":" and at and not text.startswith("://", at)):
        with wrap_io_errors(root := Location.parse(text[:at])):
            if is_sweep(root):
                return text[:at], text[at + 1 :]
    return text, None


def _sides(path: str, config: str | None) -> list["Side"]:
    from facetasks.report.html.across.comparison import Side
    from facetasks.results.folder import existing_sweep
    from facetasks.search.from_sweep import find_row

    folder, snapshot = existing_sweep(path)
    if (config or "").strip().lower() == EVERY_ROW:
        complete = [snapshot.rows[index] for index in sorted(snapshot.table().ranking())]
        return [Side(folder, snapshot, row) for row in complete] or [Side(folder, snapshot)]
    return [Side(folder, snapshot, find_row(snapshot, path, config) if config else None)]


def _redraw(sweep: str, faces: bool) -> str:
    from facetasks.report.html import writing
    from facetasks.report.summary import write_results
    from facetasks.results.folder import PAGE, existing_sweep
    from facetasks.runtime.tracking.ui import log_report
    from facetasks.storage.location import wrap_io_errors

    folder, snapshot = existing_sweep(sweep)
    with wrap_io_errors(folder.root):
        if snapshot.phase != "running":
            write_results(folder, snapshot)
        writing.write_report(folder, snapshot, snapshot.settings["report.faces"] and faces)
    log_report(folder, snapshot)
    print(f"The report is {folder.root / PAGE}")
    return (folder.root / PAGE).url


def _compare(sides: list["Side"], out: Place | None) -> str:
    from facetasks.report.html.across.comparison import can_be_paired, comparison_page, is_comparison
    from facetasks.report.html.across.overview import overview_page
    from facetasks.report.html.table_text import as_plain_text
    from facetasks.storage.location import Location, wrap_io_errors
    from facetasks.versioning import digest

    first, last = sides[0], sides[-1]
    is_pair = len(sides) == 2 and can_be_paired(first, last)
    page = comparison_page(first, last) if is_pair else overview_page(sides)
    name = f"{last.folder.name}-{last.folder.version}" if last.folder.version else last.folder.name
    name += f"-and-{len(sides) - 2}-more" if len(sides) > 2 else ""
    if any(side.chosen for side in sides):
        name += f"-{digest([side.row.id for side in sides], length=6)}"
    target = Location.parse(out) if out else first.folder.root / f"versus-{name}.html"
    with wrap_io_errors(target):
        if (earlier := target.read_if_there()) and not is_comparison(earlier):
            raise UserError(f"{target} exists, and is not an earlier comparison. Give another --out.")
        target.write(page.html())
    for card in page.cards:
        print(f"{card.label}: {card.headline}", *card.lines, sep="\n  ")
    for table in page.results:
        print(as_plain_text(table))
    print(*page.cautions, *page.missing, f"The comparison is {target}", sep="\n")
    return target.url
