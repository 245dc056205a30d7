"""A search space: base settings, the searched keys, controls and named rows. Defaults < YAML < overrides."""

import logging
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from facetasks.catalog import TASKS, BundledRead, run_keys, task_named
from facetasks.config import (
    Recipe,
    as_list,
    as_name,
    as_stored,
    build,
    fields_of,
    flatten,
    identity,
    leaves,
    require_known,
)
from facetasks.errors import UserError, naming
from facetasks.models.allowed_code import CODE_KEYS, code_in, note_named, require_allowed
from facetasks.models.own_code import is_import_path
from facetasks.results.snapshot import Row
from facetasks.search.space.dimensions import Dimension, listed, parse_dimension
from facetasks.search.space.run_settings import from_environment, run_settings
from facetasks.search.space.space_file import find_space, parse_overrides, read_space
from facetasks.versioning import digest

log = logging.getLogger(__name__)
Params = dict[str, Any]
MAX_NAME_LENGTH = 100


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """One point of a space: its recipe, under an id that is the same in every sweep."""

    id: str
    params: Params  # the searched keys
    recipe: Recipe
    control: bool = False
    name: str | None = None  # of one of the space's `rows`, which are controls

    def row(self) -> Row:
        settings = {sys.intern(key): value for key, value in flatten(self.recipe).items()}
        return Row(id=self.id, params=self.params, settings=settings, control=self.control, name=self.name)


