"""A video, from command to CSV:

Test faces drift and grow over a still backdrop, with a cut to another person every 100 frames. The plain loop runs
YuNet on each frame, and then the network once, or twice with the box redone in between.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks.photos.faces import backdrop, held_out_faces, nme, paste, points_of
from benchmarks.timing import timed

VIDEOS = [((640, 480), 100), ((640, 480), 1500), ((1280, 720), 800)]
SHOT_FRAMES = 100


def write_video(file, data, size, frames):
    """Returns each frame's true points."""
    labels, photos = held_out_faces(data)
    rng, truth = np.random.default_rng(0), []
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for frame in range(frames):
        if not frame % SHOT_FRAMES:
            face, behind = rng.integers(len(photos)), backdrop(data, rng, size)
        picture, photo = behind.copy(), photos[face]
        scale = size[1] / photo.shape[0] * (0.6 + 0.1 * np.sin(frame / 23))
        room = np.array(size) - np.ceil(np.array(photo.shape[1::-1]) * scale)
        corner = (room * (0.5 + 0.3 * np.sin(frame / np.array([17, 29])))).astype(int)
        truth.append(paste(picture, photo, scale, corner)(labels.label[face]))
        writer.write(picture[..., ::-1])
    writer.release()
    return np.array(truth)


def error(file, truth):
    """Of each frame's best row, and how many frames have one."""
    table = pd.read_csv(file)
    best = pd.Series(nme(points_of(table), truth[table["frame"]])).groupby(table["frame"]).min()
    return f"{best.mean():.2f} ({len(best)})"


def peak_memory(*arguments):
    child = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL)
    return os.wait4(child.pid, 0)[2].ru_maxrss / 1024


def measure(model, options):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(f"| Video | | Seconds | Frames a second | Ours is faster by | NME (frames with a face) |\n|{'---|' * 6}")
    with tempfile.TemporaryDirectory() as folder:
        video, out = Path(folder, "video.mp4"), Path(folder, "out.csv")
        commands = {"predict": ["facetasks", "predict", options.model, video, "--out", out]}
        for passes in (1, 2):
            commands[f"Plain, {passes} a face"] = [
                "benchmarks.plain.video",
                options.model,
                options.yunet,
                video,
                out,
                passes,
            ]
        for size, frames in VIDEOS:
            truth, ours = write_video(video, options.data, size, frames), None
            for name, command in commands.items():
                out.unlink(missing_ok=True)
                seconds = timed(*command)[0]
                ours = ours or seconds
                speed = f"{seconds:.1f} | {frames / seconds:.0f} | {seconds / ours:.2f}x"
                print(f"| {size[0]}x{size[1]}, {frames} frames | {name} | {speed} | {error(out, truth)} |", flush=True)
        for frames in (500, 4000):
            out.unlink()
            write_video(video, options.data, (640, 480), frames)
            print(f"Peak memory for {frames} frames: {peak_memory(*commands['predict']):.0f} MiB", flush=True)
