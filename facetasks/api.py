"""The Python API. The commands and the workflows call these functions, which load their libraries when called.

Settings are a mapping of dotted keys, such as `{"train.epochs": 5}`; keys with no dot may be keywords.
A mistake raises `UserError`.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facetasks.errors import TrainingFailed

if TYPE_CHECKING:
    import pandas as pd

    from facetasks.data.store import Store
    from facetasks.inference.model import Model

Place = str | Path
Settings = Mapping[str, Any] | None


@dataclass(frozen=True)
class Sweep:
    """A sweep's results, read from its folder whenever they are asked for."""

    path: str  # <storage>/<name>

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        from facetasks.report.summary import summarise
        from facetasks.results.folder import existing_sweep

        return json.loads(json.dumps(summarise(existing_sweep(self.path)[1])))

    @property
    def results(self) -> "pd.DataFrame":
        return load_results(self.path)


def prepare(source: Place, out: Place, size: int | None = None, task: str | None = None, **read: Any) -> "Store":
    """Decode and crop a dataset once. `read` takes the options of `facetasks prepare`, such as `skip_bad=True`.

    `task` is needed only for your own, as `module:Class`.
    """
    from facetasks import catalog
    from facetasks.models.allowed_code import note_named

    chosen = catalog.task_named(task) if task else None
    note_named([task] if task else [])
    return catalog.prepare(str(source), str(out), size, catalog.parse_read_options(chosen, read), chosen)


def sweep(space: Place | Sweep, settings: Settings = None, **keys: Any) -> Sweep:
    """Search a space, or go on with its sweep, and print the progress and the answer."""
    from facetasks.search.from_sweep import space_of_configuration, space_to_sweep

    loaded = space_to_sweep(space.path if isinstance(space, Sweep) else str(space), _overrides(settings, keys))
    import rich

    from facetasks.report.console.progress import Progress, print_state
    from facetasks.runtime.sweep import run_sweep

    snapshot = run_sweep(loaded, Progress(rich.get_console()))
    print_state(rich.get_console(), snapshot)
    done = Sweep(f"{loaded.run.storage}/{loaded.run.name}")
    if snapshot.phase == "failed":
        raise TrainingFailed(f"The sweep in {done.path} has failed.")
    if loaded.run.search.train_winner and snapshot.table().ranking():
        from facetasks.runtime.train import run_training

        run_training(*space_of_configuration(done.path, {}, same_run=loaded.run), [done.path])
    return done


def train(space: Place | Sweep, settings: Settings = None, config: str | None = None, **keys: Any) -> str:
    """Train a space's base values, or a sweep's winner or `config`, on all the data. Returns the MODEL's path."""
    from facetasks.search.from_sweep import space_or_sweep

    name, overrides = space.path if isinstance(space, Sweep) else str(space), _overrides(settings, keys)
    loaded, origin = space_or_sweep(name, overrides, config)
    from facetasks.report.names import show
    from facetasks.runtime.train import run_training

    arguments = [name, *(f"{key}={show(value)}" for key, value in overrides.items() if key != "tracking_uri")]
    return run_training(loaded, origin, [*arguments, "--config", config] if config else arguments)


def load_results(sweep: Place) -> "pd.DataFrame":
    """A row per fit, as in results.csv but with typed values. A sweep that is running gives its rows so far."""
    import pandas as pd

    from facetasks.report.summary import result_rows
    from facetasks.results.folder import existing_sweep

    header, *rows = result_rows(existing_sweep(str(sweep))[1])
    return pd.DataFrame(rows, columns=header)


def load_model(model: Place, tracking_uri: str | None = None, allow_code: str | Iterable[str] = ()) -> "Model":
    """From a path, `s3://` or `models:/NAME/VERSION`, onto the GPU if there is one.

    A model may import only a `module:Class` that you have named on this machine, or that is in `allow_code`.
    """
    from facetasks.inference.model import Model
    from facetasks.training import saved_model

    if not str(model).startswith("models:/"):
        return Model(saved_model.load_model(str(model), allow_code=allow_code))
    from facetasks.results.folder import default_storage
    from facetasks.runtime.tracking.artifacts import download
    from facetasks.runtime.tracking.database import Database, quieten_mlflow

    uri = Database(default_storage(), tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")).existing_uri()
    quieten_mlflow()
    with tempfile.TemporaryDirectory() as folder:
        return Model(saved_model.load_model(download(str(model), uri, Path(folder)), allow_code=allow_code))


def _overrides(settings: Settings, keys: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON values: a path becomes text, and a tuple or a NumPy value a plain one."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, range) else str(value)

    return json.loads(json.dumps({**(settings or {}), **keys}, default=plain))
