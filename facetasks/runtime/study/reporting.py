"""Gather what a study's report shows from its steps."""

from functools import partial
from numbers import Real
from typing import Any

from facetasks.catalog import benchmark_of
from facetasks.errors import UserError
from facetasks.models.card import find_model
from facetasks.report.html.across import study_page as pages
from facetasks.report.html.page import Page
from facetasks.report.html.table_text import as_plain_text
from facetasks.report.names import data_name, short_path
from facetasks.results.study import StudyState
from facetasks.runtime.study.parts import Part
from facetasks.runtime.study.step import Step
from facetasks.runtime.study.steps import Steps
from facetasks.search.setup import Setup


def check_parts(parts: dict[str, Part], runner: Steps) -> None:
    """Before the training, since a mistake here would show only after it."""
    for title, part in parts.items():
        for method, scores in (part.published or {}).items():
            if not (isinstance(scores, dict) and all(isinstance(score, Real) for score in scores.values())):
                raise UserError(f"{title}: `published` should give {method} a number for each dataset's name.")
        for step in part.steps if part.figures else ():
            names = pages.figure_names(runner.task_of(step))
            for word in part.figures or ():
                if not any(pages.is_named_by(name, word) for name in names):
                    raise UserError(f"{title}: no figure has `{word}` in its name. There are: {'; '.join(names)}.")


def draw_study(
    study: StudyState, steps: list[Step], parts: dict[str, Part], runner: Steps, data_names: dict[str, str]
) -> Page:
    """Its tables are printed as well."""

    def name_of(setup: Setup) -> str:
        return data_names.get(str(setup.run.data)) or data_name(str(setup.run.data))

    sources = {}
    for step, state in zip(steps, study.steps, strict=True):
        about: dict[str, Any] = {}
        if setup := runner.setups.get(step):
            about = {"data_name": name_of(setup), "store": setup.store}
        if setup and step.kind == "sweep":
            is_known = benchmark_of(setup.task, setup.store.manifest) is not None
            about |= {"published_as": setup.published_as, "is_like_a_benchmark": is_known}
        if state.evaluation:
            model = step.source.path if isinstance(step.source, Step) else step.source
            origin = (
                name_of(runner.setups[step.source])
                if isinstance(step.source, Step)
                else f"the data of {short_path(model)}"
            )
            about |= {
                "model_card": find_model(model)[1],
                "trained_on": origin,
                "model_name": getattr(step.source, "name", model),
            }
        sources[step] = pages.Source(state=state, **about)
    sections: dict[str, pages.Section] = {}
    for title, part in parts.items():
        own = [sources[step] for step in part.steps]
        if part.figures is None:
            sections[title] = partial(pages.table_section, own, part.published, part.plot)
        else:
            sections[title] = partial(pages.figures_section, own, part.figures)
    sweeps = [setup for step, setup in runner.setups.items() if step.kind == "sweep"]
    warnings = [warning for setup in sweeps for warning in setup.protocol_warnings()]
    page = pages.study_page(study, list(sources.values()), sections, runner.common, warnings)
    for title, exhibits in page.sections.items():
        for table in (table for table in page.results if table in exhibits):
            print(f"\n{title}\n{as_plain_text(table)}")
    return page
