"""A sweep at one moment: what progress, `status`, the result files and MLflow all show."""

import math
from typing import Any, ClassVar, Literal

from pydantic import Field

from facetasks.results.records import SCORED, Cell, NetworkCost, Stored
from facetasks.results.score_table import Column, Group, Position, ScoreTable
from facetasks.results.usage import ACTIVITIES, Usage

Phase = Literal["running", "finished", "out of budget", "interrupted", "failed"]


class Spent(Stored):
    """What a sweep has used of its budget, over every run of the command."""

    seconds: float = 0  # while at least one fit ran
    gpu_seconds: float = 0
    slots: int = 1
    gpus_per_fit: float = 0
    usage: Usage = Usage()  # of the fits that it trained itself. Empty before 0.9.0
    slot_seconds: float = 0  # `seconds` times the slots that there were for it

    def time_by_activity(self) -> dict[str, float]:
        """Seconds of the slots, in plain words. Empty if nothing was measured."""
        parts = {words: self.usage.seconds[name] for name, words in ACTIVITIES.items() if self.usage.seconds.get(name)}
        if parts and (rest := self.slot_seconds - sum(parts.values())) > 0:
            parts["idle, or starting workers"] = rest
        return parts


class Row(Stored):
    """A configuration, as a sweep's table has it."""

    id: str
    params: dict[str, Any]
    settings: dict[str, Any]
    control: bool
    name: str | None = None  # the user's own, from the space's `rows`
    cost: NetworkCost | None = None


class Question(Stored):
    """What a sweep asks, and how far it has come. Its manifest and its snapshot both begin with this."""

    FORMAT_VERSION: ClassVar[int] = 3  # 1 had no groups, and the data of 2 no `made_with`

    id: str  # tells this sweep from an earlier one of the same name
    name: str
    version: int = 1
    task: str
    metric: str
    unit: str
    settings: dict[str, Any]  # the base values, with no credential
    space: dict[str, Any] | None = None  # base values, searched keys and controls. Releases before 0.4.0 kept none
    precision: str | None = None  # what train.precision=auto stands for
    data: dict[str, Any]  # the store's manifest
    split: str  # a hash of which samples are in which fold
    keys: list[str]
    columns: list[Column]
    groups: list[Group] = []
    samples: dict[str, int] = {}  # how many each fold holds out
    rows: list[Row]
    over_limit: list[Row] = []  # one for each network that a limit has kept out
    sealed: Cell | None = None  # the winner's fit on the sealed people
    looks: list[str] = []  # one for each configuration and seed that has ever been scored on them
    reused: int = 0
    spent: Spent = Spent()
    phase: Phase = "running"

    @property
    def columns_and_groups(self) -> list[Column]:
        return [*self.columns, *(group.column for group in self.groups)]

    def question(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Question.model_fields}


class Snapshot(Question):
    """A sweep with its scores. It is a view: the manifest and the records give it again."""

    cells: list[Cell]  # each is an abridged Record in the driver; the file keeps only what a Cell has
    screening: list[Cell] = []  # the groups' fits. They choose what to train, and count towards no score
    sealed_looks: int = 0  # how many `looks` there are
    seconds_left: float | None = None
    set_aside: list[str] = []  # a sentence on each node that its last run stopped using
    updated: float = 0
    path: str = Field("", exclude=True)  # where the sweep lies now

    @property
    def has_answer(self) -> bool:
        return self.phase in ("finished", "out of budget")

    @property
    def table_fits(self) -> list[Cell]:
        """Those that have a place in the score table: all but the sealed one."""
        return [*self.screening, *self.cells]

    @property
    def fits(self) -> list[Cell]:
        """Of every kind."""
        return [*self.table_fits, *filter(None, [self.sealed])]

    def as_interrupted(self) -> "Snapshot":
        cells, screening = ([cell for cell in own if cell.status != "running"] for own in (self.cells, self.screening))
        sealed = self.sealed if self.sealed and self.sealed.status != "running" else None
        return self.replace(phase="interrupted", cells=cells, screening=screening, sealed=sealed, seconds_left=None)

    def placed(self) -> list[tuple[Position, Cell]]:
        """The table's fits, each with its place."""
        row_of = {row.id: index for index, row in enumerate(self.rows)}
        column_of = {column: index for index, column in enumerate(self.columns_and_groups)}
        return [((row_of[fit.config], column_of[fit.fold, fit.seed]), fit) for fit in self.table_fits]

    def table(self) -> ScoreTable:
        controls, params = [row.control for row in self.rows], [row.params for row in self.rows]
        table = ScoreTable.empty(self.columns, controls, self.groups, params)
        for place, cell in self.placed():
            enter(table, place, cell)
        return table


def enter(table: ScoreTable, place: Position, cell: Cell) -> None:
    if cell.status == "running":
        table.running[place] = True
    elif cell.status not in SCORED or cell.score is None:
        table.enter(place, [math.nan])
    elif (group := place[1] - len(table.columns)) < 0:
        table.enter(place, [cell.score])
    else:
        table.enter(place, [cell.by_fold[fold] for fold in table.groups[group].folds])
