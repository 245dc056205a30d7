"""A part of a study's report, as its script declares it."""

from collections.abc import Mapping
from dataclasses import dataclass

from facetasks.runtime.study.step import Step


@dataclass(frozen=True)
class Part:
    """A table of these steps, unless it has `figures`."""

    steps: tuple[Step, ...]
    published: Mapping[str, Mapping[str, float]] | None = None
    plot: bool = False
    figures: tuple[str, ...] | None = None  # words from their names; with no word, all of them
