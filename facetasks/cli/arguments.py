"""The arguments that several commands take."""

from typing import Annotated

import typer

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A folder such as runs/landmarks/model, s3://, or models:/NAME/VERSION.")
]
SweepPath = Annotated[str, typer.Argument(metavar="SWEEP", help="<storage>/<name>, such as runs/demo.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
