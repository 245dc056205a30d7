"""Photos and video frames, decoded on all cores, with a box for each face: given, found, or the whole image."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from operator import call
from pathlib import Path

import numpy as np

from facetasks.data.crop import lies_outside, whole_box
from facetasks.data.images import DecodedImage, ImageFile
from facetasks.data.ingest.video import is_video, read_video
from facetasks.data.threads import cores, in_order
from facetasks.inference.faces.crop_or_photo import CropTest
from facetasks.inference.faces.detectors import Detector
from facetasks.inference.faces.tracking import Scene, track
from facetasks.inference.photos import Box, Photo

CLIP_FRAMES = 12  # at most this many are tracked at once, between two runs of the detector
CLIP_PIXELS, BATCH_PIXELS = 2**25, 2**23
PHOTOS_A_JOB, LARGE_FILE_BYTES = 4, 2**19
JOBS_AHEAD, MOST_THREADS = 2, 16  # each job holds its whole images
log = logging.getLogger(__name__)
Clip = list[Scene]


@dataclass(frozen=True, kw_only=True)
class Search:
    """How to treat an image that comes with no box."""

    detector: Callable[[], Detector] | None  # None: every image is one face's crop
    crops: CropTest | None = None  # None: every image is a photo


@dataclass
class Scenes:
    """Reads photos and videos as clips: runs of scenes that must be looked at together."""

    search: Search
    size: int | None  # the most pixels across a face that are needed, where a photo's boxes are known. None: all
    on_unreadable: Callable[[Path, str], None]
    drop_false_faces: Callable[[Scene], None] | None = None
    tally: Counter[str] = field(default_factory=Counter)
    _detector: Detector | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def clips(self, photos: Iterable[Photo]) -> Generator[Clip, None, None]:
        for clip in in_order(call, self._jobs(photos), min(cores(), MOST_THREADS), JOBS_AHEAD):
            for scene in clip:
                kind = "photos" if scene.frame is None else "frames"
                self.tally.update([kind, f"{kind} with no face"] if not len(scene.boxes) else [kind])
                self.tally["doubtful crops"] += scene.is_doubtful
            yield clip

    def _jobs(self, photos: Iterable[Photo]) -> Iterator[Callable[[], Clip]]:
        stills: list[Photo] = []
        for photo in photos:
            if is_video(photo.path):
                yield partial(self._stills, stills)
                stills = []
                yield from (partial(self._tracked, clip) for clip in self._frames(photo))
            elif len(stills := [*stills, photo]) == PHOTOS_A_JOB or _is_large(photo):
                yield partial(self._stills, stills)
                stills = []
        yield partial(self._stills, stills)

    def _frames(self, video: Photo) -> Iterator[Clip]:
        """A clip spans no more than `CLIP_FRAMES` of the video, however few of them are wanted."""
        clip: Clip = []
        try:
            with closing(read_video(video.path, video.frames)) as frames:
                for number, pixels in frames:
                    is_full = clip and number - (clip[0].frame or 0) >= CLIP_FRAMES
                    if is_full or (len(clip) > 1 and len(clip) * pixels[..., 0].size > CLIP_PIXELS):
                        yield clip
                        clip = []
                    clip.append(Scene(video.path, number, DecodedImage.of(pixels)))
        except ValueError as error:
            self.on_unreadable(video.path, str(error))
        if clip:
            yield clip

    def _tracked(self, clip: Clip) -> Clip:
        track(clip, self._find_faces)
        return clip

    def _stills(self, photos: list[Photo]) -> Clip:
        clip = []
        for photo in photos:
            try:
                scene = Scene(photo.path, None, self._decoded(photo))
            except ValueError as error:
                self.on_unreadable(photo.path, str(error))
                continue
            if photo.boxes is None:
                self._find_faces(scene)
            elif inside := [box for box in photo.boxes if not _is_outside(box, scene)]:
                scene.boxes, scene.is_given = np.array(inside), True
            else:
                continue
            clip.append(scene)
        return clip

    def _decoded(self, photo: Photo) -> DecodedImage:
        if photo.pixels is not None:
            return DecodedImage.of(photo.pixels)
        file = ImageFile(photo.path)
        if self.size is None or (photo.boxes is None and self.search.detector):
            return file.decode()
        return file.decode(min(file.spare(box, self.size) for box in photo.boxes or [None]))  # type: ignore[list-item]

    def _find_faces(self, scene: Scene) -> None:
        search, size, is_frame = self.search, scene.picture.size, scene.frame is not None
        if search.detector and not (search.crops and search.crops.is_plainly_a_crop(size)):
            with self._lock:  # opened only now, so that crops need no download
                detector = self._detector = self._detector or search.detector()
            scene.boxes = detector.find(scene.picture.pixels, is_frame)
            if len(scene.boxes) and detector.finds_false_faces and self.drop_false_faces:
                self.drop_false_faces(scene)
            if not (search.crops and search.crops.is_a_crop(size, scene.boxes, is_frame)):
                return
            scene.is_doubtful = not len(scene.boxes)
        scene.boxes, scene.is_crop = whole_box(*size)[None], True


def batches(clips: Iterable[Clip], faces: int) -> Iterator[Clip]:
    """Whole clips, until there are this many faces or enough pixels."""
    batch: Clip = []
    for clip in clips:
        batch += clip
        pixels = sum(scene.picture.pixels[..., 0].size for scene in batch)
        if sum(max(1, len(scene.boxes)) for scene in batch) >= faces or pixels >= BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


def _is_large(photo: Photo) -> bool:
    with suppress(OSError, ValueError):  # reading it reports that
        return photo.pixels is None and photo.path.stat().st_size > LARGE_FILE_BYTES
    return False


def _is_outside(box: Box, scene: Scene) -> bool:
    if is_outside := lies_outside(box, whole_box(*scene.picture.size)):
        log.warning("Skipped a box of %s: it lies outside the image.", scene.path)
    return is_outside
