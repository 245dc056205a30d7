"""Raw EYEDIAP, to GazeHub's protocol: every 15th frame of the screen sessions, normalised here."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, Findings, Format, Sample
from facetasks.data.ingest.files import child, entries
from facetasks.data.ingest.text import numbers, read_lines
from facetasks.data.ingest.video import video_frames
from facetasks.errors import UserError
from facetasks.gaze.formats.checks import gaze_dataset
from facetasks.gaze.geometry import ROTATION_ONLY
from facetasks.gaze.normalise import CROP_RULE, Camera, normalise
from facetasks.gaze.settings import GazeRead
from facetasks.task import Floats

SESSION = r"(\d+)_[AB]_(DS|CS|FT)_[SM]"
EVERY, MAX_FRAME, MM_PER_METRE = 15, 10**6, 1000
COUNTS = {"people": 14, "train": 16_674}
# The fields to read, counting the frame number as 0.
TRACKS = {"head_pose.txt": slice(1, 13), "eye_tracking.txt": slice(13, 19), "screen_coordinates.txt": slice(3, 6)}

Track = dict[int, Floats | None]  # by frame: its vectors, or None for a bad line. A lost frame is absent.


@dataclass(frozen=True)
class CameraRig:
    """An EYEDIAP session's camera, its image size, and its pose in the world."""

    camera: Camera
    size: tuple[int, int]
    rotation: Floats  # from the camera's axes to the world's
    position: Floats


def sessions(root: Path) -> list[Path]:
    inside = entries(child(root, "Data"), SESSION) or entries(root, SESSION)
    itself = [root] if re.fullmatch(SESSION, root.name, re.IGNORECASE) else []
    # The download also has a folder of annotations with the sessions' names.
    return inside or itself if any(entries(path, r"rgb_vga.*|head_pose\.txt") for path in inside or itself) else []


def read(root: Path, settings: GazeRead) -> Dataset:
    found, convention = Findings(), settings.convention or ROTATION_ONLY
    for folder in sessions(root):
        if "_FT_" in folder.name.upper():
            found.skipped["sessions with a floating target"] += 1
            continue
        try:
            _read_session(folder, convention, found)
        except UserError as error:
            found.problems.append(str(error))
    return gaze_dataset(
        found,
        format=FORMAT.name,
        convention=convention,
        crop_rule=CROP_RULE,
        unpack=video_frames,
        sequential=True,
        official=COUNTS,
    )


def _read_session(folder: Path, convention: str, found: Findings) -> None:
    calibration = _calibration(child(folder, "rgb_vga_calibration.txt"))
    tracks, lengths = zip(*(_track(child(folder, name), part, found) for name, part in TRACKS.items()), strict=True)
    video, person = child(folder, "rgb_vga.mov"), f"p{int(folder.name.split('_')[0])}"
    if not video.is_file():
        raise UserError(f"{video}: there is no such video")
    length = max(lengths)
    found.skipped[f"frames between every {EVERY}th"] += length - len(range(0, length, EVERY))
    for frame in range(0, length, EVERY):
        if not all(frame in track for track in tracks):
            found.skipped["frames where tracking was lost"] += 1
            continue
        pose, eyes, target = (track[frame] for track in tracks)
        if pose is None or eyes is None or target is None:
            continue
        with found.at(origin := f"{folder}, frame {frame}"):
            to_camera = calibration.rotation.T
            centre = to_camera @ ((eyes.mean(axis=0) + pose[3]) / 2 - calibration.position)
            view, gaze = normalise(  # the target is in the camera's frame already
                calibration.camera, to_camera @ pose[:3], centre * MM_PER_METRE, target[0] * MM_PER_METRE, convention
            )
            sample = Sample(
                image=video,
                frame=frame,
                name=f"{person}/{folder.name}/{frame}",
                origin=origin,
                group=person,
                label=gaze,
                view=view,
                stated_size=calibration.size,
            )
            found.add(sample)


def _fields(line: str) -> list[str]:
    separator = next((mark for mark in ";\t" if mark in line), ",")  # a spreadsheet may have changed it
    return [field.strip(' "').replace(",", ".") for field in line.rstrip(separator).split(separator)]


def _track(file: Path, part: slice, found: Findings) -> tuple[Track, int]:
    """The protocol's frames, and how many frames there are in all."""
    track: Track = {}
    length = 0
    for number, line in read_lines(file):
        fields = _fields(line)
        if not any(fields) or (not length and not re.fullmatch(r"\d+(\.0*)?", fields[0])):
            continue  # an empty row, or the header
        with found.at(f"{file}:{number}"):
            (index,) = numbers(fields[:1], 1, "the frame number")
            if index % 1 or not 0 <= index < MAX_FRAME:
                raise ValueError(f"the frame number {fields[0]} should be whole and under {MAX_FRAME:,}")
            frame, wanted = int(index), fields[part]
            length = max(length, frame + 1)
            if frame % EVERY or len(fields) < part.stop or not all(wanted):
                continue
            if frame in track:
                raise ValueError(f"frame {frame} is listed twice")
            track[frame] = None
            vectors = track[frame] = np.reshape(numbers(wanted, len(wanted), "the line"), (-1, 3))
            if not vectors.any(axis=1).all():
                del track[frame]
    if not length:
        raise UserError(f"{file}: has no line that starts with a frame number")
    return track, length


def _calibration(file: Path) -> CameraRig:
    sections: dict[str, list[str]] = {}
    current: list[str] = []
    for _, line in read_lines(file):
        if heading := re.fullmatch(r"\[\s*(\w+)\s*\][;,\s]*", line):
            current = sections.setdefault(heading[1].lower(), [])
        else:
            current += filter(None, _fields(line))

    def section(name: str, count: int) -> Floats:
        return np.array(numbers(sections.get(name.lower(), []), count, f"[{name}]"))

    try:
        width, height = map(int, section("resolution", 2))
        camera = Camera(section("intrinsics", 9).reshape(3, 3))
        return CameraRig(camera, (width, height), section("R", 9).reshape(3, 3), section("T", 3))
    except ValueError as error:
        raise UserError(f"{file}: {error}") from None


FORMAT = Format(
    name="eyediap",
    layout="Data/<person>_<A|B>_<DS|CS|FT>_<S|M>/rgb_vga.mov, with its tracking files",
    detect=lambda root: bool(sessions(root)),
    read=read,
    options=("convention",),
    parts=("annotations", "metadata", "scripts"),
)
