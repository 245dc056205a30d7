"""Placeholder until the merge."""

from facetasks.config import RunSettings


def try_writing(run: RunSettings) -> None:
    pass
