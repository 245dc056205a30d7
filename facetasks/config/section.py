"""A group of typed settings, and the way between it and dotted keys.

Settings arrive as text under dotted keys, so the field's type decides what `5e-4`, `no` or `007` means.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)
from pydantic.fields import FieldInfo

from facetasks.errors import UserError, suggest

Proportion = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0)]
NOTHING = {"", "~", "null", "none"}
ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Section(BaseModel):
    """A group of settings. It cannot be changed, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)


def as_list(value: Any) -> Any:
    """Let `a,b` stand for `[a, b]`, `a` for `[a]`, and `none` for `[]`."""
    if not isinstance(value, str):
        return value
    return [] if value.lower() in NOTHING else [part.strip() for part in value.split(",")]


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def flatten(section: Section) -> dict[str, Any]:
    """Every setting under its dotted key."""
    return dict(leaves(section.model_dump(mode="json")))


def fields_of(kind: type[BaseModel]) -> dict[str, Any]:
    """The type of every setting, under its dotted key."""
    return {key: field.annotation for key, field in leaf_fields(kind)}


def leaf_fields(kind: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from leaf_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def require_known(key: str, known: Mapping[str, Any], where: str) -> None:
    if key not in known:
        same_ending = [name for name in known if name.endswith(f".{key}") or name.startswith(f"{key}.")]
        raise UserError(f"{where}: there is no setting {key}. {suggest(key, same_ending or known)}")


def build[AnySection: Section](kind: type[AnySection], values: Mapping[str, Any], prefix: str = "") -> AnySection:
    """Make settings from dotted keys, or raise a `UserError` that names each bad one, after `prefix`."""
    types = fields_of(kind)
    tree: dict[str, Any] = {}
    for key, value in values.items():
        require_known(key, types, "The stored settings")  # what a user typed was checked before
        optional = type(None) in getattr(types[key], "__args__", ())
        *parents, leaf = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = None if optional and isinstance(value, str) and value.lower() in NOTHING else value
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        raise UserError("\n".join(prefix + _describe(problem) for problem in error.errors())) from None


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    given = "" if isinstance(problem["input"], Mapping) else f"={problem['input']}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key or 'settings'}{given}: {message[0].lower()}{message[1:]}"
