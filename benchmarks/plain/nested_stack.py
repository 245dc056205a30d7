"""The stack as its docs join it: a Tune trial for each cell, a TorchTrainer in each trial, and MLflowLoggerCallback.

usage: python -m benchmarks.plain.nested_stack SPACE.yaml DATA OUT.json
It trains with `grid.fit`, a trial on each core. facetasks starts Ray for it, so that it too stays on loopback.
"""

import json
import sys
import tempfile
from pathlib import Path

from facetasks.config import RunSettings
from facetasks.data.threads import cores
from facetasks.runtime.ray.session import ray_session
from facetasks.runtime.tracking.environment import quiet_mlflow


def sweep(space, data, storage):
    import ray.train
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.train.torch import TorchTrainer
    from ray.tune.integration.ray_train import TuneReportCallback

    from benchmarks.plain.grid import cells
    from facetasks.runtime.ray.torch_trainer import PrivateTorchConfig  # keeps torch on loopback

    grid = cells(space, data)

    def train(config):
        from benchmarks.plain.grid import row

        ray.train.report(row(*grid[config["cell"]], data, on_epoch=lambda loss: ray.train.report({"loss": loss})))

    def trial(config):
        name = tune.get_context().get_trial_id()
        run = ray.train.RunConfig(name=name, storage_path=storage, callbacks=[TuneReportCallback()])
        TorchTrainer(train, train_loop_config=config, torch_config=PrivateTorchConfig(), run_config=run).fit()

    logger = MLflowLoggerCallback(tracking_uri=f"sqlite:///{storage}/mlflow.db", experiment_name="nested")
    results = tune.Tuner(
        tune.with_resources(trial, tune.PlacementGroupFactory([{"memory": 1}])),  # its worker takes the core
        param_space={"cell": tune.grid_search(range(len(grid)))},
        tune_config=tune.TuneConfig(max_concurrent_trials=cores()),
        run_config=tune.RunConfig(verbose=0, storage_path=storage, callbacks=[logger]),
    ).fit()
    return [
        {key: result.metrics[key] for key in (*grid[0][0].params, "fold", "score", "seconds")} for result in results
    ]


@quiet_mlflow()
def main(space, data, out):
    with tempfile.TemporaryDirectory() as storage, ray_session(RunSettings(name="nested", storage=storage)):
        Path(out).write_text(json.dumps(sweep(space, data, storage)))


if __name__ == "__main__":
    main(*sys.argv[1:])
