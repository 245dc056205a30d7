"""Measure `gaze-quick` and `landmarks-quick` on real people. All three parts take about 90 minutes on 2 cores.

recipe     gaze-quick beside the `gaze` space's base configuration: error against training time
search     a LOPO search of 16 configurations, from command to answer, beside a plain script
landmarks  from raw 300W files to the test faces' NME, beside a plain loop
"""

import argparse
import os
from pathlib import Path

from benchmarks.quick import landmarks, recipe, search
from benchmarks.quick.people import DATASETS
from benchmarks.timing import hardware
from facetasks.models.weights import starting_weights
from facetasks.search.space.space import load_space

PARTS = {"recipe": (recipe, DATASETS), "search": (search, DATASETS), "landmarks": (landmarks, ["300w"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("FACETASKS_TEST_DATA", "."),
        help="the folder that holds pointing04, ut-eyes and 300w; by default $FACETASKS_TEST_DATA",
    )
    options = parser.parse_args()
    space = load_space("gaze-quick")
    starting_weights(space.task, space.base.recipe)  # downloaded outside the timing
    print(hardware())
    for part, names in (PARTS[name] for name in options.parts or PARTS):
        for data in (options.data / name for name in names):
            print(f"\n{part.__doc__.splitlines()[0]} {data.name}", flush=True)
            if data.is_dir():
                part.compare(data.absolute())
            else:
                print(f"Not measured: there is no folder {data}.")


if __name__ == "__main__":
    main()
