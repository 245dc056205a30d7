"""How often the sealed people have been scored. Only the first look at them is unbiased."""

import logging
from collections.abc import Iterable

from facetasks.results.manifest import SweepManifest
from facetasks.results.upkeep.retention import manifests_in
from facetasks.search.setup import Setup
from facetasks.storage.location import Location

log = logging.getLogger(__name__)


def look(config: str, seed: int, sealed: Iterable[str]) -> str:
    """Names a model that was scored: who is sealed decides who it trains on."""
    return f"{config}/{seed}/{','.join(sorted(sealed))}"


def earlier_looks(setup: Setup, storage: Location) -> set[str]:
    """By any sweep of the storage on this data: as its sealed people, or in its search."""
    sealed, looks = set(setup.run.search.sealed), set()
    for folder, other in manifests_in(storage).items() if sealed else ():
        if other is None or other.data["fingerprint"] != setup.store.manifest.fingerprint:
            continue
        theirs, seed = set(other.settings["search.sealed"]), other.settings["search.seeds"][0]
        if sealed & theirs:
            looks |= {
                known if "/" in known else look(known, seed, theirs) for known in other.looks
            }  # 0.4.0 kept no seed
        if searched := _searched_with(other, sealed - theirs):
            log.warning("The search in %s has scored the sealed people, so they are not unseen.", folder.root)
            looks |= searched
    return looks


def _searched_with(sweep: SweepManifest, people: set[str]) -> set[str]:
    if not people:
        return set()
    holds_out = [*({fold} for fold, _ in sweep.columns), *(set(group.folds) for group in sweep.groups)]
    has_mixed_folds = sweep.settings.get("search.k_folds") or sweep.settings.get("search.fold_lists")
    columns = sweep.columns_and_groups
    return {
        look(sweep.rows[row].id, columns[column][1], sealed=[])
        for row, column in sweep.fits.values()
        if has_mixed_folds or people & holds_out[column]
    }
