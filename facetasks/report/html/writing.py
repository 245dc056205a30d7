"""Write report.html and its files. Telling that a report is up to date loads no drawing library."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from facetasks.data.store import Store
from facetasks.results.folder import PAGE, REPORT, SweepFolder
from facetasks.results.snapshot import Snapshot
from facetasks.results.upkeep.migration import stamp_earlier_report
from facetasks.storage.location import without_credentials
from facetasks.versioning import code_version, digest

log = logging.getLogger(__name__)


def write_report(folder: SweepFolder, snapshot: Snapshot, with_faces: bool, store: Store | None = None) -> None:
    from facetasks.report.html.sweep_page import sweep_page

    _write_page(folder, sweep_page(folder, snapshot, with_faces, store), _stamp(snapshot, with_faces))


def _write_page(folder: SweepFolder, page: Any, state: str | None) -> None:
    """Of the files in report/, it removes only those that the last report wrote, and that nobody has edited."""
    files = {PAGE: page.html()} | {f"{REPORT}/{name}": content for name, content in page.files()}
    for name in _users_own(folder) & files.keys():
        log.warning("%s was not written by a report, and is left as it is.", folder.root / name)
        del files[name]
    stamp_earlier_report(folder)
    for name, hashed in folder.report_stamp()["files"].items():
        if name not in files and _is_intact(folder, name, hashed):
            (folder.root / name).remove()
    folder.write_report_stamp(None if page.missing else state, files)  # with no state, the next run tries again
    for name, content in files.items():
        (folder.root / name).write(content)
    for note in page.missing:
        log.warning(note)


def _users_own(folder: SweepFolder) -> set[str]:
    """With no list of the last report's files, there is no telling."""
    written = folder.report_stamp()["files"]
    with suppress(NotADirectoryError):
        return {f"{REPORT}/{name}" for name in (folder.root / REPORT).names() if written} - written.keys()
    return set()


def report_on_sweep(folder: SweepFolder, snapshot: Snapshot, store: Store) -> None:
    """At a sweep's end. Nothing that goes wrong here may cost its result."""
    with_faces = snapshot.settings["report.faces"]
    with _whatever_goes_wrong("try `facetasks report`"):
        last = folder.report_stamp()
        is_whole = all(_is_intact(folder, name, hashed) for name, hashed in last["files"].items())
        if not (is_whole and last["state"] == _stamp(snapshot, with_faces)):
            (folder.root / PAGE).remove()  # no earlier winner, or face, may outlast a failure to draw
            write_report(folder, snapshot, with_faces, store)


def report_on_study(folder: SweepFolder, draw: Callable[[], Any]) -> None:
    with _whatever_goes_wrong("run the script again"):
        (folder.root / PAGE).remove()
        _write_page(folder, draw(), None)


@contextmanager
def _whatever_goes_wrong(remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = without_credentials(f"{type(error).__name__}: {error}")[:300]
        log.warning("The report could not be written (%s). The results are safe: %s.", cause, remedy)


def _is_intact(folder: SweepFolder, name: str, hashed: str) -> bool:
    return hashlib.sha256((folder.root / name).read_if_there() or b"").hexdigest() == hashed


def _stamp(snapshot: Snapshot, with_faces: bool) -> str:
    """Of all that a report shows. A run that trains nothing changes only what is left out here."""
    state = snapshot.model_dump(mode="json", exclude={"updated": True, "reused": True, "spent": {"slots"}})
    for unordered in ("rows", "cells"):
        state[unordered] = sorted(map(digest, state[unordered]))
    return digest(state, with_faces, code_version())
