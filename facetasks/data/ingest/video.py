"""A video's frames, as upright RGB pixels. They count from 0, in the order in which they are decoded."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Image
from facetasks.data.limits import require_few_pixels

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
# The stated count is an estimate. A whole video that was trimmed, or whose rate varies, can be further off than this.
SLACK_FRAMES, SLACK_SHARE = 2, 0.01


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_video(path: Path, wanted: set[int] | None = None) -> Generator[tuple[int, Image], None, None]:
    """Each wanted frame, with its number. After the last that can be read, a ValueError says if some may be lost.

    It never seeks, which lands on the wrong frame in many files.
    """
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "0")  # our message names the file, and FFmpeg's do not
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    if not path.is_file():
        raise ValueError("there is no such video")
    video, count = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG), 0
    try:
        require_few_pixels(int(video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT)))
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        while video.grab():
            if wanted is None or count in wanted:
                is_read, pixels = video.retrieve()
                if not is_read:
                    break
                yield count, np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)
            count += 1
        if not count:
            raise ValueError("it is damaged, or is no video that OpenCV can read")
        if count < (stated := video.get(cv2.CAP_PROP_FRAME_COUNT)) * (1 - SLACK_SHARE) - SLACK_FRAMES:
            raise ValueError(f"it may be damaged: it states {stated:.0f} frames, and {count} can be read")
    finally:
        video.release()


def video_frames(path: Path, frames: Sequence[int]) -> Iterator[Image | str]:
    """A `Dataset.unpack`, for frames in rising order."""
    trouble, current = "it ends before that frame, or is damaged", None
    with closing(read_video(path, set(frames))) as video:
        for frame in frames:
            try:
                current = current if current and current[0] == frame else next(video, None)
            except ValueError as error:
                trouble, current = str(error), None
            yield current[1] if current else f"{path}: {trouble}"