class Space:
    """What a sweep may try: a task, its base values, searched dimensions and controls, with the run's settings."""

    def __init__(
        self, content: Mapping[str, Any], overrides: Mapping[str, Any], source: str, by_user: bool = False
    ) -> None:
        """`overrides` are the user's own words. Unless `content` is too, it may name only code that is allowed."""
        as_written, content = content, dict(content)
        specs, controls = content.pop("space", None) or {}, content.pop("controls", None) or []
        if not isinstance(specs, Mapping):
            raise UserError(f"{source}: `space` should map each searched key to its values.")
        specs = _dotted(specs) | {k.removeprefix("space."): v for k, v in overrides.items() if k.startswith("space.")}
        controls, rows = overrides.get("controls", controls), overrides.get("rows", content.pop("rows", None) or [])
        fixed = dict(leaves({key: value for key, value in overrides.items() if not says_what_to_try(key)}))
        written: Params = {}
        for key, value in leaves(content):
            if written.setdefault(key, value) is not value:
                raise UserError(f"{source}: {key} is given twice.")
        values = from_environment() | written | fixed
        if "task" not in values:
            raise UserError(f"{source}: say `task: NAME`, with one of {', '.join(TASKS)}.")
        task = str(values["task"]) if is_import_path(values["task"]) else str(values["task"]).lower()
        if not by_user:
            require_allowed(code_in({key: value for key, value in written.items() if key not in fixed}), source)
        self.task = task_named(task)
        self._types = fields_of(self.task.recipe)
        known = self._types | run_keys(self.task)
        of_any_task = {f"read.{name}" for name in BundledRead.model_fields}  # `parse_read_options` judges these
        for key, value in list(values.items()):
            if value in ("", {}) and any(name.startswith(f"{key}.") for name in known):
                del values[key]  # a heading with nothing under it
            elif key not in of_any_task:
                require_known(key, known, "The command" if key in fixed else source)

        self.run = run_settings(self.task, {k: v for k, v in values.items() if k not in self._types})
        self._base = {k: v for k, v in values.items() if k in self._types} | {"task": task}
        self._notes: set[str] = set()
        self.base_values = self._typed({})
        self.dimensions: dict[str, Dimension] = {}
        self.conditions: dict[str, dict[str, list[Any]]] = {}
        for key in _parents_first({key: spec for key, spec in specs.items() if key not in fixed}, source):
            with naming(f"{source}: space: {key}"):
                self._add_dimension(key, specs[key])
        with naming(f"{source}: controls"):
            self.controls = self._parse_controls(controls, fixed)
        with naming(f"{source}: rows"):
            self._add_rows(rows, fixed)
        if rows and "rows" not in overrides and any(key.startswith("space.") for key in overrides):
            others = {key: value for key, value in overrides.items() if not key.startswith("space.")}
            self._drop_rows_that_left(Space(as_written, others, source, by_user))
        if by_user:
            note_named(self._own_code())
        else:
            note_named(code_in(fixed))
            require_allowed(self._own_code(), source)

    @property
    def base(self) -> Configuration:
        return self.configuration({})

    @property
    def keys(self) -> list[str]:
        """The settings in which configurations differ."""
        return list(dict.fromkeys([*self.dimensions, *(key for control in self.controls for key in control.params)]))

    def configuration(self, params: Params) -> Configuration:
        given = build(self.task.recipe, self._base | params)
        recipe = given.canonical()
        before, after = flatten(given), flatten(recipe)
        for key in self._base.keys() & self.base_values.keys() | params.keys():
            # A value left to follow another (None), or true, is filled in without a word.
            if before[key] != after[key] and before[key] is not None and before[key] is not True:
                self._note(f"{key}={before[key]} is the same network as {after[key]} here, and is trained as that one.")
        return Configuration(
            id=f"c{digest(identity(recipe), length=9)}",
            params={key: self._shown(key, before[key], after[key]) for key in params},
            recipe=recipe,
        )

    def choose(self, pick: Callable[[str, Dimension], Any]) -> Params:
        """A value from `pick` for each key whose condition holds."""
        params: Params = {}
        for key, dimension in self.dimensions.items():
            if self._applies(key, params):
                params[key] = pick(key, dimension)
        return params

    def grid(self, at_most: int) -> list[Configuration] | None:
        """Every distinct configuration, or None if there are more than `at_most` points."""
        points: list[Params] = [{}]
        if self._has_only_rows:
            return [control for control in self.controls if control.name]
        for key, dimension in self.dimensions.items():
            values = listed(dimension, at_most)
            wider: list[Params] = []
            for point in points:
                if not self._applies(key, point):
                    wider.append(point)
                elif values is None or len(wider) + len(values) > at_most:
                    return None
                else:
                    wider += [point | {key: value} for value in values]
            points = wider
        distinct: dict[str, Configuration] = {}
        for configuration in map(self.configuration, points):
            distinct.setdefault(configuration.id, configuration)
        return list(distinct.values())

    def extremes(self) -> list[Configuration]:
        """The controls, and each choice and range end once: enough to check before any training."""
        found = list(self.controls) or ([] if self.dimensions else [self.base])
        for key, dimension in self.dimensions.items():
            context = self._context(key)
            found += [self._quietly(context | {key: value}) for value in dimension.extremes]
        return found

    def recognise(self, settings: Params) -> Configuration | None:
        """The configuration of this space that has these values for its searched keys, if there is one."""
        if self._has_only_rows:
            return None
        settings = as_stored(self.task.recipe, settings)
        params = self.choose(lambda key, _: settings.get(key))
        try:
            inside = all(value in self.dimensions[key] for key, value in params.items())
            return self.configuration(params) if inside else None
        except UserError:
            return None

    @property
    def _has_only_rows(self) -> bool:
        """Then the base values are no configuration."""
        return not self.dimensions and any(control.name for control in self.controls)

    def _own_code(self) -> list[str]:
        """Every class that one of its configurations names, also by its task's default."""
        varied = [
            {key: value} for key in CODE_KEYS if key in self.dimensions for value in self.dimensions[key].extremes
        ]
        settings = [self.base_values, *varied, *(control.params for control in self.controls)]
        return list(dict.fromkeys(path for values in settings for path in code_in(values)))

    def _shown(self, key: str, given: Any, trained: Any) -> Any:
        """What was trained, if the space has that value. Else a report would compare one network with itself."""
        if given is None or given == trained:
            return trained
        is_condition = any(key in conditions for conditions in self.conditions.values())
        return trained if not is_condition and trained in self.dimensions.get(key, ()) else given

    def _quietly(self, params: Params) -> Configuration:
        return Configuration(id="", params=params, recipe=build(self.task.recipe, self._base | params).canonical())

    def _typed(self, params: Params) -> Params:
        return flatten(build(self.task.recipe, self._base | params))

    def _check(self, key: str, context: Params, value: Any) -> Any:
        return self._typed(context | {key: value})[key]

    def _context(self, key: str) -> Params:
        """Values under which a conditional key applies."""
        return {parent: allowed[0] for parent, allowed in self.conditions[key].items() if parent in self.dimensions}

    def _applies(self, key: str, params: Params) -> bool:
        conditions = self.conditions[key].items()
        return all(params.get(parent, self.base_values[parent]) in allowed for parent, allowed in conditions)

    def _add_dimension(self, key: str, spec: Any) -> None:
        self._require_searchable(key)
        self.conditions[key] = {}
        for parent, allowed in _when(spec).items():
            self._require_searchable(parent)
            values = as_list(allowed) if isinstance(allowed, str | list) else [allowed]
            self.conditions[key][parent] = [self._check(parent, {}, value) for value in values]
            if not self.conditions[key][parent]:
                raise UserError(f"when: list the values of {parent} for which it applies")
        self.dimensions[key] = parse_dimension(spec, partial(self._check, key, self._context(key)))

    def _parse_controls(self, controls: Any, fixed: Params) -> list[Configuration]:
        if not _is_list_of_mappings(controls):
            raise UserError("give a list of settings, such as [{model.tcam.stages: []}]")
        parsed = filter(None, (self._control(dict(leaves(control)), fixed) for control in controls))
        return list({control.id: control for control in parsed}.values())

    def _add_rows(self, rows: Any, fixed: Params) -> None:
        named: dict[str, Configuration] = {}
        for name, settings in _named(rows).items():
            with naming(name):
                row = self._control(settings, fixed)
            if row is None:
                self._note(f"The row {name} is left out, as the command fixes one of its settings at another value.")
            elif row.id in named:
                self._note(f"The row {name} is the same as {named[row.id].name} here, and is left out.")
            else:
                named[row.id] = replace(row, name=name)
        if rows and not (named or self.dimensions):
            raise UserError("the command fixes a setting that every row has at another value")
        self.controls = [*named.values(), *(control for control in self.controls if control.id not in named)]

    def _drop_rows_that_left(self, before: "Space") -> None:
        """A row that only names a point of the space goes with that point, when the command changes the space."""
        for row in [row for row in self.controls if row.name and before._has_point(row) and not self._has_point(row)]:
            self.controls.remove(row)
            self._note(f"The row {row.name} is no longer in the space, and is left out.")

    def _has_point(self, configuration: Configuration) -> bool:
        found = self.recognise(flatten(configuration.recipe) | configuration.params) if self.dimensions else self.base
        return found is not None and found.id == configuration.id

    def _control(self, control: Params, fixed: Params) -> Configuration | None:
        """None if the command has fixed one of its settings at another value."""
        for key in control:
            self._require_searchable(key)
        typed = self._typed(control)
        if any(typed[key] != self.base_values[key] for key in control.keys() & fixed.keys()):
            return None
        params = self.choose(lambda key, _: typed[key]) | {key: typed[key] for key in control if key not in fixed}
        return replace(self.configuration(params), control=True)

    def _require_searchable(self, key: str) -> None:
        if key == "task" or key in run_keys(self.task):
            raise UserError(f"{key} is the same for a whole sweep, and cannot be searched")
        require_known(key, self._types, "unknown key")

    def _note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.add(note)
            log.warning(note)


