"""Experiments and registered models on a server with several users.

A name belongs to the user who first used it. Everyone else gets NAME~USER, which no sweep can be called.
"""

from collections.abc import Callable
from typing import Any

from facetasks.config.run import as_name
from facetasks.errors import UserError
from facetasks.runtime.tracking.server import User, is_forbidden

OWNER_TAG, SEPARATOR = "facetasks.owner", "~"
KIND_TAG, MODEL_TRAINING = "mlflow.experimentKind", "custom_model_development"


def own_name(name: str, user: User) -> str:
    return f"{name}{SEPARATOR}{as_name(user.name)}"


def find_experiment(client: Any, name: str, user: User | None) -> tuple[str, Any]:
    """The name that `user` writes under, and its experiment if there is one yet. A database has no users."""

    def touch(found: Any) -> None:
        try:
            client.set_experiment_tag(found.experiment_id, KIND_TAG, found.tags.get(KIND_TAG, MODEL_TRAINING))
        except Exception as error:
            if found.lifecycle_stage == "active" or is_forbidden(error):
                raise

    name, found = _find(name, user, client.get_experiment_by_name, touch)
    if found and found.lifecycle_stage != "active":
        raise UserError(f"Its experiment {name} is deleted. Restore it, or set another name.")
    return name, found


def open_experiment(client: Any, name: str, user: User | None, artifacts: str | None) -> Any:
    def create(name: str) -> Any:
        tags = {KIND_TAG: MODEL_TRAINING} | _owner_tags(user)
        return client.get_experiment(client.create_experiment(name, artifacts, tags))

    return _open(lambda: find_experiment(client, name, user), create)


def open_registered_model(client: Any, name: str, user: User | None) -> Any:
    def get(name: str) -> Any:
        try:
            return client.get_registered_model(name)
        except Exception as error:
            if getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise

    def touch(found: Any) -> None:
        client.update_registered_model(found.name, found.description or "")

    return _open(
        lambda: _find(name, user, get, touch), lambda name: client.create_registered_model(name, _owner_tags(user))
    )


def _find(name: str, user: User | None, get: Callable[[str], Any], touch: Callable[[Any], None]) -> tuple[str, Any]:
    """`touch` is a write that changes nothing. It decides where no owner is noted, as by releases before 0.9.0."""
    if user is None:
        return name, get(name)
    own = own_name(name, user)
    if found := get(own):  # it stays theirs, even if the plain name has come free
        return own, found
    try:
        if (found := get(name)) is None:
            return name, None
        if user.is_logged_in and (owner := found.tags.get(OWNER_TAG)):
            return (name, found) if owner == user.name else (own, None)
        touch(found)
        return name, found
    except Exception as error:
        if not is_forbidden(error):
            raise
        return own, None


def _open(find: Callable[[], tuple[str, Any]], create: Callable[[str], Any]) -> Any:
    name, found = find()
    try:
        return found or create(name)
    except Exception as error:
        if getattr(error, "error_code", None) != "RESOURCE_ALREADY_EXISTS":
            raise
    name, found = find()  # someone else has just made it
    return found or create(name)


def _owner_tags(user: User | None) -> dict[str, str]:
    return {OWNER_TAG: user.name} if user and user.is_logged_in else {}
