"""The tasks, and the way from a `data=` setting to a store."""

import hashlib
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import create_model

from facetasks.config import ANY_CASE, Flag, ReadSettings, Recipe, RunSettings, build, fields_of
from facetasks.data import store as stores
from facetasks.data.benchmark import Benchmark
from facetasks.data.dataset import Dataset, FaceFinder, Format
from facetasks.data.destination import replacing_store
from facetasks.data.ingest.detect import find_dataset
from facetasks.data.ingest.files import LITTER, files_at
from facetasks.data.ingest.tables.label_table import TABLE_NAME
from facetasks.data.store import Store, is_intact, is_store, mark_verified, verify_store
from facetasks.errors import UnheededOption, UserError, suggest
from facetasks.gaze.task import GazeTask
from facetasks.landmarks.task import LandmarkTask
from facetasks.models.allowed_code import Allowed, code_in, require_allowed
from facetasks.models.own_code import is_import_path, load_class
from facetasks.storage.cache import cached
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.task import UNKNOWN_CONVENTION, Task
from facetasks.versioning import digest

if TYPE_CHECKING:
    from facetasks.network import Network

log = logging.getLogger(__name__)
TASKS: dict[str, Task] = {task.name: task for task in (GazeTask(), LandmarkTask())}
FORMATS: dict[str, Format] = {format.name: format for task in TASKS.values() for format in task.formats}
DRAWN_FACES = "drawn-faces"
OPTIONAL_MEMBERS = ("read_settings", "benchmark")  # of a Task
PREPARE_VERSION = 3  # raise it when `prepare` would write other pixels or groups: it names cached stores


def _merged_read_settings() -> type[ReadSettings]:
    """An option that several tasks have becomes plain text, which their readers check."""
    kinds = tuple(task.read_settings for task in TASKS.values())
    shared: dict[str, Any] = {}
    for name in {name for kind in kinds for name in kind.flags()}:
        flags = list(dict.fromkeys(kind.flags()[name] for kind in kinds if name in kind.flags()))
        if len(flags) > 1:
            flag = Flag(" ".join(flag.help for flag in flags), flags[0].metavar)
            shared[name] = (Annotated[str | None, ANY_CASE, flag], None)
    return create_model("BundledRead", __base__=kinds, __module__=__name__, **shared)


BundledRead = _merged_read_settings()  # every bundled task's options, for data whose task is not yet known


def task_named(name: str) -> Task:
    """A bundled task, or a user's own as `module:Class`, which it imports. A name from a file needs `stored_task`."""
    if is_import_path(name):
        own = load_class(name)
        members = [*Task.__annotations__, *(member for member in vars(Task) if not member.startswith("_"))]
        if missing := [member for member in members if member not in OPTIONAL_MEMBERS and not hasattr(own, member)]:
            raise UserError(f"{name} is not a Task: it lacks {', '.join(missing)}.")
        return own()
    if name not in TASKS:
        raise UserError(f"There is no task {name}. {suggest(name, TASKS)}")
    return TASKS[name]


def stored_task(settings: Mapping[str, Any], source: object, allowed: Allowed = ()) -> Task:
    """The task of a MODEL's or a sweep's flat settings. Refuses if they name code that the user has not allowed."""
    require_allowed(code_in(settings), source, allowed)
    return task_named(settings["task"])


def make_network(task: Task, recipe: Recipe, data: stores.Manifest, weights: Path | None) -> "Network":
    """The task's network, or the user's own that `model.network` names."""
    from facetasks.network import Network

    own: Any = load_class(recipe.model.network) if recipe.model.network else None
    if own and not issubclass(own, Network):
        raise UserError(f"model.network={recipe.model.network} must be a subclass of facetasks.network.Network.")
    network = own(recipe, data) if own else task.network(recipe, data, weights)
    if recipe.model.standardise:
        network.standardise_images()
    network.apply_recipe(recipe)
    return network


def benchmark_of(task: Task, data: Dataset | stores.Manifest) -> Benchmark | None:
    return task.benchmark(data) if hasattr(task, "benchmark") else None


def runs_own_code(recipe: Recipe) -> bool:
    return bool(recipe.model.network) or is_import_path(recipe.task)


def run_keys(task: Task) -> dict[str, Any]:
    """The type of each setting that is the same for a whole sweep, under its dotted key."""
    return fields_of(RunSettings) | {f"read.{name}": kind for name, kind in fields_of(_read_class(task)).items()}


def read_settings(task: Task, settings: Mapping[str, Any]) -> ReadSettings:
    """From a sweep's stored settings. Earlier releases stored the other tasks' `read.*` keys too."""
    kind = _read_class(task)
    return build(kind, {name: settings[f"read.{name}"] for name in fields_of(kind) if f"read.{name}" in settings})


