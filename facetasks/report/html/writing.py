"""Write report.html and its files. Telling that a report is up to date loads no drawing library."""

import logging

from facetasks.data.store import Store
from facetasks.results.folder import SweepFolder
from facetasks.results.snapshot import Snapshot
from facetasks.storage.location import without_credentials
from facetasks.versioning import code_version, digest

PAGE, FILES, STAMP = "report.html", "report", ".report-stamp"
log = logging.getLogger(__name__)


def write_report(folder: SweepFolder, snapshot: Snapshot, with_faces: bool, store: Store | None = None) -> None:
    from facetasks.report.html.sweep_page import sweep_page

    page = sweep_page(folder, snapshot, with_faces, store)
    files = dict(page.files())
    (folder.root / STAMP).remove()
    (folder.root / PAGE).write(page.html())
    for name in set((folder.root / FILES).names()) - files.keys():
        (folder.root / FILES / name).remove()
    for name, content in files.items():
        (folder.root / FILES / name).write(content)
    for note in page.missing:
        log.warning(note)
    if not page.missing:  # else the next run tries again
        (folder.root / STAMP).write(_stamp(snapshot, with_faces))


def report_on_sweep(folder: SweepFolder, snapshot: Snapshot, store: Store) -> None:
    """At a sweep's end. Nothing that goes wrong here may cost its result."""
    with_faces, stamp, page = snapshot.settings["report.faces"], folder.root / STAMP, folder.root / PAGE
    try:
        if not (page.exists() and stamp.exists() and stamp.read() == _stamp(snapshot, with_faces)):
            page.remove()  # no earlier winner, or face, may outlast a failure to draw
            write_report(folder, snapshot, with_faces, store)
    except Exception as error:
        cause = without_credentials(f"{type(error).__name__}: {error}")[:300]
        log.warning("The report could not be written (%s). The results are safe: try `facetasks report`.", cause)


def _stamp(snapshot: Snapshot, with_faces: bool) -> bytes:
    """Of all that a report shows. A run that trains nothing changes only what is left out here."""
    state = snapshot.model_dump(mode="json", exclude={"updated": True, "reused": True, "spent": {"slots"}})
    for unordered in ("rows", "cells"):
        state[unordered] = sorted(map(digest, state[unordered]))
    return digest(state, with_faces, code_version()).encode()
