"""A lab's own photos or videos, with a table of what each person looked at. Their faces are found and normalised."""

import re
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from facetasks.data.dataset import Dataset, FaceFinder, Findings, Format, Sample, Sighting
from facetasks.data.ingest.files import Finder, files_at, portable
from facetasks.data.ingest.tables.columns import quoted
from facetasks.data.ingest.tables.label_table import LabelTable, table_files, tables_at
from facetasks.data.ingest.video import is_video, video_frames
from facetasks.errors import UserError
from facetasks.gaze.formats import gaze_table
from facetasks.gaze.formats.checks import gaze_dataset
from facetasks.gaze.geometry import ROTATION_ONLY
from facetasks.gaze.normalise import CROP_RULE, SIDE, gaze_at
from facetasks.gaze.photos.head_pose import HeadFitter
from facetasks.gaze.photos.normaliser import USUAL_CAMERA, FaceNormaliser
from facetasks.gaze.photos.rig import SCREEN_EXAMPLE, Calibration, Screen, read_calibration, read_screen
from facetasks.gaze.settings import GazeRead

TARGET = re.compile("(?:gaze)?(?:target|screen)([xyz])(mm|cm|m|px|pixels?)?")
MM = {"mm": 1, "cm": 10, "m": 1000}
COLUMNS = "image or video, person, and target_x_mm, target_y_mm, target_z_mm or screen_x, screen_y"
RIG_FILE = r"{}\.(ya?ml|json|mat|npz)"
RIVAL_SHARE = 0.7  # of the largest face's size. A smaller one is a bystander's


@dataclass(frozen=True)
class _Row:
    sample: Sample  # its label is the target, in mm
    calibration: Calibration | None


def has_labels(columns: list[str]) -> bool:
    return "image" in columns and {match[1] for name in columns if (match := TARGET.fullmatch(name))} >= {"x", "y"}


def _has_only_targets(columns: list[str]) -> bool:
    """A table of gaze angles may also note its targets. It is then a gaze table."""
    return has_labels(columns) and not gaze_table.has_labels(columns)


def read(root: Path, settings: GazeRead) -> Dataset:
    found, people = Findings(), dict[str, str]()
    tables = tables_at(root, _has_only_targets, COLUMNS, found)
    rows = [row for table in tables for row in _rows(table, root, settings, found, people)]
    files = {path: order for order, path in enumerate(dict.fromkeys(row.sample.image for row in rows))}
    rows.sort(key=lambda row: (files[row.sample.image], row.sample.frame or 0))  # a video is read once, in order
    convention = settings.convention or ROTATION_ONLY
    return Dataset(
        task="gaze",
        format=FORMAT.name,
        samples=[row.sample for row in rows],
        convention=convention,
        crop_rule="",
        size=SIDE,
        with_faces_found=partial(_normalised, rows, found, convention),
    )


def _rows(table: LabelTable, root: Path, settings: GazeRead, found: Findings, people: dict[str, str]) -> list[_Row]:
    if "person" not in table.columns:
        raise UserError(f"{table.path} needs the columns {COLUMNS}: folds hold out whole people.")
    columns, to_mm = _target_columns(table)
    finder = Finder(table.path.parent)

    def rig_file(kind: str, named: str | None, option: str | None) -> Path | None:
        """The row's own, else the option's, else one beside the table."""
        if named and re.fullmatch(RIG_FILE.format(".*"), named, re.IGNORECASE):
            return finder.find(portable(named))
        if named and len(labels := {text[kind] for _, text in written}) > 1:
            raise UserError(
                f"{table.path}: the column {kind} holds {quoted(sorted(labels))}. It should name each one's file."
            )
        if option:
            return Path(option)
        beside = [file for folder in {table.path.parent, root} for file in files_at(folder, RIG_FILE.format(kind))]
        if len(beside) > 1:
            raise UserError(f"The {kind} may be {beside[0]} or {beside[1]}. Name it with --{kind}.")
        return beside[0] if beside else None

    @cache
    def calibration(named: str | None) -> Calibration | None:
        return read_calibration(file) if (file := rig_file("camera", named, settings.camera)) else None

    @cache
    def screen(named: str | None) -> Screen:
        if not (file := rig_file("screen", named, settings.screen)):
            raise UserError(
                f"{table.path} has targets on a screen. Put its corners, in mm in the camera's frame, in screen.yaml "
                f"beside it, or name that file with --screen. For example:{SCREEN_EXAMPLE}"
            )
        return read_screen(file)

    written = list(table.rows(columns, None, ("frame", "camera", "screen"), found, people))
    if 0 < (largest := max((np.abs(sample.label).max() for sample, _ in written), default=0)) * (to_mm or 1) <= 2:
        raise UserError(f"{table.path}: no target is larger than {largest:g}. Are they in another unit?")
    rows = []
    for sample, text in written:
        with found.at(sample.origin):
            target = sample.label * to_mm if to_mm else screen(text.get("screen")).place(sample.label)
            frame = _frame(text.get("frame", "")) if is_video(sample.image) else None
            name = sample.name if frame is None else f"{sample.name}/{frame}"
            rows.append(_Row(replace(sample, name=name, frame=frame, label=target), calibration(text.get("camera"))))
    return rows


