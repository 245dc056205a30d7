"""Read a finished score table from a CSV file."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facetasks.errors import UserError, refuse_problems, suggest
from facetasks.search.table import Column, ScoreTable, column_order

MAX_BYTES = 16 * 2**20
MAX_CONFIGS = 2_000
MAX_COLUMNS = 200  # folds x seeds
MAX_SCORE = 1e100  # sums must stay finite

REQUIRED = ("config", "fold", "score")
OPTIONAL = ("seed", "status", "control")
DELIMITERS = ",;\t"
SCORED = ("finished", "collapsed")
UNSCORED = ("stopped", "diverged", "failed")
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
SEED = re.compile(r"([+-]?\d{1,20})([.,]0+)?", re.ASCII)
GROUPED = re.compile(r"\+?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234 may be a thousand, or one and a bit

Record = tuple[int, dict[str, str]]  # the line in the file, and its text by column name


@dataclass(frozen=True)
class _Fit:
    line: int
    config: str
    column: Column
    score: float  # NaN if the fit put its configuration out
    control: bool


def read_score_file(path: Path) -> tuple[list[str], ScoreTable]:
    """The configurations' names, sorted, and their table. Only a row that is `out` has a NaN."""
    delimiter, records = _read_records(path)
    decimal_comma = any("," in record["score"] for _, record in records)
    fits, problems = [], []
    for line, record in records:
        try:
            fits.append(_parse_fit(line, record, decimal_comma))
        except ValueError as error:
            problems.append(f"row {line}: {error}")
    refuse_problems(path, problems)
    if decimal_comma or delimiter != ",":
        _refuse_ambiguous_scores(path, records, delimiter)
    return _tabulate(path, fits)


def _read_records(path: Path) -> tuple[str, list[Record]]:
    text = _read_text(path)
    for delimiter in DELIMITERS:
        rows = _rows(path, text, delimiter)
        for line, cells in rows:
            header = [cell.lower() for cell in cells]
            if set(REQUIRED) <= set(header):
                return delimiter, _records_under(path, line, header, rows)
    found = f"It starts with {text.strip().splitlines()[0][:80]!r}." if text.strip() else "It is empty."
    raise UserError(f"{path} has no header row with the columns config, fold and score. {found}")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"{path} is larger than {MAX_BYTES // 2**20} MiB, the limit for a score table.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, row {reader.line_num}: {error}. Is a quotation mark left open?") from None


def _records_under(
    path: Path, header_line: int, header: list[str], rows: Iterator[tuple[int, list[str]]]
) -> list[Record]:
    problems = [
        f"row {header_line}: the column {name} appears {header.count(name)} times"
        for name in REQUIRED + OPTIONAL
        if header.count(name) > 1
    ]
    width = max(index for index, name in enumerate(header) if name) + 1
    records = []
    for line, cells in rows:
        if any(cells[width:]):
            problems.append(f"row {line}: more cells than the header has. Does a number hold a comma?")
        record = dict(zip(header, cells + [""] * len(header), strict=False))
        if any(record[name].lower() != name for name in REQUIRED):  # files joined end to end repeat the header
            records.append((line, record))
    refuse_problems(path, problems)
    if not records:
        raise UserError(f"{path} has no rows under its header.")
    return records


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
    if not text:
        raise ValueError(f"{subject} is empty")
    if decimal_comma and "." in text:
        raise ValueError(f"{subject}, {text!r}, has a point, though the file has decimal commas")
    plain = text.replace(",", ".") if decimal_comma else text
    if not NUMBER.fullmatch(plain):
        raise ValueError(f"{subject}, {text!r}, is not a number")
    if not 0 <= float(plain) <= MAX_SCORE:
        raise ValueError(f"{subject}, {text!r}, is not an error between 0 and {MAX_SCORE:g}")
    return float(plain)


def _refuse_ambiguous_scores(path: Path, records: list[Record], delimiter: str) -> None:
    """Refuse the likes of 1,234 where no other score shows that the mark is a decimal one."""
    scores = [(line, record["score"]) for line, record in records if record["score"]]
    marked = [(line, text) for line, text in scores if not text.isdecimal()]
    # Between semicolons or tabs, three decimals are far likelier, unless other scores are in the hundreds.
    doubtful = delimiter == "," or any(text.isdecimal() and len(text) > 2 for _, text in scores)
    if doubtful and marked and all(GROUPED.fullmatch(text) for _, text in marked):
        line, text = marked[0]
        raise UserError(
            f"{path}, row {line}: the score {text!r} may hold a thousands separator or a decimal mark. "
            "Save the scores without thousands separators, or with four decimals."
        )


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
    return configs, ScoreTable(
        columns=columns,
        scores=scores,
        running=np.zeros(scores.shape, dtype=bool),
        out=np.array([config in out for config in configs]),
        controls=np.array([config in controls for config in configs]),
    )
