"""Files in MLflow: a run's artifacts, and a MODEL in the registry."""

import re
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from facetasks.errors import UserError
from facetasks.models.card import ModelCard, find_model
from facetasks.results.versions import MODEL_FILES
from facetasks.runtime.registry import INPUT, OUTPUT
from facetasks.runtime.tracking.database import local_folder
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.notes import SIGNATURE, may_replace, model_note
from facetasks.runtime.tracking.ownership import open_registered_model
from facetasks.runtime.tracking.server import User, cause_of
from facetasks.storage.location import Location, without_credentials
from facetasks.versioning import digest

LOADER = "facetasks.runtime.registry"
LIBRARIES = ("torch", "timm", "safetensors", "numpy")
SHOWN_TAGS = ("configuration", "metric")  # of its run, which a version repeats


def log_file(client: Any, run_id: str, artifacts: str, name: str, file: Location | bytes) -> None:
    """`artifacts` is the run's URI for them. On one disk a file is linked, and so takes no room.

    The client is not used there: it remembers a run's folder, and would write to it even after a move.
    """

    def put(target: Location) -> None:
        target.write(file) if isinstance(file, bytes) else file.copy_to(target)

    if folder := local_folder(artifacts):
        put(folder / name)
        return
    with tempfile.TemporaryDirectory() as scratch:
        parent, _, leaf = name.rpartition("/")
        put(Location(scratch) / leaf)
        client.log_artifact(run_id, f"{scratch}/{leaf}", parent or None)


def register(
    client: Any,
    run_id: str,
    folder: Location,
    name: str,
    tags: dict[str, str],
    user: User | None = None,
    links: dict[str, str] | None = None,
) -> str:
    """Log the model under the run, make it a version of the user's `name` unless it is one, and return its URI."""
    _, card = find_model(folder.url)
    run, registered = client.get_run(run_id), open_registered_model(client, name, user)
    name, note = registered.name, model_note(card, run, links or {})
    tags = tags | {"content": digest(card)} | {key: run.data.tags[key] for key in SHOWN_TAGS if key in run.data.tags}
    tags |= {f"{kind}_score": f"{part['score']:.3f}" for kind, part in card["scores"].items()}
    as_format_1 = digest({key: value for key, value in card.items() if key not in ("input_scale", "corrections")})
    earlier = client.search_model_versions(f"run_id = '{run_id}'")
    known = next(
        (v for v in earlier if v.name == name and v.tags.get("content") in (tags["content"], as_format_1)), None
    )
    # An earlier version keeps its files.
    place = known.source.rpartition("/")[2] if known else f"model-{len(earlier) + 1}" if earlier else "model"
    artifacts, files = run.info.artifact_uri, f"{place}/data/model"
    here = local_folder(artifacts)
    if not known or len((here / files).names() if here else client.list_artifacts(run_id, files)) < len(MODEL_FILES):
        _log_model(client, run.info, place, folder, card)
    is_newest = not known
    if not known:
        source = f"{artifacts}/{place}"
        known = client.create_model_version(name, source, run_id, tags, description=note, await_creation_for=0)
    elif not known.description:  # an earlier release's
        client.update_model_version(name, known.version, note)
    if not registered.description or (is_newest and may_replace(registered.description)):
        client.update_registered_model(name, f"Version {known.version}. {note}\n\n{SIGNATURE}")
    return f"models:/{name}/{known.version}"


def _log_model(client: Any, run: Any, place: str, folder: Location, card: ModelCard) -> None:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    signature = ModelSignature(
        Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, -1, 3), INPUT)]),
        Schema([TensorSpec(np.dtype(np.float32), (-1, *card["data"]["label_shape"]), OUTPUT)]),
    )
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        Path(scratch, "empty/model").mkdir(parents=True)  # the MODEL's own files follow, without the user's
        pyfunc.save_model(
            f"{scratch}/model",
            loader_module=LOADER,
            data_path=f"{scratch}/empty/model",
            signature=signature,
            # Not facetasks itself: a package index would offer a stranger's under that name.
            pip_requirements=[f"{library}=={version(library).partition('+')[0]}" for library in LIBRARIES],
        )
        for file in (saved := Location(f"{scratch}/model")).files():
            log_file(client, run.run_id, run.artifact_uri, f"{place}/{file}", saved / file)
    for file in MODEL_FILES:
        log_file(client, run.run_id, run.artifact_uri, f"{place}/data/model/{file}", folder / file)


@quiet_mlflow()
def download(uri: str, tracking_uri: str, folder: Path) -> str:
    """MLflow's own lookup of a `models:/` URI asks its global registry, whichever one it is given."""
    from mlflow import MlflowClient
    from mlflow.artifacts import download_artifacts

    named = re.fullmatch(r"models:/([^/']+)(?:/(\d+|latest)|@([\w-]+))", uri)
    if named is None:
        raise UserError(f"{uri} should be models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS.")
    name, number, alias = named.groups()
    try:
        client = MlflowClient(tracking_uri, tracking_uri)
        if number == "latest":
            number = max((int(known.version) for known in client.search_model_versions(f"name = '{name}'")), default=1)
        found = client.get_model_version_by_alias(name, alias) if alias else client.get_model_version(name, str(number))
        return download_artifacts(found.source, dst_path=str(folder), tracking_uri=tracking_uri)
    except Exception as error:  # MLflow's, the database's or the bucket's
        raise UserError(f"Cannot fetch {uri} from {without_credentials(tracking_uri)}: {cause_of(error)}") from None