def parse_read_options(task: Task | None, options: Mapping[str, Any], prefix: str = "") -> ReadSettings:
    """From what a user gave, by name. Another bundled task's option is accepted only at its default."""
    kind = _read_class(task)
    known = fields_of(kind)
    for name in sorted(options.keys() - known.keys()):
        if name not in BundledRead.model_fields:
            raise UserError(f"There is no read option {name}. {suggest(name, known)}")
        if task and build(BundledRead, {name: options[name]}, prefix).given():
            raise UserError(f"The task {task.name} takes no {BundledRead.spelling(name)}.")
    return build(kind, {name: value for name, value in options.items() if name in known}, prefix)


def _read_class(task: Task | None) -> type[ReadSettings]:
    """A task that names no class of its own may use any bundled option."""
    kind = getattr(task, "read_settings", BundledRead)
    if task and (lacking := {name for format in task.formats for name in format.options} - kind.model_fields.keys()):
        if not issubclass(BundledRead, kind) or lacking - BundledRead.model_fields.keys():
            raise UserError(f"A format of the task {task.name} heeds {min(lacking)}, which its read_settings lack.")
        return BundledRead
    return kind


def locate_data(data: str) -> str:
    """`data` as it can be found from any folder."""
    return data if data == DRAWN_FACES else Location.parse(data).url


def locate_files(read: ReadSettings) -> ReadSettings:
    """`read`, with its files as they can be found from any folder."""
    return read.model_copy(update={name: Location.parse(path).url for name, path in read.files().items()})


def open_data(data: str, task: Task, image_size: int, read: ReadSettings | None = None) -> Store:
    """A store as it is, or a raw dataset through the cache, with a box of at least `image_size`."""
    read = read or ReadSettings()
    if data == DRAWN_FACES:
        from facetasks.gaze.drawn import VERSION, write_drawn_store

        _require_no_reading(data, read)
        store = Store(cached(f"stores/{DRAWN_FACES}-{VERSION}", write_drawn_store, is_intact))
    elif is_store(path := _on_disk(data)):
        _require_no_reading(data, read)
        verify_store(path)
        store = Store(path)
    else:
        dataset = read_dataset(path, read, task)
        _require_task(data, dataset.task, task)
        size = max(dataset.size, image_size)
        name = digest(PREPARE_VERSION, size, read.skip_bad, _state(dataset))
        store = Store(cached(f"stores/{name}", lambda folder: _write(dataset, folder, size, read, task), is_intact))
        for remark in store.manifest.remarks():
            log.warning(remark)
        log.info("Check the labels on %s", store.path / stores.CONTACT_SHEET)
    _require_task(data, store.manifest.task, task)
    return store


def describe_data(data: str, task: Task | None, read: ReadSettings) -> Dataset | stores.Manifest:
    """What `data` holds, with no image decoded. Both kinds say their task, format, convention and official counts."""
    found: Dataset | stores.Manifest
    if data == DRAWN_FACES:
        found = open_data(data, TASKS["gaze"], 0, read).manifest
    elif is_store(path := _on_disk(data)):
        _require_no_reading(data, read)
        found = Store(path).manifest
    else:
        found = read_dataset(path, read, task)
    if task:
        _require_task(data, found.task, task)
    return found


def with_convention(data: str, task: Task, read: ReadSettings, found: str, wanted: str) -> ReadSettings:
    """The options that convert `data`'s labels. Raises if it lacks what that takes, as a store does."""
    refusal = f"{data} has {found} labels, which cannot be made {wanted} ones."
    if "convention" not in fields_of(_read_class(task)) or "convention" in read.given():
        raise UserError(refusal)
    try:
        describe_data(data, task, converted := parse_read_options(task, read.given() | {"convention": wanted}))
    except UnheededOption:
        raise UserError(f"{refusal} Only a raw dataset can be converted.") from None
    except UserError as error:
        raise UserError(f"{refusal} {error}") from None
    log.info("The labels of %s are converted to %s.", data, wanted)
    return converted


def read_for_model(data: str, task: Task, read: ReadSettings, wanted: str) -> ReadSettings:
    """The options that give `data` the convention that a model has learnt. An unknown one is taken to be the same."""
    if wanted == UNKNOWN_CONVENTION or (found := describe_data(data, task, read).convention) in (
        wanted,
        UNKNOWN_CONVENTION,
    ):
        return read
    try:
        return with_convention(data, task, read, found, wanted)
    except UserError as error:
        raise UserError(f"The model gives {wanted} labels, and {error}") from None


