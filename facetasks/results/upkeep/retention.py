"""Which fits keep their weights: those that any sweep of the storage still wants."""

from collections.abc import Iterator, Mapping

from facetasks.errors import UserError
from facetasks.results.claims import Claims
from facetasks.results.fits import FitStore
from facetasks.results.folder import MARKER, RESULTS, SweepFolder, folders_in, is_sweep
from facetasks.results.manifest import SweepManifest
from facetasks.storage.location import Location

Manifests = Mapping[SweepFolder, SweepManifest | None]  # None: a sweep is there, but what it needs cannot be told


def manifests_in(storage: Location, known: Manifests | None = None) -> Manifests:
    return dict(_manifests_in(storage, known or {}))


def _manifests_in(storage: Location, known: Manifests) -> Iterator[tuple[SweepFolder, SweepManifest | None]]:
    for folder in folders_in(storage):
        try:
            if manifest := known.get(folder) or folder.manifest():
                yield folder, manifest
            elif (folder.latest.root / MARKER).exists() and (is_sweep(folder.root) or (folder.root / RESULTS).exists()):
                yield folder, None
        except (UserError, OSError):  # written by a later release, or not ours to read
            yield folder, None


def unwanted_weights(manifests: Manifests) -> set[str]:
    """The keys that some sweep has used, and none wants the weights of."""
    used: set[str] = set()
    wanted: set[str] = set()
    for folder, manifest in manifests.items():
        if manifest is None:
            return set()
        used |= manifest.fit_keys
        wanted.update(manifest.report_weights if folder.version else manifest.kept_weights)
    return used - wanted


def prune(folder: SweepFolder, manifest: SweepManifest, claims: Claims) -> None:
    """Beside another running sweep, fits of its data stay: it may yet take them up. The last to end removes them."""
    fits, manifests = FitStore.of(folder.storage), manifests_in(folder.storage, {folder: manifest})
    unwanted = unwanted_weights(manifests)
    if unwanted and claims.other_drivers():
        found = {other: theirs for other, theirs in manifests.items() if theirs}
        busy = {
            theirs.data["fingerprint"]
            for other, theirs in found.items()
            if other != folder and theirs.phase == "running"
        }
        unwanted -= {key for theirs in found.values() if theirs.data["fingerprint"] in busy for key in theirs.fit_keys}
    for key in unwanted & fits.keys("weights") if unwanted else ():
        fits.weights(key).remove()
    if manifest.phase in ("finished", "out of budget"):  # a worker may have died before it removed its checkpoint
        unfinished = {cell.key for cell in manifest.unscored}
        for key in fits.keys("checkpoints") & (manifest.fits.keys() - unfinished):
            fits.checkpoint(key).remove()