def load_space(name: str, overrides: Iterable[str] | Mapping[str, Any] = ()) -> Space:
    """`overrides` are values by key, or as typed on the command line."""
    path = find_space(name)
    overrides = overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)
    return Space({"name": as_name(path.stem)} | read_space(path), overrides, str(path), by_user=True)


def says_what_to_try(key: str) -> bool:
    """Whether an override changes a space's configurations, and is no setting."""
    return key in ("controls", "rows") or key.startswith("space.")


def _is_list_of_mappings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Mapping) for item in value)


def _named(rows: Any) -> dict[str, Params]:
    """Each row's settings, by its name."""
    if not _is_list_of_mappings(rows):
        raise UserError("give a list of named settings, such as [{name: No TCAM, model.tcam.stages: []}]")
    found: dict[str, Params] = {}
    for settings in (dict(leaves(row)) for row in rows):
        name = " ".join(str(settings.pop("name", None) or "").split())
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise UserError(f"each needs a `name` of at most {MAX_NAME_LENGTH} characters")
        if name.casefold() in map(str.casefold, found):
            raise UserError(f"two are named {name}")
        found[name] = settings
    return found


def _dotted(specs: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Let `train: {lr: [...]}` stand for `train.lr: [...]`."""
    found = {}
    for key, spec in specs.items():
        if isinstance(spec, Mapping) and prefix + key in ("model", "train", "augment", "model.tcam"):
            found.update(_dotted(spec, f"{prefix}{key}."))
        else:
            found[prefix + key] = spec
    return found


def _when(spec: Any) -> Params:
    when = spec.get("when", {}) if isinstance(spec, Mapping) else {}
    if not isinstance(when, Mapping):
        raise UserError("`when` should map a key to values, such as {model.name: [res-swin-ge]}.")
    return dict(leaves(when))


def _parents_first(specs: Mapping[str, Any], source: str) -> list[str]:
    ordered: list[str] = []
    while len(ordered) < len(specs):
        waiting = [key for key in specs if key not in ordered]
        ready = [key for key in waiting if not _when(specs[key]).keys() & set(waiting)]
        if not ready:
            raise UserError(f"{source}: the `when` conditions of {', '.join(waiting)} form a circle.")
        ordered.append(ready[0])
    return ordered
