"""The store: uint8 crops in a memory-mapped Arrow file, labels in Parquet, and a manifest."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from facetasks.errors import UserError
from facetasks.storage.cache import files_state, is_remembered, remember
from facetasks.versioning import digest, dump_versioned, load_versioned

FORMAT_VERSION = 2  # 1 had no `made_with`
MANIFEST, IMAGES, LABELS = "manifest.json", "images.arrow", "labels.parquet"
CONTACT_SHEET, SKIPPED = "contact-sheet.png", "skipped.txt"
FILES = (IMAGES, LABELS, CONTACT_SHEET, SKIPPED, MANIFEST)  # a folder is no store until the last is there
COLUMNS = ("name", "group", "split", "subset", "label", "box", "image_hash", "twin")
CHUNK_ROWS = 128
LABEL_GROUP_ROWS = 4096  # Parquet needs several times a row group's size to write or read it

Rows = NDArray[np.intp]
Images = NDArray[np.uint8]  # (n, side, side, RGB)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A store's description of itself: its task, labels and crops. A saved model keeps a copy."""

    task: str
    format: str
    convention: str
    crop_rule: str
    size: int  # pixels across the box
    side: int  # pixels across the stored crop: the box and its margin
    label_shape: list[int]
    fingerprint: str  # of the pixels, labels and convention, so the same wherever and whenever it is prepared
    synthetic: bool = False
    scheme: dict[str, Any] | None = None  # the task's own description of the labels
    grouped_by: str = "person"
    skipped: dict[str, int] = field(default_factory=dict)  # how many rows were left out, by reason
    notes: list[str] = field(default_factory=list)
    official: dict[str, int] = field(default_factory=dict)  # the published counts of the dataset
    made_with: dict[str, Any] = field(default_factory=dict)  # of own recordings: the landmark model and the camera

    @property
    def box_share(self) -> float:
        return self.size / self.side

    def remarks(self) -> list[str]:
        """What a user should know of how the dataset was read."""
        return [f"Skipped {reason}: {number}" for reason, number in self.skipped.items()] + self.notes


@dataclass(frozen=True, kw_only=True)
class Labels:
    """A column per field, a row per sample."""

    name: NDArray[np.str_]
    group: NDArray[np.str_]
    split: NDArray[np.str_]
    subset: NDArray[np.str_]
    label: NDArray[np.float64]
    box: NDArray[np.float64]  # left, top, right, bottom, in the source image
    image_hash: NDArray[np.int64]  # of the source image: with the box, tells whether a model has trained on a face
    twin: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # shared by near-duplicates
    scheme: dict[str, Any] | None = None  # the manifest's, for the task to score by

    def __post_init__(self) -> None:
        if not len(self.twin):
            object.__setattr__(self, "twin", self.image_hash)

    @property
    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS}

    def __len__(self) -> int:
        return len(self.name)

    def __getitem__(self, rows: Rows) -> "Labels":
        return replace(self, **{name: column[rows] for name, column in self.columns.items()})

    def rows_in(self, split: str) -> Rows:
        return np.flatnonzero(self.split == split)

    def rows_to_evaluate(self) -> Rows:
        """The test split, or all of a dataset that has none."""
        return rows if len(rows := self.rows_in("test")) else np.arange(len(self))

    def subsets(self) -> dict[str, Rows]:
        return subset_rows(self.subset)


def subset_rows(subset: NDArray[np.str_]) -> dict[str, Rows]:
    """The rows of each named subset. A sample may be in several."""
    tags = {tag: tag.split("+") for tag in set(subset.tolist()) - {""}}
    return {
        name: np.flatnonzero(np.isin(subset, [tag for tag, names in tags.items() if name in names]))
        for name in sorted({name for names in tags.values() for name in names})
    }


def to_table(columns: dict[str, NDArray[Any]]) -> pa.Table:
    """Arrays as an Arrow table; one with several values a row becomes a column of flat lists."""
    return pa.table(
        {
            name: values if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
            for name, values in columns.items()
        }
    )


