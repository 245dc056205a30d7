"""A sweep's winner, or another of its configurations, as a space of its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from facetasks.catalog import stored_task
from facetasks.config import RunSettings, as_stored
from facetasks.errors import UserError, suggest
from facetasks.results.folder import existing_sweep
from facetasks.results.snapshot import Row, Snapshot
from facetasks.search.space.space import Space, load_space


def space_or_sweep(name: str, overrides: Mapping[str, Any], config: str | None = None) -> tuple[Space, Snapshot | None]:
    """The space, and the sweep that it came from, if it did."""
    if config or name.startswith("s3://") or (Path(name) / "state.json").exists():
        return space_of_sweep(name, overrides, config)
    return load_space(name, overrides), None


def space_of_sweep(
    path: str, overrides: Mapping[str, Any], config: str | None = None, same_run: RunSettings | None = None
) -> tuple[Space, Snapshot]:
    """With the sweep's data and folds. Its hardware settings come along only through `same_run`."""
    folder, snapshot = existing_sweep(path)
    storage, _, name = folder.root.url.rpartition("/")
    kept = {key: value for key, value in snapshot.settings.items() if key.startswith(("data", "read.", "search."))}
    stored = _row(snapshot, path, config).settings
    trained = as_stored(stored_task(stored, path).recipe, stored)
    settings = trained | kept | {"storage": storage, "name": name}
    if settings["train.backbone_lr"] == settings["train.lr"]:
        del settings["train.backbone_lr"]  # so that it follows an override of train.lr
    used = snapshot.settings["tracking_uri"]
    if used and "***" not in used:  # else MLFLOW_TRACKING_URI has it, with its credentials
        settings["tracking_uri"] = used
    space = Space(settings, overrides, path)
    space.run = same_run or space.run
    return space, snapshot


def _row(snapshot: Snapshot, path: str, config: str | None) -> Row:
    rows, ranking = {row.id: row for row in snapshot.rows}, snapshot.table().ranking()
    if config:
        if config not in rows:
            raise UserError(f"{path} has no configuration {config}. {suggest(config, rows)}")
        return rows[config]
    if snapshot.phase not in ("finished", "out of budget") or not ranking:
        raise UserError(f"{path} has no winner (its state is {snapshot.phase}). Run the sweep to its end first.")
    return snapshot.rows[ranking[0]]
