"""Measure `predict` on whole photos and videos, with a 68-point MODEL that was trained on 300w.

boxes    the error from exact boxes, and from moved ones
finding  the faces that each detector finds in larger pictures, and their error
pose     the head's pose against nominal angles, and the normalised crop against MPIIFaceGaze's
video    frames a second and memory, beside a plain loop
"""

import argparse
import os
from pathlib import Path

import facetasks
from benchmarks.photos import boxes, finding, pose, video
from benchmarks.timing import hardware
from facetasks.inference.faces.detectors import YUNET, YUNET_REVISION
from facetasks.models.hub import hub_file

PARTS = {"boxes": boxes, "finding": finding, "pose": pose, "video": video}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("FACETASKS_TEST_DATA", "."),
        help="the folder that holds 300w, pointing04-photos and mpiifacegaze; by default $FACETASKS_TEST_DATA",
    )
    parser.add_argument("--yunet", help="its ONNX file, if it is not to be downloaded")
    options = parser.parse_args()
    options.data = options.data.absolute()
    options.yunet = os.environ["FACETASKS_DETECTOR"] = options.yunet or str(hub_file(*YUNET, YUNET_REVISION))
    print(hardware())
    for part in (PARTS[name] for name in options.parts or PARTS):
        print(f"\n{part.__doc__.splitlines()[0]}", flush=True)
        part.measure(facetasks.load_model(options.model), options)


if __name__ == "__main__":
    main()
