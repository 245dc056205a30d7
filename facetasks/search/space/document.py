"""A resolved space, written out so that reading it gives the same space."""

from typing import Any

import yaml

from facetasks.config import flatten
from facetasks.search.space.dimensions import Dimension, Range, Subsets
from facetasks.search.space.space import Space
from facetasks.storage.location import without_credentials


def searched_part(space: Space) -> dict[str, Any]:
    """The base values under their dotted keys, with `space`, `controls` and any `rows`."""
    specs = {key: _spec(dimension, space.conditions[key]) for key, dimension in space.dimensions.items()}
    controls = [control.params for control in space.controls if not control.name]
    rows = [{"name": row.name} | row.params for row in space.controls if row.name]
    return space.base_values | {"space": specs, "controls": controls} | ({"rows": rows} if rows else {})


def run_part(space: Space) -> dict[str, Any]:
    """The settings of the run, with no credential."""
    return flatten(space.run) | {"tracking_uri": without_credentials(space.run.tracking_uri or "") or None}


def as_yaml(space: Space) -> str:
    searched, run = searched_part(space), run_part(space)
    if "***" in (run["tracking_uri"] or ""):
        run["tracking_uri"] = None  # MLFLOW_TRACKING_URI has it, with its credentials
    last = {key: searched.pop(key) for key in ("space", "controls", "rows") if key in searched}
    first = {key: (searched | run)[key] for key in ("task", "name", "data", "storage", "tracking_uri")}
    tree: dict[str, Any] = {}
    for key, value in (first | searched | run).items():
        *parents, leaf = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = value
    return yaml.dump(tree | last, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _spec(dimension: Dimension, conditions: dict[str, list[Any]]) -> Any:
    spec: dict[str, Any]
    if isinstance(dimension, Range):
        spec = {"low": dimension.low, "high": dimension.high}
        if dimension.log:
            spec["log"] = True
        elif dimension.step:
            spec["step"] = dimension.step
    elif isinstance(dimension, Subsets):
        spec = {"subsets": dimension.items}
    elif conditions:
        spec = {"choices": dimension.values}
    else:
        return dimension.values
    return spec | ({"when": conditions} if conditions else {})


class _Dumper(yaml.SafeDumper):
    """A list of values stays on one line, and nothing becomes an alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, not any(isinstance(item, dict) for item in sequence))
