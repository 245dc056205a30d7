"""Files in MLflow: a run's artifacts, and a MODEL in the registry."""

import re
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from facetasks.errors import UserError
from facetasks.models.card import find_model
from facetasks.results.versions import MODEL_FILES
from facetasks.runtime.tracking.database import local_folder
from facetasks.storage.location import Location, without_credentials
from facetasks.versioning import digest

LOADER = "facetasks.runtime.registry"
LIBRARIES = ("torch", "timm", "safetensors", "numpy")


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


def register(client: Any, run_id: str, folder: Location, name: str, tags: dict[str, str]) -> str:
    """Log the model under the run, make it a version of `name` unless it is one, and return its URI."""
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    _, card = find_model(folder.url)
    tags = tags | {"content": digest(card)}
    as_format_1 = digest({key: value for key, value in card.items() if key not in ("input_scale", "corrections")})
    earlier = client.search_model_versions(f"run_id = '{run_id}'")
    known = next(
        (v for v in earlier if v.name == name and v.tags.get("content") in (tags["content"], as_format_1)), None
    )
    # An earlier version keeps its files.
    place = known.source.rpartition("/")[2] if known else f"model-{len(earlier) + 1}" if earlier else "model"
    artifacts, files = client.get_run(run_id).info.artifact_uri, f"{place}/data/model"
    if known:
        here = local_folder(artifacts)
        if len((here / files).names() if here else client.list_artifacts(run_id, files)) >= len(MODEL_FILES):
            return f"models:/{name}/{known.version}"
    signature = ModelSignature(
        Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, -1, 3))]),
        Schema([TensorSpec(np.dtype(np.float32), (-1, *card["data"]["label_shape"]))]),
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
            log_file(client, run_id, artifacts, f"{place}/{file}", saved / file)
    for file in MODEL_FILES:
        log_file(client, run_id, artifacts, f"{files}/{file}", folder / file)
    if known:  # its files had been lost
        return f"models:/{name}/{known.version}"
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    source = f"{artifacts}/{place}"
    return f"models:/{name}/{client.create_model_version(name, source, run_id, tags, await_creation_for=0).version}"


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
        raise UserError(without_credentials(f"Cannot fetch {uri} from {tracking_uri}: {str(error)[:300]}")) from None
