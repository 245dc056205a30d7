"""A sweep at one moment: what progress, `status`, the result files and MLflow all show."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from facetasks.results.records import SCORED, Cell, Stored
from facetasks.results.score_table import Column, ScoreTable

Phase = Literal["running", "finished", "out of budget", "interrupted", "failed"]


class Spent(Stored):
    """What a sweep has used of its budget, over every run of the command."""

    seconds: float = 0  # while at least one fit ran
    gpu_seconds: float = 0
    slots: int = 1
    gpus_per_fit: float = 0


class Row(Stored):
    """A configuration, as a sweep's table has it."""

    id: str
    params: dict[str, Any]
    settings: dict[str, Any]
    control: bool


class Question(Stored):
    """What a sweep asks, and how far it has come. Its manifest and its snapshot both begin with this."""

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
    rows: list[Row]
    sealed: Cell | None = None  # the winner's fit on the sealed people
    looks: list[str] = []  # the configurations that have ever been scored on them
    reused: int = 0
    spent: Spent = Spent()
    phase: Phase = "running"

    def question(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Question.model_fields}


class Snapshot(Question):
    """A sweep with its scores. It is a view: the manifest and the records give it again."""

    cells: list[Cell]  # each is an abridged Record in the driver; the file keeps only what a Cell has
    sealed_looks: int = 0  # how many `looks` there are
    seconds_left: float | None = None
    updated: float = 0
    path: str = Field("", exclude=True)  # where the sweep lies now

    @property
    def has_answer(self) -> bool:
        return self.phase in ("finished", "out of budget")

    def as_interrupted(self) -> "Snapshot":
        cells = [cell for cell in self.cells if cell.status != "running"]
        sealed = self.sealed if self.sealed and self.sealed.status != "running" else None
        return self.replace(phase="interrupted", cells=cells, sealed=sealed, seconds_left=None)

    def table(self) -> ScoreTable:
        table = empty_table(self.columns, [row.control for row in self.rows])
        row_of = {row.id: index for index, row in enumerate(self.rows)}
        column_of = {column: index for index, column in enumerate(self.columns)}
        for cell in self.cells:
            enter(table, row_of[cell.config], column_of[cell.fold, cell.seed], cell)
        return table


def empty_table(columns: list[Column], controls: list[bool]) -> ScoreTable:
    shape = len(controls), len(columns)
    return ScoreTable(
        columns=columns,
        scores=np.full(shape, np.nan),
        running=np.zeros(shape, bool),
        out=np.zeros(len(controls), bool),
        controls=np.array(controls, bool),
    )


def with_row(table: ScoreTable, control: bool) -> ScoreTable:
    new = empty_table(table.columns, [control])
    return ScoreTable(
        columns=table.columns,
        scores=np.concatenate([table.scores, new.scores]),
        running=np.concatenate([table.running, new.running]),
        out=np.concatenate([table.out, new.out]),
        controls=np.concatenate([table.controls, new.controls]),
    )


def enter(table: ScoreTable, row: int, column: int, cell: Cell) -> None:
    table.running[row, column] = cell.status == "running"
    if cell.status in SCORED:
        table.scores[row, column] = cell.score
    elif cell.status != "running":
        table.out[row] = True
