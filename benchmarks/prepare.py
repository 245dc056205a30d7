"""Time `prepare` beside a plain read, crop and resize loop, and follow its time and memory as a dataset grows.

usage: python -m benchmarks.prepare [speed] [memory] [growth] [--faces N]
The photos are generated, in a temporary folder. `memory` writes a store of 7 GB there. Memory is read from /proc.
"""

import argparse
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from facetasks import catalog
from facetasks.data.threads import cores
from facetasks.landmarks.settings import LandmarkRead

ROUNDS, PHOTOS, SIZE = 5, 128, 256
# Width, height, the face's side, and the file type.
SPEED_CASES = [(2000, 1500, 300, "jpg"), (2000, 1500, 700, "jpg"), (4000, 3000, 1400, "jpg"), (2000, 1500, 700, "png")]
SCHEME = "points: 5\nmirror: [[0, 1], [3, 4]]\nnormaliser: [0, 1]\n"
POINTS = np.array([[0.3, 0.35], [0.7, 0.35], [0.5, 0.55], [0.35, 0.75], [0.65, 0.75]])
IN_PIXELS = LandmarkRead(units="pixels")


def photo(rng, width, height):
    """Detail at every scale, and grain: about 2 bits a pixel as a JPEG, like a camera's."""
    image = cv2.resize(rng.integers(200, size=(12, 16, 3), dtype=np.uint8), (width, height))
    detail = cv2.resize(rng.integers(40, size=(height // 6, width // 6, 3), dtype=np.uint8), (width, height))
    return image + detail + rng.integers(12, size=(height, width, 1), dtype=np.uint8)


def write_photos(folder, width, height, face, suffix):
    rng = np.random.default_rng(0)
    image = photo(rng, width, height)
    lines = ["image,left,top,right,bottom," + ",".join(f"x{i},y{i}" for i in range(len(POINTS)))]
    boxes = {}
    for index in range(PHOTOS if suffix == "jpg" and width < 3000 else PHOTOS // 3):
        path = folder / f"{index}.{suffix}"
        cv2.imwrite(str(path), np.roll(image, index * 37, 1), [cv2.IMWRITE_JPEG_QUALITY, 90] * (suffix == "jpg"))
        corner = rng.integers([width - face, height - face])
        boxes[path] = [*corner, *(corner + face)]
        lines.append(",".join(map(str, [path.name, *boxes[path], *(corner + POINTS * face).ravel()])))
    (folder / "faces.csv").write_text("\n".join(lines))
    (folder / "scheme.yaml").write_text(SCHEME)
    return boxes


def plain_loop(boxes, out):
    crops = []
    for path, (left, top, right, bottom) in boxes.items():
        image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        crops.append(cv2.resize(image[top:bottom, left:right], (SIZE, SIZE), interpolation=cv2.INTER_AREA))
    np.save(out, np.stack(crops))


def seconds(function, *arguments, **options):
    """On the clock, and of CPU time."""
    start, cpu = time.perf_counter(), time.process_time()
    function(*arguments, **options)
    return time.perf_counter() - start, time.process_time() - cpu


def speed(scratch, _):
    print(f"| Photos | Face | Plain loop | prepare | Speed-up | Cores busy |\n|{'---|' * 6}")
    for width, height, face, suffix in SPEED_CASES:
        (folder := scratch / "photos").mkdir()
        boxes = write_photos(folder, width, height, face, suffix)
        rounds = [
            (
                seconds(plain_loop, boxes, scratch / "plain.npy"),
                seconds(catalog.prepare, str(folder), str(scratch / "store"), SIZE, read=IN_PIXELS),
            )
            for _ in range(ROUNDS)
        ]
        (plain, _), (ours, cpu) = np.min(rounds, axis=0) * 1000 / len(boxes)
        times = f"{plain:.1f} ms | {ours:.1f} ms | {plain / ours:.1f}x | {cpu / ours:.1f}"
        print(f"| {width}x{height} {suffix} | {face} px | {times} |")
        shutil.rmtree(folder)


def write_gazehub(folder, faces, side):
    """A distinct image for each face, of 15 people."""
    rng = np.random.default_rng(0)
    (folder / "Label").mkdir(parents=True)
    for person in (f"p{number:02}" for number in range(15)):
        (folder / "Image" / person / "face").mkdir(parents=True)
        lines = ["Face 2DGaze"]
        for name in (f"{person}/face/{index}.jpg" for index in range(faces // 15)):
            image = cv2.resize(rng.integers(256, size=(16, 16, 3), dtype=np.uint8), (side, side))
            cv2.imwrite(str(folder / "Image" / name), image, [cv2.IMWRITE_JPEG_QUALITY, 60])
            lines.append(f"{name} {rng.uniform(-0.3, 0.3)},{rng.uniform(-0.3, 0.3)}")
        (folder / "Label" / f"{person}.label").write_text("\n".join(lines))


def measure_command(scratch, faces, size):
    """A table row: the command's time, and its peak memory less mapped files."""
    write_gazehub(folder := scratch / "faces", faces, size)
    command = [sys.executable, "-m", "facetasks", "prepare", folder, "--out", scratch / "store", "--size", str(size)]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            own = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(own[1]) if own else 0)
            time.sleep(0.02)
    took = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"prepare exited with {process.returncode}")
    print(f"| {faces:,} | {size} px | {took:.1f} s | {1e6 * took / faces:.0f} us | {peak / 1000:.0f} MB |", flush=True)
    shutil.rmtree(folder)
    shutil.rmtree(scratch / "store")


def memory(scratch, faces):
    print(f"| Faces | Crop | Time | A face | Peak memory |\n|{'---|' * 5}")
    measure_command(scratch, faces, 224)


def growth(scratch, faces):
    print(f"| Faces | Crop | Time | A face | Peak memory |\n|{'---|' * 5}")
    for count in (faces, 10 * faces):
        measure_command(scratch, count, 32)


def main():
    parts = {part.__name__: part for part in (speed, memory, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--faces", type=int, default=45_000)
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    print(f"{cores()} cores, OpenCV {cv2.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FACETASKS_CACHE"] = f"{scratch}/cache"
        for name in arguments.parts:
            parts[name](Path(scratch), arguments.faces)


if __name__ == "__main__":
    main()
