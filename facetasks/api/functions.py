"""What the commands call. Each function loads its libraries when it is called."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facetasks.errors import TrainingFailed, UserError
from facetasks.runtime.study.step import as_json

if TYPE_CHECKING:
    import optuna
    import pandas as pd

    from facetasks.data.store import Store
    from facetasks.inference.model import Model
    from facetasks.report.console.estimates import Plan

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

    def to_optuna(self) -> "optuna.Study":
        """A trial for each configuration, in memory. Changing it changes nothing in the sweep."""
        from facetasks.search.from_sweep import space_of_sweep
        from facetasks.search.space.optuna_study import as_optuna_study

        space, snapshot = space_of_sweep(self.path, {})
        return as_optuna_study(snapshot, space)

    def __str__(self) -> str:
        return self.path


def prepare(
    source: Place,
    out: Place,
    size: int | None = None,
    task: str | None = None,
    landmarks: Place | None = None,
    detector: Place | None = None,
    **read: Any,
) -> "Store":
    """Decode and crop a dataset once. `read` takes the options of `facetasks prepare`, such as `skip_bad=True`.

    `task` is needed only for your own, as `module:Class`, and `landmarks`, a MODEL, only for own recordings.
    """
    from facetasks import catalog
    from facetasks.models.allowed_code import note_named

    chosen = catalog.task_named(task) if task else None
    note_named([task] if task else [])
    settings, finder = catalog.parse_read_options(chosen, read), None
    if landmarks:
        from facetasks.inference.faces.finder import LandmarkFinder

        finder = LandmarkFinder(load_model(landmarks).saved, str(landmarks), detector)
    return catalog.prepare(str(source), str(out), size, settings, chosen, finder)


def plan(space: Place | Sweep, settings: Settings = None, **keys: Any) -> "Plan":
    """Time a few steps, and estimate the sweep's fits, hours and memory. Print the result to read it."""
    from facetasks.search.from_sweep import space_to_sweep

    loaded = space_to_sweep(str(space), _overrides(settings, keys))
    from facetasks.runtime.plan import make_plan

    return make_plan(loaded)


def check(space: Place | Sweep, settings: Settings = None, **keys: Any) -> None:
    """Try all that the sweep will need, on every node, and print a line for each. A failure raises `UserError`."""
    from facetasks.search.from_sweep import space_to_sweep

    loaded, failed = space_to_sweep(str(space), _overrides(settings, keys)), list[str]()
    from facetasks.runtime.checks.command import check_all

    for finding in check_all(loaded):
        print(finding, flush=True)
        failed += finding.problems
    if failed:
        raise UserError(f"The check has failed: {', '.join(dict.fromkeys(failed))}. Mend that, and run it again.")


def sweep(space: Place | Sweep, settings: Settings = None, **keys: Any) -> Sweep:
    """Search a space, or go on with its sweep, and print the progress and the answer."""
    from facetasks.search.from_sweep import space_to_sweep

    loaded = space_to_sweep(str(space), _overrides(settings, keys))
    from facetasks.runtime.launch import set_up
    from facetasks.runtime.pool.workers import Workers
    from facetasks.runtime.sweep import run_sweep
    from facetasks.runtime.train import RayTrainWorkers, train_winner_if_asked

    snapshot = run_sweep(set_up(loaded), Workers())
    if snapshot.phase == "failed":
        raise TrainingFailed(f"The sweep in {snapshot.path} has failed.")
    train_winner_if_asked(loaded.run, snapshot, RayTrainWorkers())
    return Sweep(snapshot.path)


def train(space: Place | Sweep, settings: Settings = None, config: str | None = None, **keys: Any) -> str:
    """Train a space's base values, or a sweep's winner or `config`, on all the data. Returns the MODEL's path."""
    from facetasks.search.from_sweep import space_or_sweep

    loaded, origin = space_or_sweep(str(space), overrides := _overrides(settings, keys), config)
    from facetasks.runtime.train import RayTrainWorkers, run_training, set_up_training

    return run_training(set_up_training(loaded, origin), origin, str(space), overrides, config, RayTrainWorkers())


def evaluate(model: Place | Sweep, data: Place, allow_code: str | Iterable[str] = (), **read: Any) -> dict[str, Any]:
    """What `facetasks evaluate --json` prints. A sweep that has no model is scored by the fits of its winner."""
    from facetasks.models.card import CARD
    from facetasks.results.folder import MODEL, is_sweep
    from facetasks.storage.location import Location, wrap_io_errors

    root = None if str(model).startswith("models:/") else Location.parse(str(model))
    with wrap_io_errors(root) if root else nullcontext():
        has_only_fits = root and is_sweep(root) and not (root / MODEL / CARD).exists()
    if not has_only_fits:
        return load_model(str(model), allow_code=allow_code).evaluate(data, **read)
    from facetasks.catalog import parse_read_options
    from facetasks.inference.evaluate import evaluate_fits, weights_of_winner
    from facetasks.training import saved_model

    fits = (saved_model.load_model(path, allow_code=allow_code) for path in weights_of_winner(str(model)))
    first = next(fits)
    return evaluate_fits(chain([first], fits), str(data), parse_read_options(first.task, read))


def load_sweep(path: Place) -> Sweep:
    """One that has run before, or is running."""
    from facetasks.results.folder import existing_sweep

    return Sweep(existing_sweep(str(path))[0].root.url)


def load_results(sweep: Place | Sweep) -> "pd.DataFrame":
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
    from facetasks.runtime.tracking.database import Database

    uri = Database(default_storage(), tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")).existing_uri()
    with tempfile.TemporaryDirectory() as folder:
        return Model(saved_model.load_model(download(str(model), uri, Path(folder)), allow_code=allow_code))


def _overrides(settings: Settings, keys: Mapping[str, Any]) -> dict[str, Any]:
    return as_json(merged(settings, keys))


def merged(settings: Settings, keys: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(settings, Mapping | None):
        raise UserError(f'Give the settings as a mapping, such as {{"train.epochs": 5}}, and not {settings!r}.')
    return {**(settings or {}), **keys}
