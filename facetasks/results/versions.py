"""Keep an earlier answer or model under a number, before a new one takes its place.

All is first copied, which on a disk is linking, and only then removed. So a crash at any point loses nothing.
"""

import logging
from collections.abc import Collection
from contextlib import suppress

from facetasks.errors import UserError
from facetasks.models.card import CARD, WEIGHTS, find_model, read_weights
from facetasks.results.folder import (
    EARLIER_MODELS,
    MANIFEST,
    MODEL,
    PAGE,
    REPORT,
    REPORT_STAMP,
    RESULTS,
    STATE,
    SUMMARY,
    SweepFolder,
    folders_in,
    numbered,
)
from facetasks.storage.location import Location

MODEL_FILES = (WEIGHTS, CARD)  # a folder is no MODEL until the last is there
log = logging.getLogger(__name__)


def keep_as_version(folder: SweepFolder, number: int, with_model: bool = True) -> SweepFolder:
    """Move what facetasks wrote of the folder's sweep. The user's own files stay where they are."""
    version = SweepFolder(folder.storage, folder.name, number)
    report = [*folder.report_stamp()["files"].keys() | {PAGE}, REPORT_STAMP]
    model = [f"{MODEL}/{name}" for name in MODEL_FILES if with_model]
    names = [name for name in (*model, *report, RESULTS, SUMMARY, STATE, MANIFEST) if (folder.root / name).exists()]
    for name in names:
        (folder.root / name).copy_to(version.root / name)
    for name in names:
        (folder.root / name).remove()
    for name in (MODEL, REPORT):
        (folder.root / name).remove_if_empty()
    return version


def finish_keeping(folder: SweepFolder) -> None:
    """If a crash cut `keep_as_version` short after its copying."""
    for last in folder.earlier_versions()[-1:]:
        copied = (last.root / MANIFEST).read_if_there()
        if copied and copied == (folder.root / MANIFEST).read_if_there():
            keep_as_version(folder, int(last.root.name))


def next_version(folder: SweepFolder) -> int:
    return 1 + max((version.version or 0 for version in folder.earlier_versions()), default=0)


def find_trained(folder: SweepFolder, keys: Collection[str]) -> Location | None:
    """A whole MODEL of one of these fits, anywhere in the storage."""
    places = [folder.model, *map(folder.fits.weights, keys)]
    for place in [*places, *(model for other in folders_in(folder.storage) for model in other.models())]:
        with suppress(UserError, KeyError):
            found, card = find_model(place.url)
            if card["fit"]["key"] in keys:
                read_weights(found, card)
                return place
    return None


def place_model(source: Location, folder: SweepFolder) -> None:
    """Make `source` the folder's model. The one that was there gets a number."""
    if source == folder.model:
        return
    if present := [name for name in MODEL_FILES if (folder.model / name).exists()]:
        card = (folder.model / CARD).read_if_there()
        kept = next((place for place in folder.models()[1:] if card and (place / CARD).read_if_there() == card), None)
        if kept is None:
            kept = folder.root / f"{EARLIER_MODELS}/{1 + max(numbered(folder.root / EARLIER_MODELS), default=0)}"
            for name in present:
                (folder.model / name).copy_to(kept / name)
        log.info("The model that was in %s is kept in %s", folder.model, kept)
        (folder.model / CARD).remove()
    for name in MODEL_FILES:
        (source / name).copy_to(folder.model / name)
    if source.parent.parent == folder.fits.root:
        source.remove()


def require_not_started_from(folder: SweepFolder, starts: Collection[str | None]) -> None:
    """For a run that is about to move the folder's model."""
    for start in filter(None, starts):
        if find_model(start)[0] == Location.parse(folder.model.url):
            raise UserError(f"model.start_from={start} is the model that this run would put aside. Set another name.")
