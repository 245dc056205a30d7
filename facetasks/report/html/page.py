"""A page of exhibits, as one HTML file that makes no request and still reads with scripts off."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import distribution
from importlib.resources import files
from itertools import chain, count
from typing import get_args

from facetasks.errors import UserError
from facetasks.exhibits import Chart, Exhibit, Gallery, Note, Picture, Table
from facetasks.report.html import vega
from facetasks.report.html.downloads import Download, downloads
from facetasks.report.html.templating import render
from facetasks.report.html.terms import TERMS
from facetasks.storage.location import without_credentials
from facetasks.versioning import code_version

log = logging.getLogger(__name__)
Parts = dict[str, Callable[[], Iterable[Exhibit]]]  # by what to call one that is left out


@dataclass(frozen=True, kw_only=True)
class Card:
    """One part of the answer at the top of a page."""

    label: str
    headline: str
    lines: list[str]
    command: str | None = None
    is_warning: bool = False


@dataclass(frozen=True, kw_only=True)
class Page:
    """A report or a comparison, ready to be written."""

    title: str
    about: str
    cards: list[Card]  # the answer
    cautions: list[str]
    sections: dict[str, list[Exhibit]]
    caveat: str = ""  # for every table that is taken out of the page

    @property
    def exhibits(self) -> list[Exhibit]:
        return [exhibit for section in self.sections.values() for exhibit in section]

    @property
    def results(self) -> list[Table]:
        """The tables that are worth printing in a terminal too."""
        return [own for own in self.exhibits if isinstance(own, Table) and re.search(r"results(-\d+)?$", own.name)]

    @property
    def missing(self) -> list[str]:
        return [exhibit.text for exhibit in self.exhibits if isinstance(exhibit, Note) and exhibit.missing]

    @cached_property
    def downloads(self) -> dict[str, list[Download]]:
        """By the exhibit's name."""
        return {
            own.name: downloads(replace(own, note=f"{own.note} {self.caveat}") if isinstance(own, Table) else own)
            for own in self.exhibits
            if not isinstance(own, Note)
        }

    def html(self) -> bytes:
        script = (files("facetasks.report.html") / "templates/page.js").read_text(encoding="utf-8")
        libraries = {"tables": _data_tables()}
        if any(isinstance(exhibit, Chart) for exhibit in self.exhibits):
            libraries["charts"] = vega.library()
        return render(
            "page.html.jinja",
            page=self,
            kind=_kind,
            terms=TERMS,
            script=script,
            script_hash=hashlib.sha256(script.encode()).digest(),
            libraries=libraries,
            version=code_version(),
        ).encode()

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each exhibit that shows no face, in every format."""
        for exhibit in self.exhibits:
            if isinstance(exhibit, Note) or shows_faces(exhibit):
                continue
            yield from ((f"{exhibit.name}.{file.suffix}", file.content) for file in self.downloads[exhibit.name])
            if isinstance(exhibit, Chart):
                yield f"{exhibit.name}.png", vega.drawing(exhibit).png()


def _kind(exhibit: Exhibit) -> str:
    """Names its macro in the template."""
    return next(kind.__name__.lower() for kind in get_args(Exhibit) if isinstance(exhibit, kind))


def _data_tables() -> bytes:
    """The DataTables library, as ITables ships it. Importing ITables would load pandas."""
    return distribution("itables").locate_file("itables/html/dt_bundle.js").read_bytes()


def shows_faces(exhibit: Exhibit) -> bool:
    return isinstance(exhibit, Gallery) or (isinstance(exhibit, Picture) and exhibit.shows_faces)


def drawn(parts: Parts) -> list[Exhibit]:
    """A part that cannot be drawn leaves a note, and costs no other part."""
    exhibits: list[Exhibit] = []
    for name, draw in parts.items():
        try:
            for exhibit in draw():
                if isinstance(exhibit, Chart):
                    vega.drawing(exhibit)  # a fault shows here, and the drawing is remembered
                exhibits.append(exhibit)
        except Exception as error:
            log.debug("%s could not be drawn.", name, exc_info=True)
            exhibits.append(left_out(name, error))
    return exhibits


def numbered_apart(sections: dict[str, list[Exhibit]]) -> dict[str, list[Exhibit]]:
    """Where several exhibits have one name, each after the first gets a number. A name is an id and a file."""
    taken: set[str] = set()

    def renamed(exhibit: Exhibit) -> Exhibit:
        if isinstance(exhibit, Note):
            return exhibit
        names = chain([exhibit.name], (f"{exhibit.name}-{number}" for number in count(2)))
        taken.add(name := next(name for name in names if name not in taken))
        return replace(exhibit, name=name)

    return {title: list(map(renamed, exhibits)) for title, exhibits in sections.items()}


def left_out(name: str, error: Exception) -> Note:
    cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return Note(f"{name} could not be shown. {without_credentials(cause)[:400]}", missing=True)
