"""A table as CSV, Markdown and LaTeX. Whatever a name holds, it stays text in each."""

import csv
import html
import io
import math
import re
from collections.abc import Iterator, Sequence

from facetasks.data.ingest.tables.csv_file import as_text
from facetasks.exhibits import MeanAndSd, Table, Value

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, either would be read as part of the \\ before it
    "*": "{*}",
    "±": r"$\pm$",
}


def written(value: Value) -> str:
    """On one line, with two decimals."""
    if isinstance(value, MeanAndSd):
        return f"{written(value.mean)} ± {written(value.sd)}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.2f}"
    return "" if value is None else " ".join(str(value).split())


def numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(row[at], int | float | MeanAndSd) for row in table.rows) for at in range(len(table.columns))]


def as_csv(table: Table) -> str:
    """Numbers keep all their digits."""
    text = io.StringIO()
    has_sd = [any(isinstance(row[at], MeanAndSd) for row in table.rows) for at in range(len(table.columns))]
    header: list[Value] = []
    for name, is_split in zip(table.columns, has_sd, strict=True):
        header += [name, f"{name}, SD"] if is_split else [name]

    def cells(row: Sequence[Value]) -> Iterator[Value]:
        for value, is_split in zip(row, has_sd, strict=True):
            yield from (value.mean, value.sd) if isinstance(value, MeanAndSd) else (value, None)[: 1 + is_split]

    csv.writer(text).writerows(map(as_text, line) for line in [header, *map(cells, table.rows)])
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def escaped(value: Value) -> str:
        return html.escape(re.sub(r"([\\`*_\[\]|~$])", r"\\\1", written(value)), quote=False)

    rule = ["--:" if numeric else "---" for numeric in numeric_columns(table)]
    return "".join(f"| {' | '.join(map(escaped, line))} |\n" for line in [table.columns, rule, *table.rows])


def as_plain_text(table: Table) -> str:
    lines = [list(map(written, line)) for line in [table.columns, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join([*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), table.note])


def as_latex(table: Table) -> str:
    head, *body = (
        " & ".join(written(value).translate(str.maketrans(LATEX)) for value in line) + r" \\"
        for line in [table.columns, *table.rows]
    )
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


FORMATS = {"csv": ("CSV", as_csv), "md": ("Markdown", as_markdown), "tex": ("LaTeX", as_latex)}
