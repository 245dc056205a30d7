"""A study's datasets: their names, and the options with which each is read."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from facetasks.catalog import TASKS, benchmark_of, describe_data, locate_data, parse_read_options, with_convention
from facetasks.config import as_list, as_name
from facetasks.data import dataset as raw
from facetasks.data.store import Manifest
from facetasks.errors import UnheededOption, UserError
from facetasks.report.names import data_name
from facetasks.storage.location import Location
from facetasks.task import UNKNOWN_CONVENTION, Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """One of the datasets that a workflow was given."""

    name: str  # of its folder, fit to be a part of a step's name
    task: str
    data: str
    read: dict[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        """For a step that is to use it."""
        return {"data": self.data} | {f"read.{name}": value for name, value in self.read.items()}


def find_datasets(given: Any, options: dict[str, Any], task: Task | None, labels: str | None) -> list[Dataset]:
    """Each gets those of the read `options` that its format heeds. `labels` is as `Study.datasets` has it."""
    places = list(map(locate_data, _listed(given)))
    if len(set(places)) < len(places):
        raise UserError(f"data has {max(places, key=places.count)} twice.")
    datasets, contents = [], []
    for name, place in zip(_names(places), places, strict=True):
        read, content = _describe(place, task, options)
        task = task or TASKS[content.task]
        datasets.append(Dataset(name, task.name, place, read))
        contents.append(content)
    if unheeded := options.keys() - {name for dataset in datasets for name in dataset.read}:
        raise UserError(f"None of the datasets takes read.{min(unheeded)}.")
    assert task
    if labels == "published":
        return [_as_published(task, *pair) for pair in zip(datasets, contents, strict=True)]
    return _alike(task, datasets, [content.convention for content in contents]) if labels == "alike" else datasets


def _listed(given: Any) -> list[str]:
    if isinstance(given, str) and "," in given and Location.parse(given).is_local and Location.parse(given).exists():
        return [given]
    places = [str(place) for place in (given if isinstance(given, list) else as_list(str(given or ""))) if place]
    if not places:
        raise UserError("There is no data: add data=PATH, or data=PATH,PATH for several datasets.")
    return places


def _names(places: list[str]) -> list[str]:
    names = [as_name(data_name(place))[:30].lstrip(".-") or "data" for place in places]
    folded = [name.casefold() for name in names]
    return [f"{name}-{at}" if folded.count(name.casefold()) > 1 else name for at, name in enumerate(names, 1)]


def _describe(place: str, task: Task | None, options: dict[str, Any]) -> tuple[dict[str, Any], raw.Dataset | Manifest]:
    try:
        return options, describe_data(place, task, parse_read_options(task, options, "read."))
    except UnheededOption as error:
        return _describe(place, task, {name: value for name, value in options.items() if name not in error.names})


def _as_published(task: Task, dataset: Dataset, content: raw.Dataset | Manifest) -> Dataset:
    """If its labels cannot be converted, its sweeps say so before they train."""
    if known := benchmark_of(task, content):
        with suppress(UserError):
            return _converted(task, dataset, content.convention, known.convention)
    return dataset


def _alike(task: Task, datasets: list[Dataset], conventions: list[str]) -> list[Dataset]:
    known = sorted(set(conventions) - {UNKNOWN_CONVENTION})
    if UNKNOWN_CONVENTION in conventions:
        unknown = ", ".join(d.name for d, own in zip(datasets, conventions, strict=True) if own == UNKNOWN_CONVENTION)
        log.warning("The label convention of %s is unknown, and is taken to be that of the others.", unknown)
    causes = []
    for wanted in known:
        try:
            return [_converted(task, *pair, wanted) for pair in zip(datasets, conventions, strict=True)]
        except UserError as error:
            causes.append(str(error))
    if causes:
        raise UserError("\n  ".join(["The datasets cannot be given one label convention:", *causes]))
    return datasets


def _converted(task: Task, dataset: Dataset, convention: str, wanted: str) -> Dataset:
    if convention in (wanted, UNKNOWN_CONVENTION):
        return dataset
    read = with_convention(dataset.data, task, parse_read_options(task, dataset.read), convention, wanted)
    return replace(dataset, read=read.given())
