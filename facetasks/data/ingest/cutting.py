"""Cut every sample's crop, in order, on all cores and with a few in memory at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import call

import cv2
import numpy as np
from numpy.typing import NDArray

from facetasks.data.crop import crop, lies_outside, render, whole_box
from facetasks.data.dataset import Dataset, Image, Sample
from facetasks.data.images import DecodedImage, ImageFile
from facetasks.data.ingest.near_duplicates import perceptual_hash, thumbnail
from facetasks.data.store import image_hash
from facetasks.data.threads import cores, in_order

JOB_SAMPLES = 8
UPRIGHT_SIDE = 128
MAX_FACES_A_DECODE = 64
LONG_VIDEO = 512  # samples. A job holds all its crops until it ends
JOBS_AHEAD = 4  # beyond one a core, so that no core waits while a chunk is written


@dataclass(frozen=True, slots=True)
class Cut:
    """A sample's crop, with the hashes that find its near-duplicates."""

    pixels: Image
    box: NDArray[np.float64]
    image_hash: int
    look: NDArray[np.uint64]
    upright_look: NDArray[np.uint64] | None
    thumbnail: Image | None


@dataclass(frozen=True)
class Cutter:
    """Decodes and crops a dataset's samples on every core, and gives them in order."""

    dataset: Dataset
    size: int
    side: int

    def __iter__(self) -> Iterator[Cut | str]:
        """For each sample its crop, or what is wrong with it."""
        for cuts in in_order(call, self._jobs(), cores(), JOBS_AHEAD):  # OpenCV and hashlib release the GIL
            yield from cuts

    def _jobs(self) -> Iterator[Callable[[], list[Cut | str]]]:
        """A job is a few runs of samples, each from one file. Or it is one frame of a long video, decoded here."""
        dataset = self.dataset
        longest = LONG_VIDEO if dataset.sequential else JOB_SAMPLES if dataset.unpack else MAX_FACES_A_DECODE
        job: list[list[Sample]] = []
        for path, of_file in groupby(dataset.samples, lambda sample: sample.image):
            samples = list(of_file)
            if dataset.sequential and dataset.unpack and len(samples) > longest:
                yield partial(self._run, job)
                job = []
                for pair in zip(samples, dataset.unpack(path, [s.frame for s in samples]), strict=True):
                    yield partial(self._unpacked, [pair])
                continue
            for start in range(0, len(samples), longest):
                job.append(samples[start : start + longest])
                if sum(map(len, job)) >= JOB_SAMPLES:
                    yield partial(self._run, job)
                    job = []
        yield partial(self._run, job)

    def _run(self, job: list[list[Sample]]) -> list[Cut | str]:
        return [cut for samples in job for cut in self._from_file(samples)]

    def _unpacked(self, images: Iterable[tuple[Sample, Image | str]]) -> list[Cut | str]:
        return [
            f"{sample.origin}: {image}"
            if isinstance(image, str)
            else self._cut(sample, DecodedImage.of(image), image_hash(image.data))
            for sample, image in images
        ]

    def _from_file(self, samples: list[Sample]) -> Iterator[Cut | str]:
        path = samples[0].image
        if self.dataset.unpack and not (self.dataset.sequential and samples[0].frame is None):  # a photo among videos
            yield from self._unpacked(zip(samples, self.dataset.unpack(path, [s.frame for s in samples]), strict=True))
            return
        try:
            file = ImageFile(path)
            picture = file.decode(min(1 if s.view else file.spare(s.box, self.size) for s in samples))
        except ValueError as error:
            yield from (f"{sample.origin}: {path}: {error}" for sample in samples)
            return
        content_hash = image_hash(file.content)
        yield from (self._cut(sample, picture, content_hash) for sample in samples)

    def _cut(self, sample: Sample, picture: DecodedImage, source_hash: int) -> Cut | str:
        if sample.stated_size and sample.stated_size != picture.size:
            stated, found = ("x".join(map(str, size)) for size in (sample.stated_size, picture.size))
            return f"{sample.origin}: the labels are for a {stated} image, and {sample.image}, upright, is {found}"
        if sample.view:
            picture = DecodedImage.of(render(picture.pixels, sample.view, self.size))
        frame = whole_box(*picture.size)
        box = frame if sample.box is None else sample.box
        if lies_outside(box, frame) or (sample.view and not picture.pixels.any()):
            return f"{sample.origin}: the face lies outside {sample.image}"
        pixels = crop(picture.pixels, picture.reduce(box), self.size, self.side)
        inner = slice((self.side - self.size) // 2, (self.side + self.size) // 2)
        face = pixels[inner, inner]
        upright = perceptual_hash(self._upright(pixels, box, *sample.upright)) if sample.upright else None
        small = thumbnail(face) if self.dataset.aligned else None
        return Cut(pixels, box, source_hash, perceptual_hash(face), upright, small)

    def _upright(self, pixels: Image, box: NDArray[np.float64], across: complex, centre: complex) -> Image:
        step = across / UPRIGHT_SIDE
        first = centre - step * (UPRIGHT_SIDE - 1) / 2 * (1 + 1j)
        to_image = np.array([[step.real, -step.imag, first.real - box[0]], [step.imag, step.real, first.imag - box[1]]])
        to_crop = to_image * (self.size / (box[2:] - box[:2]))[:, None] + [0, 0, (self.side - self.size - 1) / 2]
        return cv2.warpAffine(pixels, to_crop, (UPRIGHT_SIDE,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)  # type: ignore[return-value]
