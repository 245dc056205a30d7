"""Pack a dataset into a store."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from facetasks.data.dataset import Dataset
from facetasks.data.ingest.cutting import Cut, Cutter
from facetasks.data.ingest.near_duplicates import HASH_SHAPE, THUMBNAIL_SHAPE, TurnedCopies, group_near_duplicates
from facetasks.data.store import CHUNK_ROWS, SKIPPED, Images, Labels, finish_store, write_images
from facetasks.errors import MAX_LISTED_PROBLEMS, UserError, refuse_problems
from facetasks.storage.cache import cache_root
from facetasks.storage.location import Location
from facetasks.versioning import digest

log = logging.getLogger(__name__)
BAD_ROWS = f"bad rows (see {SKIPPED})"
SECONDS_BETWEEN_LINES = 15
DESCRIBED = ("task", "format", "convention", "crop_rule", "scheme", "grouped_by", "official", "made_with")


def write_store(dataset: Dataset, folder: Path, size: int, skip_bad: bool = False) -> None:
    """Fill an empty folder. Every bad label and image is reported in one error, or else skipped and listed."""
    side = size + 2 * round(size * (dataset.margin - 1) / 2)
    count = len(dataset.samples)
    problems = list(dataset.problems)
    good = np.zeros(count, bool)
    boxes, hashes, looks = np.empty((count, 4)), np.empty(count, np.int64), np.empty((count, *HASH_SHAPE), np.uint64)
    upright_looks = np.empty_like(looks) if count and dataset.samples[0].upright else None
    thumbnails = np.empty((count, *THUMBNAIL_SHAPE), np.uint8) if dataset.aligned else None

    def chunks() -> Iterator[Images]:
        chunk, filled = np.empty((min(count, CHUNK_ROWS), side, side, 3), np.uint8), 0
        for row, cut in enumerate(_with_progress(Cutter(dataset, size, side), count)):
            if isinstance(cut, str):
                problems.append(cut)
            elif skip_bad or not problems:
                good[row], boxes[row], hashes[row], looks[row] = True, cut.box, cut.image_hash, cut.look
                if thumbnails is not None and cut.thumbnail is not None:
                    thumbnails[row] = cut.thumbnail
                if upright_looks is not None and cut.upright_look is not None:
                    upright_looks[row] = cut.upright_look
                chunk[filled] = cut.pixels
                filled = (filled + 1) % CHUNK_ROWS
                if not filled:
                    yield chunk
        if filled:
            yield chunk[:filled]

    log.info("Preparing %d faces (%s) at %d px.", count, dataset.format, size)
    pixel_hash = write_images(folder, chunks(), side)
    if not good.any() or (problems and not skip_bad):
        _refuse(dataset, problems, could_skip=len(problems) < count + len(dataset.problems))
    samples = [sample for sample, is_good in zip(dataset.samples, good, strict=True) if is_good]
    labels = Labels(
        name=np.array([sample.name for sample in samples]),
        group=np.array([sample.group for sample in samples]),
        split=np.array([sample.split for sample in samples]),
        subset=np.array([sample.subset for sample in samples]),
        label=np.array([sample.label for sample in samples], np.float64),
        box=boxes[good],
        image_hash=hashes[good],
    )
    turned = None
    if upright_looks is not None and dataset.have_one_shape:
        turned = TurnedCopies(upright_looks[good], dataset.have_one_shape)
    group, near_duplicates, notes = group_near_duplicates(
        labels, looks[good], None if thumbnails is None else thumbnails[good], dataset.grouped_by, turned
    )
    if problems:
        (folder / SKIPPED).write_bytes(_as_file(problems))
    finish_store(
        folder,
        replace(labels, group=group, twin=near_duplicates),
        pixel_hash,
        size=size,
        side=side,
        skipped=dataset.skipped | ({BAD_ROWS: len(problems)} if problems else {}),
        notes=dataset.notes + notes,
        **{name: getattr(dataset, name) for name in DESCRIBED},
    )


def _with_progress(cuts: Iterable[Cut | str], count: int) -> Iterator[Cut | str]:
    """A bar on a terminal, and a line now and then in a log."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(cuts, "Preparing", total=count, console=console, transient=True)
        return
    last = time.monotonic()
    for done, cut in enumerate(cuts, 1):
        yield cut
        if time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log.info("Prepared %d of %d faces.", done, count)


def _refuse(dataset: Dataset, problems: list[str], could_skip: bool) -> None:
    try:
        refuse_problems("The dataset", problems)
    except UserError as error:
        lines = [str(error)]
        if len(problems) > MAX_LISTED_PROBLEMS:
            listing = Location.parse(cache_root() / "problems" / f"{digest(problems)}.txt")
            listing.write(_as_file(problems))
            lines.append(f"All of them are listed in {listing}")
        if could_skip:
            lines.append("To go on without these rows, add --skip-bad (in a sweep, read.skip_bad=true).")
        raise UserError("\n".join(lines)) from None
    left_out = "".join(f" Skipped {reason}: {number}." for reason, number in dataset.skipped.items())
    raise UserError(f"The dataset has no labelled faces.{left_out}")


def _as_file(problems: list[str]) -> bytes:
    return "".join(f"{problem}\n" for problem in problems).encode(errors="replace")
