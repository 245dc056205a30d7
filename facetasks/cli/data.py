"""The commands that take a raw dataset, and the options for reading one."""

import inspect
import json
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import facetasks
from facetasks.cli.arguments import AsJson, complete_path
from facetasks.cli.use import AllowCode, DetectorName, Landmarks
from facetasks.errors import UserError
from facetasks.report.console.next_steps import after_model, after_store, command, suggest
from facetasks.runtime.memory import keep_freed_memory

FLAGS_GIVEN = "facetasks.read"  # a key of the context's `meta`
OwnOptions = Annotated[
    list[str] | None, typer.Option("--read", metavar="NAME=VALUE", help="A read option of your own task.")
]


class ReadingCommand(TyperCommand):
    """Takes the bundled tasks' read options too. They are added only once it is chosen, so others start at once."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.params = list({option.name: option for option in (*self.params, *_read_flags())}.values())
        return super().parse_args(ctx, args)


def _read_flags() -> list[Any]:
    from facetasks.catalog import BundledRead

    def note(context: typer.Context, option: typer.CallbackParam, value: Any) -> None:
        if value:
            context.meta.setdefault(FLAGS_GIVEN, {})[option.name] = value

    def holder() -> None:
        """Typer makes options only from a function's signature."""

    parameters = []
    for name, flag in BundledRead.flags().items():
        spelt = f"--{name.replace('_', '-')}"
        option = typer.Option(spelt, metavar=flag.metavar, help=flag.help, callback=note, expose_value=False)
        kind, default = (str | None, None) if flag.metavar else (bool, False)
        annotation = Annotated[kind, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    holder.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command()(holder)
    return typer.main.get_command(app).params


def prepare(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="The dataset's folder or label file: a path or s3://.")],
    out: Annotated[str, typer.Option(metavar="STORE", help="Where to write the store.")],
    size: Annotated[
        int | None, typer.Option(min=16, max=1024, help="Pixels across a face. [default: the task's own]")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="MODULE:CLASS", help="Your own task. [default: told from the layout]")
    ] = None,
    landmarks: Landmarks = None,
    detector: DetectorName = None,
    read: OwnOptions = None,
) -> None:
    """Decode and crop a dataset once, into a store."""
    from facetasks.catalog import task_named
    from facetasks.report.console.datasets import describe_store

    store = facetasks.prepare(source, out, size, task, landmarks, detector, **_read_options(context, read))
    print(*describe_store(store, task_named(task or store.manifest.task), out), sep="\n")
    suggest(after_store(store.manifest.task, out))


def evaluate(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL|SWEEP",
            help="A sweep with no model is scored by its winner's fits.",
            autocompletion=complete_path,
        ),
    ],
    data: Annotated[str, typer.Argument(help="A store or a dataset.")],
    as_json: AsJson = False,
    allow_code: AllowCode = None,
    read: OwnOptions = None,
) -> None:
    """Score a model on a dataset's test faces, or on all its faces if it has no test split."""
    from facetasks.report.console.datasets import describe_evaluation, evaluation_warnings

    options = _read_options(context, read)
    keep_freed_memory()
    result = facetasks.evaluate(model, data, allow_code or (), **options)
    print(json.dumps(result) if as_json else "\n".join(describe_evaluation(result)))
    for warning in evaluation_warnings(result):
        print(warning, file=sys.stderr if as_json else sys.stdout)
    is_sweep = "fits" in result
    suggest(f"train its winner on everyone: {command('train', model)}" if is_sweep else after_model(model), as_json)


def _read_options(context: typer.Context, own: list[str] | None) -> dict[str, Any]:
    from facetasks.search.space.space_file import parse_overrides

    options = {key.removeprefix("read.").replace("-", "_"): value for key, value in parse_overrides(own or []).items()}
    if taken := options.keys() & context.params.keys():
        raise UserError(f"--read {min(taken)} is an argument of the command, not a read option.")
    return options | context.meta.get(FLAGS_GIVEN, {})
