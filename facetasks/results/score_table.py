"""The score table: all that the race knows of a sweep."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Column = tuple[str, int]  # fold, seed
Position = tuple[int, int]  # a row, and a column. The groups are numbered after the columns

GROUPS_IN_A_ROUND, SCREENING_ROUNDS = 3, 3
FEWEST_FOLDS_TO_SCREEN = 2 * GROUPS_IN_A_ROUND  # so that no group is one person


class Group(NamedTuple):
    """The folds that one screening fit holds out together. It scores each of them."""

    name: str
    seed: int
    folds: tuple[str, ...]

    @property
    def column(self) -> Column:
        return self.name, self.seed


@dataclass(frozen=True, kw_only=True)
class ScoreTable:
    """A row per configuration, a column per fold and seed in the order of `column_order`, and then the groups.

    Lower scores are better. A score is NaN until its fit has finished.
    """

    columns: list[Column]
    groups: list[Group]
    scores: NDArray[np.float64]  # (rows, columns)
    screened: NDArray[np.float64]  # (rows, groups, a group's folds)
    running: NDArray[np.bool_]  # (rows, columns + groups)
    out: NDArray[np.bool_]  # (rows,): a fit failed, diverged or was stopped, so the row cannot win
    controls: NDArray[np.bool_]  # (rows,): gets every column, whatever its scores
    params: list[Mapping[str, Any]]  # each row's searched settings

    @classmethod
    def empty(
        cls,
        columns: list[Column],
        controls: Sequence[bool],
        groups: Sequence[Group] = (),
        params: Sequence[Mapping[str, Any]] = (),
    ) -> Self:
        rows, size = len(controls), max((len(group.folds) for group in groups), default=1)
        return cls(
            columns=columns,
            groups=list(groups),
            scores=np.full((rows, len(columns)), np.nan),
            screened=np.full((rows, len(groups), size), np.nan),
            running=np.zeros((rows, len(columns) + len(groups)), bool),
            out=np.zeros(rows, bool),
            controls=np.array(controls, bool),
            params=list(params) or [{}] * rows,
        )

    def with_row(self, control: bool, params: Mapping[str, Any]) -> Self:
        new = self.empty(self.columns, [control], self.groups)
        names = ("scores", "screened", "running", "out", "controls")
        arrays: dict[str, Any] = {name: np.concatenate([getattr(self, name), getattr(new, name)]) for name in names}
        return replace(self, params=[*self.params, params], **arrays)

    def scores_at(self, place: Position) -> list[float]:
        """A fit's score on each fold that it holds out."""
        row, group = place[0], place[1] - len(self.columns)
        if group < 0:
            return [float(self.scores[place])]
        return self.screened[row, group, : len(self.groups[group].folds)].tolist()

    def enter(self, place: Position, scores: Sequence[float]) -> None:
        """A fit has ended with these scores. A NaN puts its row out."""
        row, group = place[0], place[1] - len(self.columns)
        self.running[place] = False
        if any(map(math.isnan, scores)):
            self.out[row] = True
        elif group < 0:
            self.scores[place] = scores[0]
        else:
            self.screened[row, group, : len(scores)] = scores

    @property
    def scored(self) -> NDArray[np.bool_]:
        """(rows, columns + groups)"""
        return ~np.hstack([np.isnan(self.scores), np.isnan(self.screened[:, :, 0])])

    @property
    def started(self) -> NDArray[np.bool_]:
        """(rows, columns + groups)"""
        return self.scored | self.running

    def has_started(self, rows: Any, columns: slice) -> NDArray[np.bool_]:
        return ~np.isnan(self.scores[rows, columns]) | self.running[rows, columns]

    @property
    def unstarted(self) -> NDArray[np.bool_]:
        """(rows, columns)"""
        return ~self.has_started(slice(None), slice(len(self.columns)))

    @property
    def complete(self) -> NDArray[np.bool_]:
        """The rows that have a mean, and so can win."""
        return ~np.isnan(self.scores).any(axis=1) & ~self.out

    @property
    def folds(self) -> list[str]:
        return list(dict.fromkeys(fold for fold, _ in self.columns))

    @property
    def screening_cost(self) -> float:
        """A screening fit's training, as a share of another's."""
        return (1 - 1 / GROUPS_IN_A_ROUND) / (1 - 1 / len(self.folds)) if self.groups else 1

    def screened_by_fold(self, row: int) -> dict[str, float]:
        """The row's latest screening score on each fold that has one above zero."""
        groups = zip(self.groups, self.screened[row].tolist(), strict=True)
        return {
            fold: score for group, own in groups for fold, score in zip(group.folds, own, strict=False) if score > 0
        }

    def ranking(self) -> list[int]:
        """The complete rows, best mean first."""
        rows = np.flatnonzero(self.complete)
        return rows[np.argsort(self.scores[rows].mean(axis=1), kind="stable")].tolist() if len(rows) else []


def _shuffled(folds: Iterable[str], salt: str = "") -> list[str]:
    return sorted(folds, key=lambda fold: hashlib.sha256(f"{salt}{fold}".encode()).digest())


def column_order(folds: Iterable[str], seeds: Iterable[int]) -> list[Column]:
    """Every fold with one seed before any with the next, in a shuffle that depends on the names alone."""
    shuffled = _shuffled(folds)
    return [(fold, seed) for seed in seeds for fold in shuffled]


def screening_groups(folds: Sequence[str], seed: int) -> list[Group]:
    """Each round deals all the folds out anew into three groups."""
    groups: list[Group] = []
    for number in range(SCREENING_ROUNDS if len(folds) >= FEWEST_FOLDS_TO_SCREEN else 0):
        shuffled = _shuffled(folds, f"round {number}: ")
        for first in range(GROUPS_IN_A_ROUND):
            groups.append(Group(f"(group {len(groups) + 1})", seed, tuple(shuffled[first::GROUPS_IN_A_ROUND])))
    return groups
