"""From raw files to the test faces' NME:

Our time is `train` from an empty cache, and then `evaluate`.
"""

import json
import tempfile

from benchmarks.timing import timed
from facetasks.training.device import Worker, resolve_precision
from facetasks.training.gpu import default_device

SPACE = "landmarks-quick"
LONGER = ["model.image_size=160", "train.epochs=9", "augment.colour=0.2"]
AS_IN_0_6 = ["model.frozen_stages=0", "model.flip_test=false", "train.epochs=4", "resources.ray_train=true"]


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


def compare(data):
    sides = {
        "Plain loop": lambda: plain(data),
        f"{SPACE} as release 0.6.0 had it": lambda: ours(data, *AS_IN_0_6),
        SPACE: lambda: ours(data),
        f"{SPACE} {' '.join(LONGER)}": lambda: ours(data, *LONGER),
    }
    if resolve_precision("auto", Worker(device=default_device())) == "bf16":
        sides["Plain loop with bf16 and channels_last"] = lambda: plain(data, "--tuned")
        sides[f"{SPACE} train.precision=fp32"] = lambda: ours(data, "train.precision=fp32")
    print("| | Test NME | Seconds | Speed-up |\n|---|---|---|---|")
    times = []
    for name, side in sides.items():
        seconds, score = side()
        times.append(seconds)
        print(f"| {name} | {score:.3f} | {seconds:.0f} | {times[0] / seconds:.2f}x |", flush=True)
