"""The templates, in which every value is escaped."""

import base64
from functools import cache
from typing import Any

import jinja2

from facetasks.exhibits.charts import clipped
from facetasks.report.html import table_text, vega


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("facetasks.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters |= {"written": table_text.written, "clipped": clipped}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # a tooltip keeps its fields' order
    environment.globals |= {"text": table_text, "drawing": vega.drawing}
    return environment
