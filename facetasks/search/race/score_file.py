"""Read a finished score table from a CSV file."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facetasks.data.ingest.tables.csv_file import CsvFile, parse_number
from facetasks.errors import UserError, refuse_problems, suggest
from facetasks.results.score_table import Column, ScoreTable, column_order

MAX_BYTES = 16 * 2**20
MAX_CONFIGS = 2_000
MAX_COLUMNS = 200  # folds x seeds
MAX_SCORE = 1e100  # sums must stay finite

REQUIRED = ("config", "fold", "score")
OPTIONAL = ("seed", "status", "control")
SCORED = ("finished", "collapsed")
UNSCORED = ("stopped", "diverged", "failed")
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}

SEED = re.compile(r"([+-]?\d{1,20})([.,]0+)?", re.ASCII)


@dataclass(frozen=True)
class _Fit:
    line: int
    config: str
    column: Column
    score: float  # NaN if the fit put its configuration out
    control: bool


def read_score_file(path: Path) -> tuple[list[str], ScoreTable]:
    """The configurations' names, sorted, and their table. Only a row that is `out` has a NaN."""
    file = CsvFile(path, MAX_BYTES, set(REQUIRED).issubset, "config, fold and score")
    header = file.header
    problems = [
        (file.header_line, f"the column {name} appears {header.count(name)} times")
        for name in REQUIRED + OPTIONAL
        if header.count(name) > 1
    ]
    decimal_comma = file.has_decimal_commas([header.index("score")])
    fits = []
    for line, cells in file.rows(problems):
        try:
            fits.append(_parse_fit(line, dict(zip(header, cells, strict=True)), decimal_comma))
        except ValueError as error:
            problems.append((line, str(error)))
    refuse_problems(path, [f"row {line}: {problem}" for line, problem in problems])
    if not fits:
        raise UserError(f"{path} has no rows under its header.")
    return _tabulate(path, fits)


def _parse_fit(line: int, record: dict[str, str], decimal_comma: bool) -> _Fit:
    for name in ("config", "fold"):
        if not record[name]:
            raise ValueError(f"{name} is empty")
    if not (seed := SEED.fullmatch(record.get("seed", "0"))):
        raise ValueError(f"seed {record['seed']!r} is not a whole number")
    status = record.get("status", "finished").lower()
    if status not in SCORED + UNSCORED:
        raise ValueError(f"unknown status {record['status']!r}. {suggest(status, SCORED + UNSCORED)}")
    control = record.get("control", "").lower()
    if control not in TRUTHS:
        raise ValueError(f"control {record['control']!r} is neither true nor false")
    score = _parse_score(record, decimal_comma) if status in SCORED else math.nan
    return _Fit(line, record["config"], (record["fold"], int(seed[1])), score, TRUTHS[control])


def _parse_score(record: dict[str, str], decimal_comma: bool) -> float:
    text = record["score"]
    subject = f"the score of config {record['config']} on fold {record['fold']}"
    score = parse_number(text, decimal_comma, subject)
    if not 0 <= score <= MAX_SCORE:
        raise ValueError(f"{subject}, {text!r}, is not an error between 0 and {MAX_SCORE:g}")
    return score


def _tabulate(path: Path, fits: list[_Fit]) -> tuple[list[str], ScoreTable]:
    configs = sorted({fit.config for fit in fits})
    folds, seeds = {fit.column[0] for fit in fits}, {fit.column[1] for fit in fits}
    if len(configs) > MAX_CONFIGS or len(folds) * len(seeds) > MAX_COLUMNS:
        raise UserError(
            f"{path} has {len(configs)} configurations, {len(folds)} folds and {len(seeds)} seeds. "
            f"The limits are {MAX_CONFIGS} configurations and {MAX_COLUMNS} folds times seeds."
        )
    columns = column_order(folds, sorted(seeds))

    def name(config: str, column: Column) -> str:
        return f"config {config} on fold {column[0]}" + (f" with seed {column[1]}" if len(seeds) > 1 else "")

    cells: dict[tuple[str, Column], _Fit] = {}
    problems = []
    for fit in fits:
        if (earlier := cells.setdefault((fit.config, fit.column), fit)) is not fit:
            problems.append(f"row {fit.line}: {name(fit.config, fit.column)} repeats row {earlier.line}")
    out = {fit.config for fit in fits if math.isnan(fit.score)}
    first_lines = {fit.config: fit.line for fit in reversed(fits)}
    scores = np.full((len(configs), len(columns)), np.nan)
    for row, config in enumerate(configs):
        for index, column in enumerate(columns):
            if (config, column) in cells:
                scores[row, index] = cells[config, column].score
            elif config not in out:
                problems.append(
                    f"the row for {name(config, column)} is missing (that config starts at row {first_lines[config]})"
                )
    refuse_problems(f"{path}, which needs each cell once, as with search.race=false,", problems)
    controls = {fit.config for fit in fits if fit.control}
    table = ScoreTable.empty(columns, [config in controls for config in configs])
    return configs, replace(table, scores=scores, out=np.array([config in out for config in configs]))
