"""A space joined to its data: the folds, and the fit for any configuration, fold and seed."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from facetasks.catalog import benchmark_of, open_data
from facetasks.config import ReadSettings, Recipe, SearchSettings, flatten, identity, is_weights_file
from facetasks.data.folds import hold_out, joined
from facetasks.data.store import Labels, Store
from facetasks.errors import UserError, suggest
from facetasks.models.card import find_model, may_be_the_same, trained_on
from facetasks.models.pretrained import starting_point
from facetasks.results.fits import FitStore
from facetasks.results.records import EVERYONE, SEALED, Record
from facetasks.results.score_table import Column, Group, column_order, screening_groups
from facetasks.search.costs import Costs
from facetasks.search.space.space import Configuration, Space
from facetasks.storage.location import Location
from facetasks.task import Fold, Task, baseline
from facetasks.versioning import RECIPE_VERSION, code_version, digest, digests, ending

LEAST_SCREENING_SHARE = 0.4  # of the samples: people of very unlike sizes, or a task's own folds, may leave fewer
OpenStore = Callable[[str, Task, int, ReadSettings], Store]
log = logging.getLogger(__name__)


def fold_named(name: str, task: Task, labels: Labels, search: SearchSettings) -> Fold:
    rows = labels.rows_in("train")
    if name == EVERYONE:
        return Fold(name=name, train=rows, held_out=rows[:0])
    if name == SEALED:
        return hold_out(name, labels, np.isin(labels.group, search.sealed))
    return _fold_or_group(name, search_folds(task, labels, search))


def _fold_or_group(name: str, folds: dict[str, Fold]) -> Fold:
    if name in folds:
        return folds[name]
    (group,) = (group for group in screening_groups(list(folds), seed=0) if group.name == name)
    return joined(name, [folds[fold] for fold in group.folds])


def search_folds(task: Task, labels: Labels, search: SearchSettings) -> dict[str, Fold]:
    """The task's folds, as if the sealed people were not in the dataset."""
    if search.score_on == "test":
        if not len(test := labels.rows_in("test")):
            raise UserError("search.score_on=test needs a dataset with a test split.")
        return {"test": Fold(name="test", train=labels.rows_in("train"), held_out=test)}
    open_rows = hold_out(SEALED, labels, np.isin(labels.group, search.sealed)).train
    return {
        fold.name: Fold(name=fold.name, train=open_rows[fold.train], held_out=open_rows[fold.held_out])
        for fold in task.folds(labels[open_rows], search)
    }


class Keys(NamedTuple):
    """What a fit may be stored under."""

    today: str
    earlier: str  # as releases before 0.4.0 made it: with `auto` unresolved, and a file's name as it was typed


