"""CSV as spreadsheets and people save it: any of three separators, a title above the header, decimal commas."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from facetasks.data.ingest.text import open_text
from facetasks.errors import UserError

DELIMITERS = ",;\t"
MAX_TITLE_ROWS = 100
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234 may be a thousand, or one and a bit

CsvRow = tuple[int, list[str]]  # the line in the file, and its cells


class CsvFile:
    """Its rows are read anew for each pass, so that a large file is never held."""

    def __init__(self, path: Path, max_bytes: int, is_header: Callable[[list[str]], bool], wanted: str) -> None:
        self.path, self._max_bytes = path, max_bytes
        for delimiter in DELIMITERS:
            self.delimiter = delimiter
            for line, cells in islice(self._all_rows(), MAX_TITLE_ROWS):
                self.header_line, self.header = line, _as_header(cells)
                if is_header(self.header):
                    self.written_header = cells[: len(self.header)]  # in its own letter case
                    return
        first = next(self._all_rows(), None)
        found = f"It starts with {self.delimiter.join(first[1])[:80]!r}." if first else "It is empty."
        raise UserError(f"{path} has no header row with the columns {wanted}. {found}")

    def rows(self, problems: list[tuple[int, str]]) -> Iterator[CsvRow]:
        """The rows under the header, each as wide as it."""
        width = len(self.header)
        for line, cells in self._all_rows():
            # Files joined end to end repeat the header.
            is_header = cells[0].lower() == self.header[0] and _as_header(cells) == self.header
            if line <= self.header_line or is_header:
                continue
            if any(cells[width:]):
                problems.append((line, "more cells than the header has. Does a number hold a comma?"))
            else:
                yield line, cells[:width] + [""] * (width - len(cells))

    def has_decimal_commas(self, columns: Sequence[int]) -> bool:
        """Refuses the likes of 1,234 where no other number shows that the mark is a decimal one."""

        def cells() -> Iterable[CsvRow]:
            return ((line, [row[column] for column in columns]) for line, row in self.rows([]))

        commas = points = 0
        for text in ("".join(row) for _, row in cells()):
            commas, points = commas + ("," in text), points + ("." in text)
        decimal_commas = commas >= max(points, 1)
        if decimal_commas or (points and self.delimiter != ","):
            self._refuse_ambiguous(cells())
        return decimal_commas

    def _refuse_ambiguous(self, rows: Iterable[CsvRow]) -> None:
        # Between semicolons or tabs, three decimals are far likelier, unless other numbers are in the hundreds.
        doubtful, first = self.delimiter == ",", None
        for line, cells in rows:
            for text in cells:
                if GROUPED.fullmatch(text):
                    first = first or (line, text)
                elif "," in text or "." in text:
                    return
                doubtful |= text.isdecimal() and len(text) > 2
        if doubtful and first:
            raise UserError(
                f"{self.path}, row {first[0]}: {first[1]!r} may hold a thousands separator or a decimal mark. "
                "Save the numbers without thousands separators, or with four decimals."
            )

    def _all_rows(self) -> Iterator[CsvRow]:
        with open_text(self.path, self._max_bytes) as file:
            reader = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True)
            try:
                for row in reader:
                    if any(cells := [cell.strip() for cell in row]):
                        cells[0] = cells[0].lstrip("\ufeff")
                        yield reader.line_num, cells
            except csv.Error as error:
                raise UserError(
                    f"{self.path}, row {reader.line_num}: {error}. Is a quotation mark left open?"
                ) from None


def _as_header(cells: list[str]) -> list[str]:
    width = max((index for index, name in enumerate(cells) if name), default=0) + 1
    return [cell.lower() for cell in cells[:width]]


def parse_number(text: str, decimal_commas: bool, subject: str) -> float:
    if not text:
        raise ValueError(f"{subject} is empty")
    if decimal_commas and "." in text:
        raise ValueError(f"{subject}, {text!r}, has a point, though the file has decimal commas")
    plain = text.replace("\N{MINUS SIGN}", "-")
    try:
        value = float(plain.replace(",", ".") if decimal_commas else plain)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or "_" in text:
        raise ValueError(f"{subject}, {text[:40]!r}, is not a finite number")
    return value


def as_text(cell: object) -> object:
    """A spreadsheet would run a text that starts like a formula. A negative number stays a number."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
