"""A sweep's winner, as a space of one configuration."""

from collections.abc import Iterable
from pathlib import Path

from facetasks.errors import UserError
from facetasks.search.folder import existing_sweep
from facetasks.search.space import Space, load_space
from facetasks.search.space_file import parse_overrides


def load_space_or_winner(name: str, overrides: Iterable[str]) -> Space:
    if not (name.startswith("s3://") or (Path(name) / "state.json").exists()):
        return load_space(name, overrides)
    folder, snapshot = existing_sweep(name)
    ranking = snapshot.table().ranking()
    if snapshot.phase not in ("finished", "out of budget") or not ranking:
        raise UserError(f"{name} has no winner (its state is {snapshot.phase}). Run the sweep to its end first.")
    storage, _, sweep_name = folder.root.url.rpartition("/")
    settings = snapshot.rows[ranking[0]].settings | {
        "data": snapshot.settings["data"],
        "storage": storage,
        "name": sweep_name,
    }
    settings |= {key: value for key, value in snapshot.settings.items() if key.startswith("read.")}
    if settings["train.backbone_lr"] == settings["train.lr"]:
        del settings["train.backbone_lr"]  # so that it follows an override of train.lr
    used = snapshot.settings["tracking_uri"]
    if used and "***" not in used:  # else MLFLOW_TRACKING_URI has it, with its credentials
        settings["tracking_uri"] = used
    return Space(settings, parse_overrides(overrides), name)
