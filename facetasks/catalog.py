"""The tasks, and the way from a `data=` setting to a store."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from facetasks.data import store as stores
from facetasks.data.dataset import Dataset, Format
from facetasks.data.store import Store, is_store
from facetasks.errors import UserError, refuse_problems, suggest
from facetasks.gaze.task import GazeTask
from facetasks.landmarks.task import LandmarkTask
from facetasks.storage import Location, cache_root, cached, reaching, whole_or_nothing
from facetasks.task import Task
from facetasks.versioning import digest

TASKS: dict[str, Task] = {task.name: task for task in (GazeTask(), LandmarkTask())}
FORMATS: dict[str, Format] = {format.name: format for task in TASKS.values() for format in task.formats}
DRAWN_FACES = "drawn-faces"
PREPARE_VERSION = 1  # raise it when `prepare` would write other pixels or groups: it names cached stores


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"There is no task {name}. {suggest(name, TASKS)}")
    return TASKS[name]


def locate_data(data: str) -> str:
    """`data` as it can be found from any folder."""
    return data if data == DRAWN_FACES else Location.parse(data).url


def open_data(data: str, task: Task, image_size: int) -> Store:
    """A store as it is, or a raw dataset through the cache, with a box of at least `image_size`."""
    if data == DRAWN_FACES:
        from facetasks.gaze.drawn import VERSION, write_drawn_store

        path = cached(f"stores/{DRAWN_FACES}-{VERSION}", write_drawn_store)
    elif not is_store(path := _on_disk(data)):
        dataset = read_dataset(path)
        _require_task(data, dataset.task, task)
        size = max(dataset.size, image_size)
        name = digest(PREPARE_VERSION, size, dataset.convention, *_file_states(dataset))
        path = cached(f"stores/{name}", lambda folder: _write(dataset, folder, size))
    store = Store(path)
    _require_task(data, store.manifest.task, task)
    return store


def prepare(source: str, out: str, size: int | None = None, format: str | None = None) -> Store:
    """Write a store at `out`. An earlier store there is replaced, once the new one is whole."""
    target = Location.parse(out)
    with reaching(target):
        if foreign := set(target.names()) - {stores.MANIFEST, stores.IMAGES, stores.LABELS}:
            raise UserError(f"{out} holds {min(foreign)}, which is no part of a store. Choose a new folder.")
        if target.names() and not (target.is_local and is_store(Path(target.url))):
            raise UserError(f"{out} is not empty. Choose a new folder.")
        dataset = read_dataset(_on_disk(source), format)
        if target.is_local:
            (cache_root() / "locks").mkdir(parents=True, exist_ok=True)
            lock = FileLock(cache_root() / "locks" / digest(target.url))
            with lock, whole_or_nothing(Path(target.url)) as folder:
                _write(dataset, folder, size or dataset.size)
            return Store(Path(target.url))
        folder = Path(tempfile.mkdtemp(prefix="facetasks-"))
        try:
            _write(dataset, folder, size or dataset.size)
            for name in (
                stores.IMAGES,
                stores.LABELS,
                stores.MANIFEST,
            ):  # no store until the manifest is there
                target.filesystem.put_file(str(folder / name), (target / name).url)
            return Store(folder)
        finally:
            shutil.rmtree(folder)


def read_dataset(root: Path, format: str | None = None) -> Dataset:
    if format is not None and format.lower() not in FORMATS:
        raise UserError(f"There is no format {format}. {suggest(format, FORMATS)}")
    candidates = [FORMATS[format.lower()]] if format else list(FORMATS.values())
    found = [candidate for candidate in candidates if candidate.detect(root)]
    if len(found) > 1:
        raise UserError(f"{root} holds {' and '.join(f.name for f in found)} files. Name the dataset's own folder.")
    if not found:
        layouts = "".join(f"\n  {candidate.name}: {candidate.layout}" for candidate in candidates)
        raise UserError(f"{root} is not a whole store, nor a dataset laid out as:{layouts}")
    dataset = found[0].read(root)
    missing = [f"{s.origin}: there is no image {s.image}" for s in dataset.samples if not s.image.is_file()]
    refuse_problems(root, dataset.problems + missing)
    return dataset


def _on_disk(data: str) -> Path:
    location = Location.parse(data)
    with reaching(location):
        path = location.on_disk()
    if not path.is_dir():
        raise UserError(f"The data {data} {'is a file, not a folder' if path.exists() else 'does not exist'}.")
    return path


def _require_task(data: str, found: str, task: Task) -> None:
    if found != task.name:
        raise UserError(f"{data} is {found} data, and the task is {task.name}.")


def _file_states(dataset: Dataset) -> Iterator[object]:
    """Changes whenever a label or an image does, at the cost of no image read."""
    for sample in dataset.samples:
        state = sample.image.stat()
        yield (
            str(sample.image),
            state.st_size,
            state.st_mtime_ns,
            state.st_ctime_ns,
            sample.label.tobytes().hex(),
        )


def _write(dataset: Dataset, folder: Path, size: int) -> None:
    from facetasks.data.prepare import write_store  # OpenCV and SciPy load only when there is work

    write_store(dataset, folder, size)
