"""A run's settings as a space or a study gives them, with the environment's defaults and full paths."""

import os
from typing import Any

from facetasks.catalog import locate_data, locate_files, parse_read_options
from facetasks.config import RunSettings, build
from facetasks.data.folds import with_fold_lists
from facetasks.results.owners import under_own_name
from facetasks.storage.location import Location
from facetasks.task import Task

ENVIRONMENT = {
    "data": "FACETASKS_DATA",
    "storage": "FACETASKS_STORAGE",
    "tracking_uri": "MLFLOW_TRACKING_URI",
    "resources.max_nodes": "FACETASKS_MAX_NODES",
    "resources.node_cpus": "FACETASKS_NODE_CPUS",
    "resources.node_gpus": "FACETASKS_NODE_GPUS",
}


def from_environment() -> dict[str, str]:
    return {key: os.environ[name] for key, name in ENVIRONMENT.items() if os.environ.get(name)}


def run_settings(task: Task, values: dict[str, Any]) -> RunSettings:
    """With every path as it can be found from any folder."""
    options = {key.removeprefix("read."): value for key, value in values.items() if key.startswith("read.")}
    run = build(RunSettings, {key: value for key, value in values.items() if not key.startswith("read.")})
    data = run.data and locate_data(run.data)
    files = {"read": locate_files(parse_read_options(task, options, "read.")), "search": with_fold_lists(run.search)}
    return run.model_copy(update={"data": data, "storage": Location.parse(run.storage).url} | files)


def place_of(given: dict[str, Any]) -> RunSettings:
    """A name, with its storage and tracking URI. As in a space, the environment has the defaults."""
    defaults = {key: value for key, value in from_environment().items() if key in ("storage", "tracking_uri")}
    run = build(RunSettings, defaults | given)
    return under_own_name(run.model_copy(update={"storage": Location.parse(run.storage).url}))