def _target_columns(table: LabelTable) -> tuple[list[str], int | None]:
    """And how many mm their unit is, or None for a screen's pixels. A table with both kinds gives the first."""
    matches = sorted(filter(None, map(TARGET.fullmatch, table.columns)), key=lambda match: match[1])
    for z in (match for match in matches if match[1] == "z"):
        names = [z[0][: z.start(1)] + axis + (z[2] or "") for axis in "xyz"]
        if set(names) <= set(table.columns) and z[2] in MM:
            return names, MM[z[2]]
    if len(matches) != 2 or any(match[2] in MM for match in matches):
        raise UserError(f"{table.path} needs the columns {COLUMNS}, the last in pixels. It has {quoted(table.header)}.")
    return [match[0] for match in matches], None


def _frame(written: str) -> int:
    if not (whole := re.fullmatch(r"([0-9]{1,9})(?!.000$)([.,]0*)?", written)):  # 1.000 may be a thousand
        raise ValueError(f"a video needs a whole number from 0 in the column frame, not {written!r}")
    return int(whole[1])


def _normalised(rows: list[_Row], found: Findings, convention: str, finder: FaceFinder) -> Dataset:
    fitter = HeadFitter(finder.scheme)
    cameras: dict[object, Calibration | None] = {}
    for row, seen in zip(rows, finder.find([row.sample for row in rows]), strict=True):
        with found.at(row.sample.origin):
            if isinstance(seen, str):
                raise ValueError(f"{row.sample.image}: {seen}")
            if isinstance(subject := _subject(seen), str):
                found.skipped[subject] += 1
                continue
            face = FaceNormaliser(fitter, convention, row.calibration).face(seen.points[subject], seen.size)
            found.add(
                replace(row.sample, view=face.view, label=gaze_at(row.sample.label, face.centre, face.to_virtual))
            )
            given = row.calibration
            cameras[given and given.source, seen.size] = given and Calibration(given.at_size(seen.size), seen.size)
    found.notes += finder.notes
    if None in cameras.values():
        found.notes.append(f"{USUAL_CAMERA} The labels are off by as much as that is.")
    only = next(iter(cameras.values())) if len(cameras) == 1 else None
    has_videos = any(sample.frame is not None for sample in found.samples)
    return gaze_dataset(
        found,
        format=FORMAT.name,
        convention=convention,
        crop_rule=f"{CROP_RULE}, undistorted, from {finder.scheme} landmarks",
        unpack=video_frames if has_videos else None,
        sequential=has_videos,
        made_with=finder.identity | ({"camera": only.as_json()} if only else {}),
    )


def _subject(seen: Sighting) -> int | str:
    """Which face is the person's, or why the frame is skipped."""
    if not len(seen.points):
        return "frames with no face"
    sizes = np.ptp(seen.points, axis=1).max(axis=1)
    return (
        "frames with two faces of like size" if (sizes > RIVAL_SHARE * sizes.max()).sum() > 1 else int(sizes.argmax())
    )


FORMAT = Format(
    name="gaze-recordings",
    layout=f"a CSV or Parquet table with the columns {COLUMNS}, and no pitch or yaw",
    detect=lambda root: bool(table_files(root, _has_only_targets)),
    read=read,
    options=("convention", "camera", "screen"),
    general=True,
)
