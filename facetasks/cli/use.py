"""The commands that put a model to use."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import facetasks
from facetasks.cli.arguments import ModelName
from facetasks.report.console.next_steps import command, suggest
from facetasks.runtime.memory import keep_freed_memory

AllowCode = Annotated[
    list[str] | None, typer.Option(metavar="MODULE:CLASS", help="Let the model import and run this class.")
]
Landmarks = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="For gaze in whole photos: a landmark model, to find each head's pose."),
]
DetectorName = Annotated[
    str | None,
    typer.Option(metavar="NAME|FILE", help="yunet, cascade, or YuNet's ONNX file. [default: yunet, if it downloads]"),
]


def predict(
    model: ModelName,
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE|VIDEO|FOLDER...", help="Photos, videos, or crops of faces.")
    ],
    boxes: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="image, left, top, right, bottom.")] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="A .csv or .json file. [default: print]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="JSON instead of CSV.")] = False,
    draw: Annotated[str | None, typer.Option(metavar="FOLDER", help="Also draw the arrows or points.")] = None,
    landmarks: Landmarks = None,
    camera: Annotated[Path | None, typer.Option(metavar="FILE", help="With --landmarks: its calibration.")] = None,
    crop: Annotated[
        str | None,
        typer.Option(
            metavar="HOW",
            help="image: each is one face. box: use each box as it is. normalised: as MPIIFaceGaze is. "
            "[default: as the model was trained]",
        ),
    ] = None,
    detector: DetectorName = None,
    allow_code: AllowCode = None,
) -> None:
    """Predict for each face: angles in degrees, or points in its image's own pixels."""
    from facetasks.inference.outputs import PredictionFile

    target = PredictionFile(out, boxes) if out else None
    saved = facetasks.load_model(model, allow_code=allow_code or ()).saved
    finder = facetasks.load_model(landmarks, allow_code=allow_code or ()).saved if landmarks else None
    from facetasks.inference.cropping import Options
    from facetasks.inference.photos import find_photos
    from facetasks.inference.prediction_rows import PredictionRows

    keep_freed_memory()
    options = Options(crop=crop, landmarks=finder, camera=camera, detector=detector)
    rows = PredictionRows(saved, find_photos(images, boxes), options, draw)
    write = rows.write_json if as_json or str(out).lower().endswith(".json") else rows.write_csv
    if target is None:
        write(sys.stdout)
    else:
        target.write(write)
        print(f"Wrote {rows.count} faces to {out}.")
    export = f"look at the pictures in {draw}. To deploy the model: {command('export', model, '--onnx', 'model.onnx')}"
    suggest(export if draw else "add --draw FOLDER to see the answers on the images.", beside_data=target is None)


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
    suggest(f"load it with onnxruntime.InferenceSession({onnx!r})")
