"""What can go from a storage and from the cache. A file is only ever known by a name that facetasks gives."""

import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from facetasks.errors import UserError
from facetasks.models.card import CARD, WEIGHTS, find_model
from facetasks.results.claims import CLAIMS, DRIVERS, driving
from facetasks.results.fits import KEY, FitStore, key_of
from facetasks.results.folder import ARTIFACTS, MARKER, SweepFolder, folders_in
from facetasks.results.records import EVERYONE
from facetasks.results.upkeep.retention import Manifests, manifests_in, unwanted_weights
from facetasks.storage.cache import cache_root
from facetasks.storage.location import FileInfo, Location, wrap_io_errors
from facetasks.storage.locks import is_locked

ABANDONED_SECONDS = 30 * 24 * 3600  # a checkpoint that nothing has gone on from
PARTIAL_FILE = re.compile(r"(.*/)?\.[0-9a-f]{32}\.partial")
RAY_SCRATCH = re.compile(r"\.ray-[0-9a-f]{8}/.*|\.probe-[0-9a-f]{8}")
DEAD_DRIVERS = re.compile(rf"{CLAIMS}/{KEY}\.\d+|{DRIVERS}/[0-9a-f]{{32}}")
CACHED = re.compile(
    r"(stores|downloads)/\.?([0-9a-f]{16}|drawn-faces-\d+)(\.old)?(\.partial)?/.+|problems/[0-9a-f]{16}\.txt"
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Garbage:
    """Files of one kind, by their paths from `root`."""

    what: str
    root: Location
    files: dict[str, FileInfo]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def remove(self) -> None:
        """A record or a manifest goes first, so that what a crash leaves is never taken for whole."""
        for name in sorted(self.files, key=lambda name: not name.endswith(".json")):
            (self.root / name).remove()
        folders = {name.rsplit("/", up)[0] for name in self.files for up in range(1, name.count("/") + 1)}
        for name in sorted(folders - {DRIVERS}, reverse=True):
            (self.root / name).remove_if_empty()


def clean(storage: Location, only: SweepFolder | None, remove: bool) -> list[Garbage]:
    """Of a whole storage and the cache, or `only` of one sweep. Nothing is removed while a run uses the storage."""
    fits = FitStore.of(storage)
    with wrap_io_errors(storage), ExitStack() as stack:
        if remove and fits.root.exists() and stack.enter_context(driving(fits, to_clean=True)).other_drivers():
            raise UserError(f"A sweep or a training is running in {storage}. Clean it when that has ended.")
        found = [*_in_storage(storage, only), *([] if only else [_in_cache()])]
        found = [garbage for garbage in found if garbage.files]
        for garbage in found if remove else ():
            garbage.remove()
    return found


def _in_storage(storage: Location, only: SweepFolder | None) -> Iterator[Garbage]:
    root, manifests = FitStore.of(storage).root, manifests_in(storage)
    files = root.files()

    def take(what: str, is_garbage: Callable[[str, str | None], object]) -> Garbage:
        return Garbage(what, root, {name: files.pop(name) for name in list(files) if is_garbage(name, key_of(name))})

    for folder in (folder for folder, manifest in manifests.items() if manifest is None):
        log.warning("%s cannot be read, so every fit stays. Run that sweep again, or delete its folder.", folder.root)
    used = _used_keys(storage, manifests)
    own = {
        key
        for f, manifest in manifests.items()
        if manifest and only in (None, f, f.latest)
        for key in manifest.fit_keys
    }
    unwanted = unwanted_weights(manifests) & own
    yield take("weights that no sweep wants", lambda name, key: name.startswith("weights/") and key in unwanted)
    if not only:
        yield take("set-aside records", lambda name, _: re.fullmatch(rf"damaged/{KEY}\.json", name))
        yield take(
            "left by runs that were killed",
            lambda name, _: PARTIAL_FILE.fullmatch(name) or DEAD_DRIVERS.fullmatch(name),
        )
        too_old = time.time() - ABANDONED_SECONDS
        yield take(
            "checkpoints untouched for 30 days",
            lambda name, key: key and name.startswith("checkpoints/") and files[name].modified < too_old,
        )
        if used is not None:
            used |= _unplaced_models(root, files) | {
                key_of(name) or "" for name in files if name.startswith("checkpoints/")
            }
            yield take("fits that no sweep uses", lambda _, key: key and key not in used)
        yield _copies_in_mlflow(storage / ARTIFACTS)
    for folder in folders_in(storage):
        if only in (None, folder) and (folder.root / MARKER).exists():
            left = {
                n: file
                for n, file in folder.root.files().items()
                if PARTIAL_FILE.fullmatch(n) or RAY_SCRATCH.fullmatch(n)
            }
            yield Garbage("left by runs that were killed", folder.root, left)


def _used_keys(storage: Location, manifests: Manifests) -> set[str] | None:
    """None if some sweep cannot tell."""
    if None in manifests.values():
        return None
    used = {key for manifest in manifests.values() if manifest for key in manifest.fit_keys}
    for model in (model for folder in folders_in(storage) for model in folder.models()):
        with suppress(UserError, KeyError):
            used.add(find_model(model.url)[1]["fit"]["key"])
    return used


def _unplaced_models(root: Location, files: dict[str, FileInfo]) -> set[str]:
    """A `train` that was killed between its last epoch and moving its model finds it here."""
    cards = [name for name in files if name.startswith("weights/") and name.endswith(f"/{CARD}")]
    return {key_of(name) or "" for name in cards if _fold_of(root / name) == EVERYONE}


def _copies_in_mlflow(root: Location) -> Garbage:
    """Before 0.4.0, each leading fold's weights were logged too. A registered model has its files further down."""
    files = root.files()
    cards = [name for name in files if re.fullmatch(rf"[0-9a-f]{{32}}/artifacts/model/{re.escape(CARD)}", name)]
    folders = [name.removesuffix(CARD) for name in cards if _fold_of(root / name) not in (None, EVERYONE)]
    names = [folder + name for folder in folders for name in (CARD, WEIGHTS)]
    return Garbage("MLflow's copies of fold weights", root, {name: files[name] for name in names if name in files})


def _fold_of(card: Location) -> str | None:
    with suppress(ValueError, KeyError, TypeError):
        return json.loads(card.read())["fit"]["fold"]
    return None


def _in_cache() -> Garbage:
    root = Location(str(cache_root()))
    files = root.files()
    found = {name: match for name in files if (match := CACHED.fullmatch(name))}
    busy = {entry for entry in {f"{m[1]}/{m[2]}" for m in found.values()} if is_locked(root / f"{entry}.lock")}
    idle = {name: files[name] for name, match in found.items() if f"{match[1]}/{match[2]}" not in busy}
    return Garbage("cached stores and downloads, which are made again when needed", root, idle)