def prepare(
    source: str,
    out: str,
    size: int | None = None,
    read: ReadSettings | None = None,
    task: Task | None = None,
    finder: FaceFinder | None = None,
) -> Store:
    """Write a store at `out`, in place of an earlier one. With no `task`, the format tells which bundled one it is."""
    settings, origin, target = read or ReadSettings(), Location.parse(source), Location.parse(out)
    if f"{origin}/".startswith(f"{target}/"):
        raise UserError(f"{out} holds the dataset itself. Choose a new folder for its store.")

    def write(folder: Path) -> None:
        dataset = read_dataset(_on_disk(source), settings, task, finder)
        owner = task or TASKS[dataset.task]
        _require_task(source, dataset.task, owner)
        _write(dataset, folder, size or dataset.size, settings, owner)

    with wrap_io_errors(target):
        if target.is_local:
            with replacing_store(Path(target.url)) as folder:
                write(folder)
            mark_verified(Path(target.url))
            return Store(Path(target.url))
        if not all(map(LITTER.fullmatch, target.names())):
            raise UserError(f"{out} is not empty. Choose a new folder.")
        with tempfile.TemporaryDirectory(prefix="facetasks-") as scratch:
            write(Path(scratch))
            for file in filter(Path.exists, (Path(scratch, name) for name in stores.FILES)):
                (target / file.name).write_from(file)
            return Store(Path(scratch))


def read_dataset(
    root: Path, read: ReadSettings | None = None, task: Task | None = None, finder: FaceFinder | None = None
) -> Dataset:
    """The labels, with no image read but by `finder`. The task's formats are tried first, and then the bundled ones."""
    read, preferred = read or ReadSettings(), task.formats if task else ()
    by_name = FORMATS | {format.name: format for format in preferred}
    if read.format is not None and read.format not in by_name:
        raise UserError(f"There is no format {read.format}. {suggest(read.format, by_name)}")
    known = [by_name[read.format]] if read.format else list(by_name.values())
    own, others = [f for f in known if f in preferred], [f for f in known if f not in preferred]
    with wrap_io_errors(Location.parse(root)):
        for formats, kind in ((own, _read_class(task)), (others, BundledRead)):
            settings = read if isinstance(read, kind) else kind.model_construct(**read.given())
            local = {name: str(_on_disk(path)) for name, path in settings.files().items()}
            if formats and (dataset := find_dataset(root, formats, settings.model_copy(update=local))):
                return _with_faces_found(dataset, root, finder)
    if files_at(root, TABLE_NAME) and root.is_file():
        known = [format for format in known if format.name.endswith(("-table", "-recordings"))] or known
    layouts = "".join(f"\n  {format.name}: {format.layout}" for format in known)
    raise UserError(f"{root} is not a whole store, nor a dataset laid out as:{layouts}")


def _with_faces_found(dataset: Dataset, root: Path, finder: FaceFinder | None) -> Dataset:
    if finder and dataset.with_faces_found:
        return dataset.with_faces_found(finder)
    if finder:
        raise UserError(f"{root} is {dataset.format} data, which takes no --landmarks. That is for own recordings.")
    if dataset.with_faces_found:
        raise UserError(
            f"{root} holds recordings, whose faces a landmark model must find. Make a store of them, and use that:\n"
            f"  facetasks prepare {root} --out STORE --landmarks MODEL"
        )
    return dataset


def _on_disk(data: str) -> Path:
    location = Location.parse(data)
    with wrap_io_errors(location):
        path = location.on_disk(verify_store)
        if not path.exists():
            raise UserError(f"{data} does not exist.")
    return path


def _require_task(data: str, found: str, task: Task) -> None:
    if found != task.name:
        raise UserError(f"{data} is {found} data, and the task is {task.name}.")


def _require_no_reading(data: str, read: ReadSettings) -> None:
    if unheeded := read.given().keys() - {"skip_bad"}:
        raise UnheededOption(
            f"{data} is prepared already, so {read.spelling(min(unheeded))} cannot change it.", unheeded
        )


def _state(dataset: Dataset) -> str:
    """Changes whenever a label or an image does, at the cost of no image read."""
    described = {name: value for name, value in vars(dataset).items() if name != "samples" and not callable(value)}
    state = hashlib.sha256(digest(described).encode())
    for sample in dataset.samples:
        try:
            file = sample.image.stat()
            version: object = (file.st_size, file.st_mtime_ns, file.st_ctime_ns)
        except (OSError, ValueError):
            version = None  # writing the store reports it
        view = sample.view
        texts = (sample.image, sample.frame, sample.name, sample.group, sample.split, sample.subset)
        state.update(ascii((*texts, sample.stated_size, version, view and view.mirrored)).encode())
        for array in (sample.label, sample.box, *((view.matrix, *(view.lens or ())) if view else ())):
            state.update(b"" if array is None else array.tobytes())
    return state.hexdigest()


def _write(dataset: Dataset, folder: Path, size: int, read: ReadSettings, task: Task) -> None:
    # OpenCV and SciPy load only when there is work.
    from facetasks.data.contact_sheet import write_contact_sheet
    from facetasks.data.ingest.prepare import write_store

    write_store(dataset, folder, size, read.skip_bad)
    mark_verified(folder)
    write_contact_sheet(Store(folder), task.marks)
