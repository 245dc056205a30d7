"""A study's evaluation: one MODEL scored on one dataset, by a worker of the pool."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from facetasks.catalog import stored_task
from facetasks.config import as_stored
from facetasks.errors import Damaged, TrainingFailed
from facetasks.models.allowed_code import code_in
from facetasks.models.card import find_model
from facetasks.models.pretrained import own_code_of
from facetasks.results.study import Evaluation
from facetasks.runtime.job import Job, describe_failure
from facetasks.runtime.pool.single import SingleDriver
from facetasks.runtime.pool.workers import Workers
from facetasks.search.setup import Setup
from facetasks.search.space.space import Space
from facetasks.storage.location import Location
from facetasks.versioning import digest


def space_of_model(model: str, overrides: Mapping[str, Any]) -> Space:
    """Its network, with nothing to start from or to ask the hardware, on one worker."""
    settings = find_model(model)[1]["settings"]
    recipe = as_stored(stored_task(settings, model).recipe, settings)
    recipe |= {"model.pretrained": False, "model.start_from": None, "train.precision": "fp32"}
    return Space(recipe, {**overrides, "resources.workers": 1, "resources.ray_train": False}, model)


def run_evaluation(setup: Setup, model: str, kept_in: Location, workers: Workers) -> dict[str, Any]:
    """Unless these weights have already been scored on this data."""
    weights, recipe = find_model(model)[1]["weights_sha256"], setup.space.base.recipe
    order = Evaluation(
        key=digest(weights, setup.store_for(recipe).manifest.fingerprint, own_code_of(recipe)), model=model
    )
    file = kept_in / f"{order.key}.json"
    with suppress(Damaged):
        if stored := Evaluation.read(file):
            return stored.result
    with workers.launching(setup, most_fits=1) as launch:
        workers.run(driver := SingleDriver(order), launch)
    if driver.work.status != "finished":
        raise TrainingFailed(driver.work.error)
    driver.work.write(file)
    return driver.work.result


def evaluate_on_warm_worker(job: Job, order: Evaluation) -> Evaluation:
    import torch

    from facetasks.inference.evaluate import evaluate
    from facetasks.runtime.fit import release_memory, take_resources
    from facetasks.training.saved_model import load_model

    try:
        allowed = code_in(find_model(order.model)[1]["settings"])  # the driver has checked it
        result = evaluate(load_model(order.model, take_resources(job).device, allowed), str(job.run.data), job.run.read)
        return order.replace(status="finished", result=result)
    except torch.AcceleratorError:
        raise  # the CUDA context is lost, so this process must go
    except Exception as error:
        return order.replace(status="failed", error=describe_failure(error))
    finally:
        release_memory()
