"""A table as LaTeX that fits the page: cut into blocks of columns and of rows, with its caption below."""

import math
import string
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from facetasks.exhibits import Marked, Table, Value
from facetasks.report.html.table_text import MOST_LETTERS, blocks, caption, column_letters, numeric_columns, written

# About what the narrowest standard page, `article`, holds in \footnotesize. A block that is wider still is shrunk.
PAGE_LETTERS, PAGE_LINES = 100, 48
BOX_EM, BOX_LETTERS = 17, 28  # of a cell that wraps
BROAD_LETTERS = "mw=+<>@%&#±…"
ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"{}`",  # after ! or ?, it would make a ligature
    "[": "{[}",  # at the start of a row, either would be read as part of the \\ before it
    "*": "{*}",
    "±": r"$\pm$",
    "…": r"\dots{}",
}
ESCAPES |= {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "æ": r"\ae{}", "Æ": r"\AE{}"}
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
START = r"""% Needs \usepackage{graphicx}. \input it in the text, or in a table environment if it is short.
\begingroup\footnotesize\setlength{\tabcolsep}{3pt}\raggedright"""
SHRUNK_TO_FIT = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def as_latex(table: Table) -> str:
    letters, numeric = column_letters(table), numeric_columns(table)
    lines = [START]
    for columns in blocks(table, PAGE_LETTERS):
        head = [_heading(table.columns[at], letters[at], numeric[at]) for at in columns]
        alignment = "".join("r" if numeric[at] else "l" for at in columns)
        for rows in _pages([[row[at] for at in columns] for row in table.rows]):
            lines += [SHRUNK_TO_FIT, rf"\begin{{tabular}}{{{alignment}}}", r"\hline", _row(head), r"\hline"]
            lines += [_row([_cell(value) for value in row]) for row in rows]
            lines += [r"\hline", r"\end{tabular}}\par\medskip"]
    return "\n".join([*lines, _breakable(caption(table)) + r"\par\endgroup", ""])


def _pages(rows: list[list[Value]]) -> Iterator[list[list[Value]]]:
    """A tabular cannot break across pages."""
    page: list[list[Value]] = []
    used = 0
    for row in rows:
        height = max((_lines(written(value)) for value in row if isinstance(value, str)), default=1)
        if page and used + height > PAGE_LINES:
            yield page
            page, used = [], 0
        page.append(row)
        used += height
    yield page


def _lines(text: str) -> int:
    if len(text) <= MOST_LETTERS:
        return 1
    return max(len(textwrap.wrap(text, MOST_LETTERS)), math.ceil(_breadth(text) / BOX_LETTERS))


def _breadth(text: str) -> int:
    """At most this many small letters."""
    return sum(2 if c.isupper() or c in BROAD_LETTERS else 1 if c.isascii() else len("U+0000") + 1 for c in text)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading(text: str, letters: int, is_right: bool) -> str:
    if len(lines := textwrap.wrap(written(text), letters, break_on_hyphens=False)) < 2:
        return _escaped(written(text))
    stacked = r" \\ ".join(map(_escaped, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{'r' if is_right else 'l'}@{{}}}}{stacked}\end{{tabular}}"


def _cell(value: Value) -> str:
    text = written(value)
    if isinstance(value, Marked) and value.is_estimate:
        return r"$\sim$" + _escaped(text.removeprefix("~"))
    if isinstance(value, int | float) and text.startswith("-"):
        return "$-$" + text[1:]
    if len(text) <= MOST_LETTERS:
        return _escaped(text)
    return rf"\parbox[t]{{{BOX_EM}em}}{{\raggedright {_breakable(text)}\strut}}"


def _breakable(text: str) -> str:
    """A path or a hash has no place to break, so it may break anywhere."""
    words = ([word] if _breadth(word) <= BOX_LETTERS else textwrap.wrap(word, 4) for word in text.split())
    return " ".join(r"\allowbreak{}".join(map(_escaped, pieces)) for pieces in words)


def _escaped(text: str) -> str:
    return "".join(map(_letter, text)).replace("--", "-{}-")


def _letter(letter: str) -> str:
    if letter in ESCAPES or letter.isascii():
        return ESCAPES.get(letter, letter)
    apart = unicodedata.normalize("NFD", letter)
    if apart[0] in string.ascii_letters and apart[1:] in ACCENTS:
        return f"\\{ACCENTS[apart[1:]]}{{{apart[0]}}}"
    return rf"\ifdefined\Umathchar {letter}\else U+{ord(letter):04X}\fi{{}}"  # pdfLaTeX stops at most other letters
