"""The commands that put a model to use."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import facetasks
from facetasks.cli.arguments import ModelName
from facetasks.runtime.memory import keep_freed_memory

AllowCode = Annotated[
    list[str] | None, typer.Option(metavar="MODULE:CLASS", help="Let the model import and run this class.")
]


def predict(
    model: ModelName,
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE|FOLDER...", help="Face crops, or photos with --boxes.")
    ],
    boxes: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="image, left, top, right, bottom.")] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="A .csv or .json file. [default: print]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="JSON instead of CSV.")] = False,
    draw: Annotated[str | None, typer.Option(metavar="FOLDER", help="Also draw the arrows or points.")] = None,
    allow_code: AllowCode = None,
) -> None:
    """Predict for each face: angles in degrees, or points in its image's own pixels."""
    from facetasks.inference.outputs import PredictionFile

    target = PredictionFile(out, boxes) if out else None
    saved = facetasks.load_model(model, allow_code=allow_code or ()).saved
    from facetasks.inference.photos import find_photos
    from facetasks.inference.prediction_rows import find_answers

    keep_freed_memory()
    found = find_answers(saved, find_photos(images, boxes), draw)  # Model.predict would import pandas, slowly
    text = found.as_json() if as_json or str(out).lower().endswith(".json") else found.as_csv()
    if target is None:
        sys.stdout.write(text)
        return
    target.write(text.encode(errors="replace"))
    print(f"Wrote {len(found.images)} faces to {out}.")


def export(
    model: ModelName,
    onnx: Annotated[str, typer.Option(metavar="FILE", help="The file to write.")],
    allow_code: AllowCode = None,
) -> None:
    """Write a model as one ONNX graph, from uint8 crops to degrees or pixels."""
    loaded = facetasks.load_model(model, allow_code=allow_code or ())
    loaded.export_onnx(onnx)
    size = loaded.saved.recipe.model.image_size
    print(f"Wrote {onnx}. Its input `crops` is uint8 RGB, (batch, {size}, {size}, 3); its output is `answers`.")
