"""A page of exhibits, as one HTML file with no script and no link to anything outside it."""

import base64
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count

import jinja2

from facetasks.errors import UserError
from facetasks.exhibits import Exhibit, Note, Picture, Table
from facetasks.exhibits.plotting import house_style
from facetasks.report.html import table_text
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
    is_warning: bool = False


@dataclass(frozen=True, kw_only=True)
class Page:
    """A report or a comparison, ready to be written."""

    title: str
    about: str
    cards: list[Card]  # the answer
    cautions: list[str]
    sections: dict[str, list[Exhibit]]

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

    def html(self) -> bytes:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("facetasks.report.html", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
        templates.tests["table"] = lambda exhibit: isinstance(exhibit, Table)
        templates.tests["picture"] = lambda exhibit: isinstance(exhibit, Picture)
        template = templates.get_template("page.html.jinja")
        return template.render(page=self, text=table_text, version=code_version()).encode()

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each table in every format, and each figure that shows no face."""
        for exhibit in self.exhibits:
            if isinstance(exhibit, Table):
                for suffix, (_, convert) in table_text.FORMATS.items():
                    yield f"{exhibit.name}.{suffix}", convert(exhibit).encode()
            elif isinstance(exhibit, Picture) and not exhibit.shows_faces:
                yield f"{exhibit.name}.png", exhibit.png


def drawn(parts: Parts) -> list[Exhibit]:
    """A part that cannot be drawn leaves a note, and costs no other part."""
    exhibits: list[Exhibit] = []
    for name, draw in parts.items():
        try:
            with house_style():
                exhibits += draw()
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
