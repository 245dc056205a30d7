"""Time what orchestration adds to each fit, beside Ray Train nested in Tune as Ray's docs show it.

usage: python -m benchmarks.overhead
Both run one fit at a time. Ours are whole, tiny fits through the real command, with records and MLflow;
the time outside each fit's own training is the overhead. The alternative's fits are empty.
"""

import subprocess
import sys
import tempfile
import time

from facetasks.config import RunSettings
from facetasks.runtime.session import ray_session, ray_storage, this_machine
from facetasks.search.folder import SweepFolder
from facetasks.storage import Location

TINY = ["model.image_size=16", "train.epochs=1", "train.batch_size=960", "model.window_size=2", "search.race=false"]
RATES = "space.train.lr={low: 1e-4, high: 1e-3, step: 1e-4}"
NESTED_TRIALS = 3


def ours(storage):
    """The seconds of overhead a fit, the number of fits, and the command's fixed cost."""
    one_at_a_time = f"resources.cpus={this_machine(count_gpus=False).cpus}"
    command = [sys.executable, "-m", "facetasks", "sweep", "demo", *TINY, RATES, one_at_a_time, "resources.gpus=0"]
    start = time.time()
    subprocess.run([*command, f"storage={storage}"], check=True, capture_output=True)
    whole = time.time() - start
    first, *_, last = records = SweepFolder(Location(storage) / "demo").records()
    between = last.started - first.started - sum(record.seconds for record in records[:-1])
    return between / (len(records) - 1), len(records), whole - between - sum(record.seconds for record in records)


def nested(storage):
    """The seconds for each trial after the first."""
    with ray_session(RunSettings(name="nested", storage=storage)) as session:
        import ray.train
        from ray import tune
        from ray.train.torch import TorchTrainer

        from facetasks.runtime.torch_trainer import PrivateTorchConfig  # keeps torch on loopback

        def trial(config):
            run = ray.train.RunConfig(name=tune.get_context().get_trial_id(), **ray_storage(session.scratch))
            TorchTrainer(lambda: None, torch_config=PrivateTorchConfig(), run_config=run).fit()
            tune.report({"ended": time.time()})

        results = tune.Tuner(
            trial,
            tune_config=tune.TuneConfig(num_samples=NESTED_TRIALS, max_concurrent_trials=1),
            run_config=tune.RunConfig(verbose=0, **ray_storage(session.scratch)),
        ).fit()
        ends = [result.metrics["ended"] for result in results]
    return (max(ends) - min(ends)) / (NESTED_TRIALS - 1)


def main():
    with tempfile.TemporaryDirectory() as storage:
        overhead, fits, fixed = ours(storage)
        print(f"facetasks             {overhead:6.3f} s a fit, over {fits} fits; {fixed:.1f} s once, to start and end")
        theirs = nested(storage)
        print(f"Train nested in Tune  {theirs:6.3f} s a fit: {theirs / overhead:.0f} times as much")


if __name__ == "__main__":
    main()
