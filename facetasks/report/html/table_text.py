"""A table as text: its cells, its width, CSV and Markdown. Whatever a name holds, it stays text in each."""

import csv
import html
import io
import math
import re
from collections.abc import Sequence

from facetasks.data.ingest.tables.csv_file import as_text
from facetasks.exhibits import Marked, MeanAndSd, Table, Value

MOST_LETTERS = 32  # across a column; a longer text wraps
GAP = 1.5  # letters, between two columns


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def written(value: Value) -> str:
    """On one line, with two decimals."""
    if isinstance(value, Marked):
        return ("~" if value.is_estimate else "") + written(value.value) + ("!" if value.is_unreliable else "")
    if isinstance(value, MeanAndSd):
        return f"{written(value.mean)} ± {written(value.sd)}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.2f}"
    return "" if value is None else " ".join(printable(str(value)).split())


def numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(value, int | float | MeanAndSd | Marked) for value in own) for own in _columns(table)]


def column_letters(table: Table) -> list[int]:
    """How wide each column is. A heading wraps at its spaces."""
    return [
        min(MOST_LETTERS, max(map(len, [*written(heading).split(), *map(written, own), " "])))
        for heading, own in zip(table.columns, _columns(table), strict=True)
    ]


def width(table: Table) -> float:
    """In letters."""
    return sum(letters + GAP for letters in column_letters(table))


def blocks(table: Table, most_letters: int) -> list[list[int]]:
    """The columns, in as few and as even blocks as fit this width. Each block begins with the first column."""
    first, *others = (letters + GAP for letters in column_letters(table))

    def filled(room: float) -> list[list[int]]:
        found, used = [[0]], first
        for column, letters in enumerate(others, 1):
            if used + letters > room and len(found[-1]) > 1:
                found.append([0])
                used = first
            found[-1].append(column)
            used += letters
        return found

    fewest = len(filled(most_letters))
    return next(found for room in range(most_letters + 1) if len(found := filled(room)) == fewest)


def caption(table: Table) -> str:
    """What a reader needs who sees the table alone: its title has the unit, and its note explains the marks."""
    return written(f"{table.title}. {table.note}" if table.title else table.note)


def as_csv(table: Table) -> str:
    """Numbers keep all their digits. A deviation and a caution each get a column, where there is one."""
    columns: list[list[Value]] = []
    for name, values in zip(table.columns, _columns(table), strict=True):
        bare = [value.value if isinstance(value, Marked) else value for value in values]
        columns.append([name, *(value.mean if isinstance(value, MeanAndSd) else value for value in bare)])
        extras: dict[str, Sequence[Value]] = {
            "SD": [value.sd if isinstance(value, MeanAndSd) else None for value in bare],
            "caution": [value.caution if isinstance(value, Marked) else None for value in values],
        }
        columns += [[f"{name}, {kind}", *own] for kind, own in extras.items() if any(v is not None for v in own)]
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, line) for line in zip(*columns, strict=True))
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def escaped(value: Value) -> str:
        return html.escape(re.sub(r"([\\`*_\[\]|~$])", r"\\\1", written(value)), quote=False)

    rule = ["--:" if numeric else "---" for numeric in numeric_columns(table)]
    body = "".join(f"| {' | '.join(map(escaped, line))} |\n" for line in [table.columns, rule, *table.rows])
    return f"{body}\n{escaped(caption(table))}\n" if caption(table) else body


def as_plain_text(table: Table) -> str:
    lines = [list(map(written, line)) for line in [table.columns, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join([*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), table.note])


def _columns(table: Table) -> list[list[Value]]:
    return [[row[at] for row in table.rows] for at in range(len(table.columns))]
