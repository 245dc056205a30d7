"""Time `landmarks-quick` from a raw 300W folder to its test NME, beside a plain PIPNet loop.

usage: python -m benchmarks.quick [300W]
The folder's default is $FACETASKS_TEST_DATA/300w. Our time is `train` from an empty cache, and then `evaluate`.
The ResNet-18 weights are downloaded first, outside the timing.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import hardware, timed
from facetasks.models.weights import starting_weights
from facetasks.search.space.space import load_space
from facetasks.training.device import Worker, resolve_precision
from facetasks.training.gpu import default_device

SPACE = "landmarks-quick"
LONGER = ["model.image_size=128", "train.epochs=5"]


def ours(data, *overrides):
    with tempfile.TemporaryDirectory() as folder:
        environment = {"FACETASKS_CACHE": f"{folder}/cache"}
        train = ["train", SPACE, f"data={data}", f"storage={folder}", *overrides]
        training, _ = timed("facetasks", *train, environment=environment)
        scoring, output = timed(
            "facetasks", "evaluate", f"{folder}/{SPACE}/model", data, "--json", environment=environment
        )
    return training + scoring, json.loads(output)["score"]


def plain(data, *options):
    seconds, output = timed("benchmarks.plain.landmarks", data, *options)
    return seconds, float(output)


def main(data=None):
    data = Path(data or f"{os.environ.get('FACETASKS_TEST_DATA')}/300w")
    if not data.is_dir():
        print("Not measured: name a 300W folder, or set FACETASKS_TEST_DATA.")
        return
    space = load_space(SPACE)
    starting_weights(space.task, space.base.recipe)
    sides = {
        "Plain loop": lambda: plain(data),
        SPACE: lambda: ours(data),
        f"{SPACE} {' '.join(LONGER)}": lambda: ours(data, *LONGER),
    }
    if resolve_precision("auto", Worker(device=default_device())) == "bf16":
        sides["Plain loop with bf16 and channels_last"] = lambda: plain(data, "--tuned")
        sides[f"{SPACE} train.precision=fp32"] = lambda: ours(data, "train.precision=fp32")
    print(f"{hardware()}\n| | Test NME | Seconds | Speed-up |\n|---|---|---|---|")
    times = []
    for name, side in sides.items():
        seconds, score = side()
        times.append(seconds)
        print(f"| {name} | {score:.3f} | {seconds:.0f} | {times[0] / seconds:.2f}x |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
