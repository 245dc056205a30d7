"""A page of exhibits, as one HTML file with no script and no link to anything outside it."""

import base64
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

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


def left_out(name: str, error: Exception) -> Note:
    cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return Note(f"{name} could not be shown. {without_credentials(cause)[:400]}", missing=True)
