"""The folds that any task can have: k folds of whole groups, and fixed lists."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from facetasks.config import SearchSettings
from facetasks.data.ingest.files import files_at, folded, portable
from facetasks.data.ingest.text import read_lines
from facetasks.data.store import Labels, Rows
from facetasks.errors import UserError, refuse_problems
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.versioning import digest

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Fold:
    """The rows of a store that a fit trains on, and those that it is scored on."""

    name: str
    train: Rows
    held_out: Rows
    parts: dict[str, Rows] = field(default_factory=dict)  # if it joins folds: what each of them holds out


class ListedSearch(SearchSettings):
    """Settings that carry their fold lists, so that workers neither need the files nor see them change."""

    members: dict[str, list[tuple[str, str]]]  # by fold: each line's place, and the name on it


def hold_out(name: str, labels: Labels, held: NDArray[np.bool_]) -> Fold:
    """Trains on no test sample, and on nothing of a held-out sample's group or image."""
    is_train = labels.split == "train"
    held = held & is_train
    related = np.isin(labels.group, np.unique(labels.group[held])) | np.isin(labels.twin, labels.twin[held])
    return Fold(name=name, train=np.flatnonzero(is_train & ~related), held_out=np.flatnonzero(held))


def joined(name: str, folds: Sequence[Fold]) -> Fold:
    """Holds out all that these folds do, and trains only on what every one of them may."""
    train, parts = reduce(np.intersect1d, (fold.train for fold in folds)), {fold.name: fold.held_out for fold in folds}
    return Fold(name=name, train=train, held_out=reduce(np.union1d, parts.values()), parts=parts)


def chosen_folds(labels: Labels, search: SearchSettings) -> list[Fold]:
    """The folds that the settings ask for in place of the task's own, if any."""
    if search.k_folds:
        return k_folds(labels, search.k_folds)
    search = with_fold_lists(search)
    return listed_folds(labels, search) if isinstance(search, ListedSearch) else []


def k_folds(labels: Labels, count: int) -> list[Fold]:
    """Each group, the largest first, joins the fold that has the fewest samples."""
    sizes: Counter[str] = Counter(labels.group[labels.rows_in("train")].tolist())
    if len(sizes) < count:
        raise UserError(f"search.k_folds={count} needs as many people or photos, and there are {len(sizes)}.")
    members: list[list[str]] = [[] for _ in range(count)]
    totals = [0] * count
    for group, size in sorted(sizes.items(), key=lambda pair: (-pair[1], digest(pair[0]))):
        smallest = totals.index(min(totals))
        members[smallest].append(group)
        totals[smallest] += size
    return [hold_out(f"fold{number}", labels, np.isin(labels.group, held)) for number, held in enumerate(members, 1)]


def with_fold_lists(search: SearchSettings) -> SearchSettings:
    if not search.fold_lists or isinstance(search, ListedSearch):
        return search
    location = Location.parse(search.fold_lists)
    with wrap_io_errors(location):
        files = files_at(location.on_disk(), r".*\.(txt|label)")
    if not files:
        raise UserError(f"search.fold_lists: {location} is neither a .txt or .label file, nor a folder of them.")
    members = {}
    for file in files:
        lines = [(f"{file.name}:{number}", portable(line)) for number, line in read_lines(file) if line[0] != "#"]
        if file.suffix.lower() == ".label":  # a header, then rows that start with the image
            lines = [(place, line.split()[0]) for place, line in lines[1:] if line]
        if not lines or file.stem in members:
            raise UserError(f"search.fold_lists: {file} {'repeats a fold name' if lines else 'names nobody'}.")
        members[file.stem] = lines
    return ListedSearch(**search.model_dump() | {"fold_lists": location.url, "members": members})


def listed_folds(labels: Labels, search: ListedSearch) -> list[Fold]:
    named: dict[str, list[int]] = {}
    for row, (name, group) in enumerate(zip(labels.name.tolist(), labels.group.tolist(), strict=True)):
        for key in {name, name.partition("#")[0], group}:
            named.setdefault(folded(key), []).append(row)
    sealed = set(map(folded, search.sealed))
    folds, problems = [], []
    for fold, lines in search.members.items():
        held = np.zeros(len(labels), bool)
        for place, name in lines:
            rows = named.get(folded(name), [])
            if (labels.split[rows] == "train").any():
                held[rows] = True
            elif folded(name).partition("/")[0] not in sealed:
                why = "is in the test split" if rows else f"is no person, photo or image (such as {labels.name[0]})"
                problems.append(f"{place}: {name} {why}")
        folds.append(hold_out(fold, labels, held))
    refuse_problems(f"search.fold_lists={search.fold_lists}", problems)
    for made in folds:
        if not len(made.held_out) or not len(made.train):
            raise UserError(f"search.fold_lists: {made.name} leaves nothing to score, or nothing to train on.")
        if unused := len(labels.rows_in("train")) - len(made.train) - len(made.held_out):
            log.warning("Fold %s does not train on %d faces of its held-out people or photos.", made.name, unused)
    return folds
