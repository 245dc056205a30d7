"""What a command does before it writes to a sweep's folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from facetasks.errors import UserError
from facetasks.models.card import CARD
from facetasks.results.claims import Claims, driving
from facetasks.results.fits import FITS, FitStore
from facetasks.results.folder import (
    ARTIFACTS,
    DATABASE,
    LOCK,
    MANIFEST,
    MARKER,
    PAGE,
    REPORT,
    RESULTS,
    STATE,
    STUDY,
    SUMMARY,
    VERSIONS,
    SweepFolder,
    folders_in,
    is_sweep,
)
from facetasks.results.owners import Owner
from facetasks.results.upkeep.migration import migrate, needs_migrating
from facetasks.results.versions import finish_keeping
from facetasks.storage.location import wrap_io_errors
from facetasks.storage.locks import is_locked, lock
from facetasks.storage.outages import wait_out_outages

WRITTEN = (MANIFEST, STATE, STUDY, RESULTS, SUMMARY, PAGE, REPORT, VERSIONS, f"model/{CARD}", "model/model.safetensors")


@contextmanager
def writing_to(folder: SweepFolder, as_study: bool = False) -> Iterator[Claims]:
    """One run at a time under a name. Once the storage has been reached, a bucket that fails is waited for."""
    folder = folder.latest
    if folder.name.lower() in (FITS, ARTIFACTS) or folder.name.lower().startswith(DATABASE):
        raise UserError(f"name={folder.name} is a part of every storage. Set another name.")
    with wrap_io_errors(folder.root):
        _require_ours(folder)
        _require_kind(folder, as_study)
    with ExitStack() as stack:
        require_lock, fits = stack.enter_context(lock(folder.root / LOCK, folder.storage)), FitStore.of(folder.storage)
        with wrap_io_errors(folder.root):
            fits.root.try_writing()
            stack.enter_context(wait_out_outages())
            claims = stack.enter_context(driving(fits, require_lock=require_lock))
            has_marker = (folder.root / MARKER).exists()
            if needs_migrating(folder) or not has_marker:
                migrate(folder)
            if not has_marker:
                Owner.me().write(folder.root / MARKER)
            finish_keeping(folder)
            _migrate_others(folder)
        yield claims


def _require_kind(folder: SweepFolder, is_study: bool) -> None:
    """Each has a report.html, which the other would overwrite."""
    if is_study and (is_sweep(folder.root) or folder.model.exists()):
        raise UserError(f"{folder.root} holds a sweep or a model. Give the study another name.")
    if not is_study and (folder.root / STUDY).exists():
        raise UserError(f"{folder.root} is a study's folder. Set another name.")


def _require_ours(folder: SweepFolder) -> None:
    if (folder.root / MARKER).exists() or needs_migrating(folder) or folder.manifest():
        return
    if found := [name for name in WRITTEN if (folder.root / name).exists()]:
        raise UserError(
            f"{folder.root} is not a sweep's folder, and its {found[0]} would be overwritten. Set another name."
        )


def _migrate_others(own: SweepFolder) -> None:
    """So that this sweep finds their fits too. One that is running, or cannot be written, is left as it is."""
    for folder in folders_in(own.storage):
        with suppress(UserError, OSError):
            has_records = not folder.version and (folder.root / "records").exists()
            if has_records and folder.manifest() and needs_migrating(folder) and not is_locked(folder.root / LOCK):
                with lock(folder.root / LOCK, folder.root):
                    migrate(folder)
