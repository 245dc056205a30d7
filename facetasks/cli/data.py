"""The commands that take a raw dataset, and the options for reading one."""

import json
import sys
from typing import Annotated, Any

import typer

from facetasks import api
from facetasks.cli.arguments import AsJson, ModelName
from facetasks.runtime.memory import keep_freed_memory

FormatName = Annotated[str | None, typer.Option(metavar="NAME", help="Told from the layout unless given.")]
Convention = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of gaze labels: rotation-only or rotation-and-scaling.")
]
Units = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of your own table: degrees, radians; pixels, pixels-from-1, fractions."),
]
SchemeName = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="Of landmarks: ibug-68, wflw-98, cofw-29, or a YAML file.")
]
SampleLists = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="For raw MPIIFaceGaze: MPIIGaze's lists of 3,000 rows a person.")
]
Undistort = Annotated[bool, typer.Option("--undistort", help="For raw MPIIFaceGaze: remove the lens's distortion.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out, and list, rows with a bad label or image.")]


def prepare(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="The dataset's folder or label file: a path or s3://.")],
    out: Annotated[str, typer.Option(metavar="STORE", help="Where to write the store.")],
    size: Annotated[
        int | None,
        typer.Option(min=16, max=1024, help="Pixels across a face. [default: 224 gaze, 256 landmarks]"),
    ] = None,
    format: FormatName = None,
    convention: Convention = None,
    units: Units = None,
    scheme: SchemeName = None,
    sample_lists: SampleLists = None,
    undistort: Undistort = False,
    skip_bad: SkipBad = False,
) -> None:
    """Decode and crop a dataset once, into a store."""
    from facetasks.report.console.datasets import describe_store

    print(*describe_store(api.prepare(source, out, size, **_read_options(context.params)), out), sep="\n")


def evaluate(
    context: typer.Context,
    model: ModelName,
    data: Annotated[str, typer.Argument(help="A store or a dataset.")],
    as_json: AsJson = False,
    format: FormatName = None,
    convention: Convention = None,
    units: Units = None,
    scheme: SchemeName = None,
    sample_lists: SampleLists = None,
    undistort: Undistort = False,
    skip_bad: SkipBad = False,
) -> None:
    """Score a model on a dataset's test faces, or on all its faces if it has no test split."""
    from facetasks.report.console.datasets import describe_evaluation, evaluation_warnings

    keep_freed_memory()
    result = api.load_model(model).evaluate(data, **_read_options(context.params))
    print(json.dumps(result) if as_json else "\n".join(describe_evaluation(result)))
    for warning in evaluation_warnings(result):
        print(warning, file=sys.stderr if as_json else sys.stdout)


def _read_options(options: dict[str, Any]) -> dict[str, Any]:
    from facetasks.config import ReadSettings

    return {name: options[name] for name in ReadSettings.model_fields}