class Setup:
    """Owns a space's stores and folds, and names its fits."""

    def __init__(
        self,
        space: Space,
        configurations: list[Configuration],
        earlier_data: dict[str, Any] | None = None,
        open_store: OpenStore = open_data,
    ) -> None:
        """Check, for `configurations`, all that can be checked without training.

        `earlier_data` describes the store that the sweep of this name has used so far. A study's setups share one
        `open_store`, so that each dataset is read once.
        """
        self.space, self.task, self.run = space, space.task, space.run
        self.configurations = configurations
        self.precision: str | None = None  # what `auto` stands for, once the hardware or the sweep has told
        if not self.run.data:
            raise UserError("There is no data: add data=PATH, with a dataset or a store.")
        self._starts: dict[str, str | None] = {}
        self._fold_facts = cache(self._describe_fold)
        for configuration in configurations:
            self._starting_point(configuration.recipe)
            batch_size, workers = configuration.recipe.train.batch_size, self.run.resources.workers
            if batch_size < 2 * workers:
                raise UserError(f"train.batch_size={batch_size} must give each of {workers} workers two samples.")
        self._endings = cache(self._ending)
        self._open = cache(lambda size: open_store(str(self.run.data), self.task, size, self.run.read))
        self.store = self._first_store(earlier_data)
        for configuration in configurations:
            self.store_for(configuration.recipe)
        self.costs = Costs(self.task, self.store.manifest, FitStore.of(Location(self.run.storage)), self.run.limit)

    def _first_store(self, earlier: dict[str, Any] | None) -> Store:
        """At the dataset's own size. A sweep from before 0.4.0 may have a larger one, and keeps it."""
        store = self._open(0)
        if earlier and earlier["task"] == store.manifest.task and earlier["size"] > store.manifest.size:
            with suppress(UserError):
                if (larger := self._open(earlier["size"])).manifest.fingerprint == earlier["fingerprint"]:
                    return larger
        return store

    def store_for(self, recipe: Recipe) -> Store:
        """A raw dataset is prepared again for larger images. So a fit's store never depends on the other fits."""
        size = recipe.model.image_size
        return self.store if size <= self.store.manifest.size else self._open(size)

    @property
    def has_auto_precision(self) -> bool:
        return any(configuration.recipe.train.precision == "auto" for configuration in self.configurations)

    @cached_property
    def folds(self) -> dict[str, Fold]:
        search, labels = self.run.search, self.store.labels
        if search.sealed:
            people = [fold.name for fold in self.task.folds(labels, SearchSettings()) if fold.name in labels.group]
            _require_among("search.sealed", search.sealed, people)
        folds = search_folds(self.task, labels, search)
        _require_among("search.folds", search.folds, list(folds))
        return folds

    @cached_property
    def columns(self) -> list[Column]:
        pilot = self.run.search.folds
        return column_order((name for name in self.folds if not pilot or name in pilot), self.run.search.seeds)

    @cached_property
    def groups(self) -> list[Group]:
        """Those that a race may screen on. A pilot has named its folds, and has none."""
        search = self.run.search
        groups = screening_groups(list(self.folds), search.seeds[0]) if search.race and not search.folds else []
        least = max(
            LEAST_SCREENING_SHARE * min(len(fold.train) for fold in self.folds.values()), 2 * self.run.resources.workers
        )
        return groups if all(len(_fold_or_group(group.name, self.folds).train) >= least for group in groups) else []

    @cached_property
    def split(self) -> str:
        return digest([self._fold_facts(name)[0] for name in self.folds])

    def keys(self, configuration: Configuration, columns: Sequence[Column], precision: str | None = None) -> list[Keys]:
        """For each column, a hash of all that decides the fit's result. `precision` stands in for the setup's own."""
        recipe = configuration.recipe
        fingerprint, weights = self.store_for(recipe).manifest.fingerprint, self._starting_point(recipe)
        endings = [self._endings(fold, seed, fingerprint, weights) for fold, seed in columns]
        typed = identity(recipe)
        resolved = typed | {"train.precision": self._precision_of(recipe, precision)}
        if recipe.model.start_from:  # `weights` is a hash of the content
            resolved["model.start_from"] = True
        if is_weights_file(str(recipe.model.pretrained)):
            resolved["model.pretrained"] = True
        today = digests([RECIPE_VERSION, resolved], endings)
        return list(map(Keys, today, today if resolved == typed else digests([RECIPE_VERSION, typed], endings)))

    def _ending(self, fold: str, seed: int, fingerprint: str, weights: str | None) -> bytes:
        return ending(fold, self._fold_facts(fold)[0], seed, fingerprint, weights, self.run.resources.workers)

    def _precision_of(self, recipe: Recipe, automatic: str | None = None) -> str:
        given = recipe.train.precision
        return (automatic or self.precision or given) if given == "auto" else given

    def fit(self, configuration: Configuration, fold: str, seed: int) -> Record:
        """The order for a fit."""
        manifest = self.store_for(configuration.recipe).manifest
        return Record(
            key=self.keys(configuration, [(fold, seed)])[0].today,
            config=configuration.id,
            fold=fold,
            seed=seed,
            baseline=self._fold_facts(fold)[1],
            epochs=configuration.recipe.train.epochs,
            params=configuration.params,
            settings=flatten(configuration.recipe),
            data_fingerprint=manifest.fingerprint,
            convention=manifest.convention,
            starting_weights=self._starting_point(configuration.recipe),
            workers=self.run.resources.workers,
            precision=self._precision_of(configuration.recipe),
            code_version=code_version(),
        )

    @property
    def published_as(self) -> str | None:
        """The benchmark whose published scores these may stand beside."""
        known = benchmark_of(self.task, self.store.manifest)
        return known.name if known and known.has_folds_of(self.run.search) and not known.gaps(self.store) else None

    def protocol_warnings(self) -> list[str]:
        """For a sweep that has a benchmark's folds, but not quite its data."""
        known = benchmark_of(self.task, self.store.manifest)
        if not (known and known.has_folds_of(self.run.search) and (gaps := known.gaps(self.store))):
            return []
        warning = f"These scores will not compare with those published for {known.name}: {'; '.join(gaps)}."
        return [f"{warning} {known.advice}".strip()]

    def require_unseen_by_sweep(self) -> None:
        held_out = {fold for fold, _ in self.columns} | ({SEALED} if self.run.search.sealed else set())
        self.require_unseen(self.configurations, sorted(held_out))

    def require_unseen(self, configurations: list[Configuration], folds: list[str]) -> None:
        """Refuse a starting MODEL that has seen a test face, or anyone whom these folds hold out."""
        labels = self.store.labels
        for start in {c.recipe.model.start_from for c in configurations} - {None}:
            held = [fold_named(name, self.task, labels, self.run.search).held_out for name in folds]
            rows = np.concatenate([labels.rows_in("test"), *held])
            seen = trained_on(str(start)).include(labels)
            related = np.isin(labels.group, labels.group[seen & (labels.split == "train")]) & (labels.split == "train")
            if leaked := sorted(set(labels.group[rows[(seen | related)[rows]]].tolist())):
                names = ", ".join(leaked[:5]) + (" and more" if len(leaked) > 5 else "")
                raise UserError(
                    f"model.start_from={start} has trained on {names}, "
                    "whose faces would be scored here. Start from a model of other people."
                )
            people = set(find_model(str(start))[1]["people"])
            if may_be_the_same(people, labels.group.tolist()) and people & set(labels.group[rows].tolist()):
                log.warning("%s trained on other images, but of people with these names. Are they the same?", start)

    def _starting_point(self, recipe: Recipe) -> str | None:
        """Looked up once for each network: it may read a whole file."""
        network = recipe.model.model_dump_json()
        if network not in self._starts:
            self._starts[network] = starting_point(self.task, recipe)
        return self._starts[network]

    def _describe_fold(self, name: str) -> tuple[str, float | None]:
        task, labels = self.task, self.store.labels
        is_outside = name in (SEALED, EVERYONE)
        fold = fold_named(name, task, labels, self.run.search) if is_outside else _fold_or_group(name, self.folds)
        if len(fold.train) < 2 * self.run.resources.workers:
            raise UserError(f"{self.run.data} leaves {len(fold.train)} training samples, which is too few.")
        rows_hash = hashlib.sha256(fold.train.tobytes() + b"|" + fold.held_out.tobytes()).hexdigest()
        if not len(fold.held_out):
            return rows_hash, None
        constant = task.constant(task.targets(labels[fold.train]))
        parts, convention = fold.parts.values() or [fold.held_out], self.store.manifest.convention
        return rows_hash, float(np.mean([baseline(task, constant, labels[rows], convention) for rows in parts]))


def _require_among(key: str, names: list[str], known: list[str]) -> None:
    if names and not known:
        raise UserError(f"{key} needs a dataset with people. This one's test set is already sealed off.")
    for name in names:
        if name not in known:
            raise UserError(f"{key}: there is no fold {name}. {suggest(name, known)}")
