"""The searched settings as factors of the score, and as the features through which configurations inform each other."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from facetasks.search.race.effects import Floats

LOG_SCALE_FROM = 5  # highest value over lowest
MOST_LEVELS = 12  # of a choice; rarer values share no feature
# A number acts through a slope, a bend and a wiggle, each less likely than the last.
POLYNOMIAL_SCALES = np.array([1, 0.7, 0.25])
INTERACTION_SCALE, MOST_FOR_INTERACTIONS = 0.4, 6
COST_POWERS = {"train.epochs": 1, "model.image_size": 2}
MOST_COST_RATIO = 2  # or long trainings, which are often the best, would hardly get a second fit


@dataclass(frozen=True)
class Factor:
    """One searched setting's value in each configuration."""

    key: str
    values: list[Any]  # None where the setting does not apply
    item: Any = None  # for a searched set: the values say whether it has this item

    @cached_property
    def numbers(self) -> Floats | None:
        """The values, if they are numbers. NaN where there is none."""
        kinds = set(map(type, self.values)) - {type(None)}
        return np.array(self.values, float) if kinds and kinds <= {int, float} else None

    @property
    def is_log_scale(self) -> bool:
        numbers = self.numbers
        return numbers is not None and bool(0 < LOG_SCALE_FROM * np.nanmin(numbers) <= np.nanmax(numbers))

    @cached_property
    def levels(self) -> Any:
        """A number for each different value."""
        labels = [json.dumps(value) for value in self.values] if self.numbers is None else self.numbers
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def features(self) -> Floats:
        """(rows, features), centred, with the variances adding up to about 1."""
        numbers = self.numbers
        if numbers is None or self.levels.max() < 2 or np.nanmin(numbers) == np.nanmax(numbers):
            common = np.argsort(-np.bincount(self.levels), kind="stable")[:MOST_LEVELS]
            found = (self.levels[:, None] == common) * 2**0.5
            found = found[:, :1] * 2**0.5 if len(common) == 2 else found
        else:
            places = np.log(numbers) if self.is_log_scale else numbers
            places = 2 * (places - np.nanmin(places)) / (np.nanmax(places) - np.nanmin(places)) - 1
            found = np.polynomial.chebyshev.chebvander(np.nan_to_num(places), 3)[:, 1:] * POLYNOMIAL_SCALES * 1.4
            found = np.column_stack([found, np.isnan(numbers)]) if np.isnan(numbers).any() else found
        return found - found.mean(axis=0)


def factors(params: Sequence[Mapping[str, Any]]) -> list[Factor]:
    """The settings that vary. A searched set, such as TCAM's stages, is a switch per item."""
    found = []
    for key in dict.fromkeys(key for own in params for key in own):
        values = [own.get(key) for own in params]
        lists = {tuple(value) for value in values if isinstance(value, list)}
        items = sorted({item for value in lists for item in value})
        if len(items) + 1 < len(lists):
            found += [Factor(key, [v if v is None else item in v for v in values], item) for item in items]
        else:
            found.append(Factor(key, values))
    return [factor for factor in found if factor.levels.any()]


def relative_costs(params: Sequence[Mapping[str, Any]]) -> Floats:
    """How long each row's fits are beside the median one's. Measured seconds would make no two races alike."""
    costs = np.ones(len(params))
    for key, power in COST_POWERS.items():
        if all(key in own for own in params):
            costs *= np.array([own[key] for own in params], float) ** power
    return np.clip(costs / np.median(costs), 1 / MOST_COST_RATIO, MOST_COST_RATIO)


def features_of(params: Sequence[Mapping[str, Any]]) -> Floats | None:
    """Each setting's own features, and the products of pairs. Their variances add up to 1."""
    if not (own := [factor.features for factor in factors(params)]):
        return None
    pairs = combinations(own, 2) if len(own) <= MOST_FOR_INTERACTIONS else ()
    found = np.column_stack([*own, *(INTERACTION_SCALE * one[:, 0] * other[:, 0] for one, other in pairs)])
    return found / np.sqrt(found.var(axis=0).sum())
