"""The values that one searched setting can take."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from pydantic import Field

from facetasks.config import Rate, Section, build, fields_of
from facetasks.errors import UserError, suggest

MAX_SUBSET_ITEMS = 10
KINDS = ("choices", "subsets", "low", "high", "log", "step", "when")
Check = Callable[[Any], Any]  # gives a value the setting's type, or raises a UserError


@dataclass(frozen=True)
class Choices:
    """One of a list of values."""

    values: list[Any]

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    @property
    def extremes(self) -> list[Any]:
        return self.values


@dataclass(frozen=True)
class Subsets(Choices):
    """Any subset of `items`. `values` lists them all."""

    items: list[Any]


@dataclass(frozen=True)
class Range:
    """A number from `low` to `high`, both included. `whole` means an integer."""

    low: float
    high: float
    log: bool
    step: float | None
    whole: bool

    def __contains__(self, value: Any) -> bool:
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        return not self.step or math.isclose(math.remainder(value - self.low, self.step), 0, abs_tol=self.step / 1e6)

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    @property
    def count(self) -> float:
        return math.floor(round((self.high - self.low) / self.step, 6)) + 1 if self.step else math.inf

    def nearest(self, value: float) -> float:
        """A value of this range that reads well: on a step, or with three significant digits."""
        if self.step:
            value = self.low + round((value - self.low) / self.step) * self.step
            return round(value) if self.whole else float(f"{value:.10g}")
        return min(max(float(f"{value:.3g}"), self.low), self.high)


Dimension = Choices | Range


class _RangeOptions(Section):
    log: bool = Field(False)
    step: Rate | None = None


def listed(dimension: Dimension, at_most: int) -> Sequence[Any] | None:
    """Every value, or None if there are more than `at_most`."""
    if isinstance(dimension, Choices):
        return dimension.values
    if not dimension.step or dimension.count > at_most:
        return None
    return [dimension.nearest(dimension.low + index * dimension.step) for index in range(int(dimension.count))]


def parse_dimension(spec: Any, check: Check) -> Dimension:
    if isinstance(spec, list):
        spec = {"choices": spec}
    if not isinstance(spec, Mapping):
        raise UserError("give a list of choices, {low, high}, or {subsets}")
    for key in spec:
        if key not in KINDS:
            raise UserError(f"there is no option {key}. {suggest(key, KINDS)}")
    given = set(spec) - {"when"}
    if given == {"choices"} and isinstance(spec["choices"], list) and spec["choices"]:
        return Choices(list({repr(value): value for value in map(check, spec["choices"])}.values()))
    if given == {"subsets"} and isinstance(spec["subsets"], list):
        items = check(spec["subsets"])
        if len(items) > MAX_SUBSET_ITEMS:
            raise UserError(f"subsets takes at most {MAX_SUBSET_ITEMS} items")
        return Subsets([list(s) for size in range(len(items) + 1) for s in combinations(items, size)], items)
    if {"low", "high"} <= given <= {"low", "high", "log", "step"}:
        return _parse_range(spec, check)
    raise UserError("give one of: a list of at least one choice, both low and high, or a list under subsets")


def _parse_range(spec: Mapping[str, Any], check: Check) -> Dimension:
    low, high = check(spec["low"]), check(spec["high"])
    options = build(_RangeOptions, {key: spec[key] for key in fields_of(_RangeOptions) if key in spec})
    if not all(type(end) in (int, float) for end in (low, high)):
        raise UserError("a range needs a setting that is a number; list its choices instead")
    if low > high:
        raise UserError(f"low ({low:g}) is above high ({high:g})")
    if options.log and (low <= 0 or options.step):
        raise UserError("a log range needs a low above 0, and takes no step")
    whole = isinstance(low, int)
    if whole and options.step and options.step % 1:
        raise UserError(f"step ({options.step:g}) must be a whole number")
    if low == high:
        return Choices([low])
    step = int(options.step or 1) if whole else options.step
    dimension = Range(low, high, options.log, step, whole)
    if step and low + step <= high:
        check(dimension.nearest(low + step))  # the setting may allow only multiples
    return dimension