class Store:
    """A prepared dataset on this disk: its manifest and labels in memory, and its crops memory-mapped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.manifest = Manifest(**load_versioned((path / MANIFEST).read_bytes(), FORMAT_VERSION, path / MANIFEST))
            self.labels = self._read_labels()
            whole = sum(map(len, self.chunks)) == len(self.labels)
        except (OSError, pa.ArrowException, AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(f"The store {path} is damaged ({error}). Prepare it again.") from error
        if not whole:
            raise UserError(f"The store {path} has images and labels that do not match. Prepare it again.")

    def _read_labels(self) -> Labels:
        file = pq.ParquetFile(self.path / LABELS, page_checksum_verification=True)
        table = pa.concat_tables(map(file.read_row_group, range(file.num_row_groups)))
        shapes = {"label": self.manifest.label_shape, "box": [4]}
        columns: dict[str, Any] = {}
        for name in COLUMNS:
            column = table[name].combine_chunks()
            if name in shapes:
                columns[name] = np.from_dlpack(column.flatten()).reshape(-1, *shapes[name])
            else:
                columns[name] = np.array(column.to_pylist())
        return Labels(**columns, scheme=self.manifest.scheme)

    @cached_property
    def chunks(self) -> list[Images]:
        """Views of the mapped file, so every process on a machine shares one copy."""
        reader = pa.ipc.open_file(pa.memory_map(str(self.path / IMAGES)))
        side = self.manifest.side
        buffers = (reader.get_batch(i).column(0).buffers()[1] for i in range(reader.num_record_batches))
        return [np.frombuffer(buffer, np.uint8).reshape(-1, side, side, 3) for buffer in buffers]

    def images(self, rows: Iterable[int], out: Images | None = None) -> Images:
        chunks, step = self.chunks, len(self.chunks[0])
        return np.stack([chunks[row // step][row % step] for row in rows], out=out)


def is_store(path: Path) -> bool:
    return (path / MANIFEST).is_file() and ((path / IMAGES).exists() or (path / LABELS).exists())


def write_images(folder: Path, chunks: Iterable[Images], side: int) -> str:
    """Stream chunks of equal length (the last may be shorter) to the store, and return their hash."""
    kind = pa.binary(side * side * 3)
    pixels = hashlib.sha256()
    with pa.ipc.new_file(str(folder / IMAGES), pa.schema([("image", kind)])) as writer:
        for chunk in chunks:
            pixels.update(chunk.data)
            column = pa.FixedSizeBinaryArray.from_buffers(kind, len(chunk), [None, pa.py_buffer(chunk.data)])
            writer.write_batch(pa.record_batch([column], names=["image"]))
    return pixels.hexdigest()


def finish_store(folder: Path, labels: Labels, pixel_hash: str, **description: Any) -> None:
    """Write the labels, and last the manifest, which makes the folder a store."""
    # The checksums guard the columns that the fingerprint leaves out.
    pq.write_table(to_table(labels.columns), folder / LABELS, row_group_size=LABEL_GROUP_ROWS, write_page_checksum=True)
    fingerprint = _fingerprint(pixel_hash, labels, description["convention"])
    manifest = Manifest(fingerprint=fingerprint, label_shape=list(labels.label.shape[1:]), **description)
    (folder / MANIFEST).write_bytes(dump_versioned(asdict(manifest), FORMAT_VERSION))


def _fingerprint(pixel_hash: str, labels: Labels, convention: str) -> str:
    # Text goes through a list, so that its array has the width that reading the store gives it.
    columns = (np.array(labels.group.tolist()), np.array(labels.split.tolist()), labels.label, labels.box)
    label_hashes = [hashlib.sha256(np.ascontiguousarray(column).view(np.uint8).data).hexdigest() for column in columns]
    return digest(pixel_hash, label_hashes, convention)


def verify_store(path: Path) -> None:
    """If this is a store, compare all of it with its fingerprint: once for each state of its files."""
    if not is_store(path) or is_remembered("verified", state := _state(path)):
        return
    store, pixels = Store(path), hashlib.sha256()
    for chunk in store.chunks:
        pixels.update(chunk.data)
    if _fingerprint(pixels.hexdigest(), store.labels, store.manifest.convention) != store.manifest.fingerprint:
        raise UserError(f"The store {path} is damaged: it does not match its fingerprint. Prepare or copy it again.")
    remember("verified", state)


def mark_verified(path: Path) -> None:
    """For a store that was just written, and so hashed."""
    remember("verified", _state(path))


def is_intact(path: Path) -> bool:
    """Whether this is a store that can be trusted."""
    try:
        verify_store(path)
    except UserError:
        return False
    return is_store(path)


def _state(path: Path) -> str:
    return files_state(path / name for name in (IMAGES, LABELS, MANIFEST))


def image_hash(content: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)
