"""What a storage already holds for a sweep: whether today's question extends an earlier one, and the fits to reuse.

A question extends a sweep if every fit of that sweep is one of its own fits too. Any other question is a new version.
"""

import uuid
from collections.abc import Iterator

from facetasks.config import flatten
from facetasks.results.fits import plain_key
from facetasks.results.folder import MANIFEST, RESULTS, SweepFolder
from facetasks.results.manifest import SweepManifest
from facetasks.results.records import Record
from facetasks.results.score_table import Column
from facetasks.results.snapshot import Spent
from facetasks.results.upkeep.migration import tried_before
from facetasks.results.upkeep.retention import manifests_in
from facetasks.results.versions import next_version
from facetasks.search.outdated import is_trusted
from facetasks.search.setup import Keys, Setup
from facetasks.search.space.document import searched_part
from facetasks.search.space.space import Configuration


class History:
    """Reads the storage and writes nothing. `to_keep` says what must first become an earlier version."""

    def __init__(self, setup: Setup, folder: SweepFolder) -> None:
        self.setup, self.folder, self.fits = setup, folder, folder.fits
        self.earlier = earlier = folder.manifest()
        self.to_keep: int | None = None  # the number that the sweep in the folder gets
        self._rows: dict[int, Configuration] = {}
        self._continued = earlier if earlier and self._extends(earlier) else None
        if self._continued:
            self.id, self.version = self._continued.id, self._continued.version
        else:
            self.id, self.version = uuid.uuid4().hex, next_version(folder)
            if _has_results(earlier) if earlier else (folder.root / RESULTS).exists():
                self.to_keep = max(self.version, earlier.version if earlier else 0)
                self.version = self.to_keep + 1
            self._continued = self._same_question_elsewhere()
        continued = self._continued
        self.spent = continued.spent if continued else Spent()
        setup.precision = (continued and continued.precision) or setup.precision  # one table, one precision
        self.groups = continued.groups if continued else []
        self.finished = continued if continued and continued.phase == "finished" else None
        self._listed: dict[str, dict[Column, str]] = {}
        columns = continued.columns_and_groups if continued else []
        for key, (row, column) in continued.fits.items() if continued else ():
            self._listed.setdefault(self._rows[row].id, {})[columns[column]] = key
        self._stored, self._checkpointed = self.fits.keys("records"), self.fits.keys("checkpoints")
        self.earlier_checkpoints: dict[str, str] = {}  # the key that each has, by the one that its fit has today

    def configurations(self, columns: list[Column]) -> Iterator[Configuration]:
        """Those that the sweep has proposed, then those of earlier versions that have a fit in today's table."""
        yield from self._rows.values()
        tried = tried_before(self.folder)
        if not (self.earlier and self.earlier.id == self.id):
            for manifest in filter(
                None, [*(other.manifest() for other in self.folder.earlier_versions()), self.earlier]
            ):
                tried += [row.settings | row.params for row in manifest.rows if self._same_folds(manifest)]
        for configuration in filter(None, map(self.setup.space.recognise, tried)):
            if any(self._stored.intersection(keys) for keys in self.setup.keys(configuration, columns)):
                yield configuration

    def lists(self, configuration: Configuration) -> bool:
        return configuration.id in self._listed

    def cells_of(self, configuration: Configuration, columns: list[Column]) -> Iterator[tuple[int, Record | None]]:
        """The columns that have a record. With None, the fit was cut short or its record is lost: it goes first."""
        listed = self._listed.get(configuration.id, {})
        if not (listed or self._stored or self._checkpointed):
            return
        every_keys = self.setup.keys(configuration, columns)
        own_keys = [listed.get(column) for column in columns]
        wanted = {key for keys, own in zip(every_keys, own_keys, strict=True) for key in (own, *keys)}
        records = self.fits.records(self._stored & wanted)
        for index, (keys, own) in enumerate(zip(every_keys, own_keys, strict=True)):
            record = self._choose(records, keys, own)
            if record and (own or record.status not in ("failed", "stopped")):  # another sweep's verdict is not ours
                yield index, record.replace(config=configuration.id)
            elif own or self._checkpointed.intersection(keys):
                if keys.today not in self._checkpointed and keys.earlier in self._checkpointed:
                    self.earlier_checkpoints[keys.today] = keys.earlier
                yield index, None

    def record_of(self, configuration: Configuration, column: Column) -> Record | None:
        """Of a fit outside the table."""
        (keys,), sealed = self.setup.keys(configuration, [column]), self._continued and self._continued.sealed
        own = sealed.key if sealed and plain_key(sealed.key) in keys else None
        record = self._choose(self.fits.records(self._stored & {own, *keys}), keys, own)
        return record and record.replace(config=configuration.id)

    def _choose(self, records: dict[str, Record], keys: Keys, own: str | None) -> Record | None:
        for key in (own, *keys):
            record = records.get(key) if key else None
            if record and is_trusted(record):
                is_automatic = record.settings["train.precision"] == "auto"
                if key in (own, keys.today) or not is_automatic or record.precision == self.setup.precision:
                    return record
        return None

    def _same_folds(self, other: SweepManifest) -> bool:
        return (other.data["fingerprint"], other.split) == (self.setup.store.manifest.fingerprint, self.setup.split)

    def _extends(self, other: SweepManifest) -> bool:
        """If it does, `_rows` has the other's configurations as today's space spells them."""
        setup = self.setup
        if not (self._same_folds(other) and set(other.columns) <= set(setup.columns)):
            return False
        columns = other.columns_and_groups
        a_fit = {row: (key, columns[column]) for key, (row, column) in other.fits.items()}
        rows = {}
        for index, row in enumerate(other.rows):
            found = setup.space.recognise(row.settings | row.params)
            for candidate in filter(None, [found, *setup.space.controls]):
                if index not in a_fit:
                    is_same = candidate.id == row.id
                else:
                    key, column = a_fit[index]
                    is_same = plain_key(key) in setup.keys(candidate, [column], other.precision)[0]
                if is_same and setup.costs.admits(candidate):
                    rows[index] = candidate
                    break
            else:
                if index in a_fit:
                    return False
        self._rows = rows
        return True

    def _same_question_elsewhere(self) -> SweepManifest | None:
        """Proposals depend on the order in which fits end, so a sweep takes those of one that asked the same."""
        search = {key: value for key, value in flatten(self.setup.run).items() if _decides_the_search(key)}
        space, keys = searched_part(self.setup.space), self.setup.space.keys
        if self.setup.costs.limits:  # another sweep's proposals were not made within them
            return None
        others = filter(None, manifests_in(self.folder.storage).values())
        for other in sorted(others, key=lambda other: -len(other.fits)):
            same_space = other.space["space"] == space["space"] if other.space else other.keys == keys
            same_space &= not other.over_limit
            if same_space and search.items() <= other.settings.items() and _has_results(other) and self._extends(other):
                return other
        return None

    def differences(self) -> str:
        """How today's question differs from the one in the folder, in a few words."""
        setup, earlier = self.setup, self.earlier
        if earlier is None:
            return f"its {MANIFEST} is lost"
        if earlier.data["fingerprint"] != setup.store.manifest.fingerprint:
            return "it had other data"
        today = flatten(setup.space.base.recipe) | flatten(setup.run)
        searched = {*earlier.keys, *setup.space.keys}
        compared = [key for key in today.keys() & earlier.settings.keys() if key not in searched and _is_asked(key)]
        changed = [f"{key}={earlier.settings[key]}" for key in sorted(compared) if earlier.settings[key] != today[key]]
        return f"it had {' '.join(changed[:4])}" if changed else "it had other configurations, code or starting weights"


def _has_results(manifest: SweepManifest) -> bool:
    return len(manifest.fits) > sum(cell.status == "failed" for cell in manifest.unscored)


def _decides_the_search(key: str) -> bool:
    others = ("search.keep_weights", "search.train_winner", "search.fold_lists", "search.complete")
    return key.startswith("search.") and key not in others


def _is_asked(key: str) -> bool:
    budgets = ("search.max_", "search.race")
    is_of_recipe = key.startswith(("task", "model.", "train.", "augment.", "resources.workers", "limit."))
    return is_of_recipe or (_decides_the_search(key) and not key.startswith(budgets))
