"""Pack a dataset into a store."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from facetasks.data.crop import Image, crop, decode, whole_box
from facetasks.data.dataset import Dataset, Sample
from facetasks.data.store import CHUNK_ROWS, Images, Labels, finish_store, image_hash, write_images
from facetasks.data.twins import join_twins, perceptual_hash
from facetasks.errors import refuse_problems

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Facts:
    """What is kept of a sample's image once its crop is written."""

    box: NDArray[np.float64]
    image_hash: int
    look: NDArray[np.uint64] | None


def write_store(dataset: Dataset, folder: Path, size: int) -> None:
    """Fill an empty folder. Every bad image is reported in one error."""
    samples = dataset.samples
    side = size + 2 * round(size * (dataset.margin - 1) / 2)
    problems: list[str] = []
    facts: list[Facts] = []

    def chunks(pool: ThreadPoolExecutor) -> Iterator[Images]:
        cut = partial(_cut, size=size, side=side, with_look=dataset.join_twins)
        console = Console(stderr=True)
        starts = range(0, len(samples), CHUNK_ROWS)
        for start in track(starts, "Preparing", console=console, transient=True, disable=not console.is_terminal):
            crops = []
            for result in pool.map(cut, samples[start : start + CHUNK_ROWS]):
                if isinstance(result, str):
                    problems.append(result)
                else:
                    crops.append(result[0])
                    facts.append(result[1])
            if not problems:
                yield np.stack(crops)

    log.info("Preparing %d faces (%s) at %d px.", len(samples), dataset.format, size)
    with ThreadPoolExecutor() as pool:  # OpenCV releases the GIL
        pixel_hash = write_images(folder, chunks(pool), side)
    refuse_problems("The dataset", problems)
    labels = Labels(
        name=np.array([sample.name for sample in samples]),
        group=np.array(_groups(dataset, facts)),
        split=np.array([sample.split for sample in samples]),
        subset=np.array([sample.subset for sample in samples]),
        label=np.array([sample.label for sample in samples]),
        box=np.array([fact.box for fact in facts]),
        image_hash=np.array([fact.image_hash for fact in facts], np.int64),
    )
    description = {name: getattr(dataset, name) for name in ("task", "format", "convention", "crop_rule")}
    finish_store(folder, labels, pixel_hash, size=size, side=side, **description)


def _cut(sample: Sample, size: int, side: int, with_look: bool) -> tuple[Image, Facts] | str:
    """A sample's crop, or what is wrong with it."""
    try:
        content = sample.image.read_bytes()
    except OSError as error:
        return f"{sample.origin}: cannot read {sample.image}: {error.strerror}"
    image = decode(content)
    if image is None:
        return f"{sample.origin}: {sample.image} is not a whole image"
    frame = whole_box(image)
    box = frame if sample.box is None else sample.box
    if (box[:2] >= frame[2:]).any() or (box[2:] <= frame[:2]).any():
        return f"{sample.origin}: the face lies outside {sample.image}"
    pixels = crop(image, box, size, side)
    inner = slice((side - size) // 2, (side + size) // 2)
    look = perceptual_hash(pixels[inner, inner]) if with_look else None
    return pixels, Facts(box, image_hash(content), look)


def _groups(dataset: Dataset, facts: list[Facts]) -> list[str]:
    samples = dataset.samples
    groups = [sample.group for sample in samples]
    if not dataset.join_twins:
        return groups
    groups, crossing = join_twins(groups, [s.split for s in samples], np.array([f.look for f in facts]))
    if crossing:
        pairs = "".join(f"\n  {samples[a].name} and {samples[b].name}" for a, b in crossing)
        log.warning("The dataset's own split, which is kept, has near-identical faces on both sides:%s", pairs)
    return groups
