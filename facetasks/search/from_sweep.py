"""The space that a SPACE or a SWEEP stands for: a sweep's own, or that of one of its configurations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from facetasks.catalog import run_keys, stored_task
from facetasks.config import RunSettings, as_stored, fields_of
from facetasks.errors import UserError, suggest
from facetasks.results.folder import MARKER, SweepFolder, existing_sweep, is_sweep
from facetasks.results.owners import under_own_name
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.race.race import best_first
from facetasks.search.space.space import Space, load_space, says_what_to_try
from facetasks.search.space.space_file import BUNDLED
from facetasks.storage.location import Location
from facetasks.task import Task


def names_a_sweep(name: str) -> bool:
    """A folder that merely has a bundled space's name does not hide that space."""
    if name.startswith("s3://") or (Path(name).expanduser().is_dir() and "/" in name):
        return True
    return is_sweep(root := Location.parse(name)) or (root / MARKER).exists()


def space_to_sweep(name: str, overrides: Mapping[str, Any]) -> Space:
    """A SPACE, or a SWEEP's own. With `search.best`, only the best configurations of its sweep, under a new name."""
    overrides = dict(overrides)
    best = overrides.pop("search.best", None)
    if not (BUNDLED / f"{name}.yaml").is_file() and names_a_sweep(name):
        if best is None:
            space = space_of_sweep(name, overrides)[0]
            return _own(space) if "name" in overrides else space
        if any(map(says_what_to_try, overrides)):
            raise UserError("search.best carries on fixed configurations, and takes no space, controls or rows.")
        return _space_of_best(name, overrides, best)
    space = _own(load_space(name, overrides))
    if best is None:
        return space
    # The rest of the command is as the sweep was run.
    others = {k: v for k, v in overrides.items() if k != "name" and not says_what_to_try(k)}
    return _space_of_best(SweepFolder.of(space.run).root.url, others, best)


def _own(space: Space) -> Space:
    space.run = under_own_name(space.run)
    return space


def _space_of_best(path: str, overrides: Mapping[str, Any], best: Any) -> Space:
    """They are its controls, and so each gets every fold and seed."""
    if not (str(best).isascii() and str(best).isdecimal() and int(best) > 0):
        raise UserError(f"search.best={best}: give how many of the sweep's best configurations to carry on.")
    source, snapshot = space_of_sweep(path, {})
    find_row(snapshot, path, None)  # it must have a winner
    table = snapshot.table()
    rows = [snapshot.rows[row] for row in best_first(table) if not table.out[row]][: int(best)]
    keys = [key for key in snapshot.keys if key not in overrides]
    controls = [{key: row.params.get(key, source.base_values[key]) for key in keys} for row in rows]
    run = _run_settings(snapshot) | {"name": f"{snapshot.name[:90]}-best{best}"}
    tried = {"controls": controls}
    if named := [{"name": row.name} | control for row, control in zip(rows, controls, strict=True) if row.name]:
        tried["rows"] = named
    return _own(Space(source.base_values | controls[0] | run | tried, overrides, path))


def space_or_sweep(name: str, overrides: Mapping[str, Any], config: str | None = None) -> tuple[Space, Snapshot | None]:
    """The space, and the sweep that it came from, if it did."""
    if config or names_a_sweep(name):
        space, sweep = space_of_configuration(name, overrides, config)
        return _own(space) if "name" in overrides else space, sweep
    return _own(load_space(name, overrides)), None


def space_of_configuration(
    path: str, overrides: Mapping[str, Any], config: str | None = None, same_run: RunSettings | None = None
) -> tuple[Space, Snapshot]:
    """The winner unless `config` is given, with the sweep's data and folds. Only `same_run` brings its hardware."""
    _, snapshot = existing_sweep(path)
    run = {key: value for key, value in _run_settings(snapshot).items() if not key.startswith(("resources.", "limit."))}
    space = Space(_recipe_settings(snapshot, find_row(snapshot, path, config).settings) | run, overrides, path)
    space.run = same_run or space.run
    return space, snapshot


def space_of_sweep(path: str, overrides: Mapping[str, Any]) -> tuple[Space, Snapshot]:
    """Of a sweep that kept no space, each searched key has the values that were tried."""
    _, snapshot = existing_sweep(path)
    if (searched := snapshot.space) is None:
        racing = [row.params for row in snapshot.rows if not row.control]
        tried = {key: values for key in snapshot.keys if (values := [row[key] for row in racing if key in row])}
        controls = [row.params for row in snapshot.rows if row.control]
        searched = _recipe_settings(snapshot, snapshot.settings) | {"space": tried, "controls": controls}
    return Space(searched | _run_settings(snapshot), overrides, path), snapshot


def _task(snapshot: Snapshot) -> Task:
    return stored_task({"task": snapshot.task}, snapshot.path)


def _recipe_settings(snapshot: Snapshot, stored: Mapping[str, Any]) -> dict[str, Any]:
    kind = _task(snapshot).recipe
    known = fields_of(kind)
    settings = {key: value for key, value in as_stored(kind, stored).items() if key in known}
    if settings["train.backbone_lr"] == settings["train.lr"]:
        del settings["train.backbone_lr"]  # so that it follows train.lr
    return settings


def _run_settings(snapshot: Snapshot) -> dict[str, Any]:
    known = run_keys(_task(snapshot)).keys() - {"search.complete"}  # that was a wish of one command
    settings = {key: value for key, value in snapshot.settings.items() if key in known}
    if "***" in (settings["tracking_uri"] or "***"):  # MLFLOW_TRACKING_URI has it, with its credentials
        del settings["tracking_uri"]
    return settings


def find_row(snapshot: Snapshot, path: str, config: str | None) -> Row:
    """The one with this id or name, or else the winner."""
    if config:
        rows = {label: row for row in snapshot.rows for label in (row.id, row.name) if label}
        for label, row in rows.items():
            if label.casefold() == config.strip().casefold():
                return row
        raise UserError(f"{path} has no configuration {config}. {suggest(config, rows)}")
    if not (snapshot.has_answer and (ranking := snapshot.table().ranking())):
        raise UserError(f"{path} has no winner (its state is {snapshot.phase}). Run the sweep to its end first.")
    return snapshot.rows[ranking[0]]
