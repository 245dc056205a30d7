"""Several workers against one, in real processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from facetasks.data.store import Store
from tests.fits import finish, start


def train_without_batch_norm(store, **worker):
    """Batch norm and stochastic depth are all that depends on how a batch is shared out."""
    training = start(store, train__batch_size=15, model__name="swint-ge", augment__turn=10, **worker)
    for module in training.network.modules():
        if hasattr(module, "drop_prob"):
            module.drop_prob = 0
    return finish(training)


def test_two_workers_with_uneven_shares_train_as_one_does(gaze_store, tmp_path):
    command = [sys.executable, "-m", "tests.training.test_data_parallel", str(gaze_store.path), str(tmp_path / "meet")]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    options = {"cwd": Path(__file__).parents[2], "env": environment, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([*command, str(rank)], **options) for rank in range(2)]
    losses, score = train_without_batch_norm(gaze_store)
    for worker in workers:
        shared_losses, shared_score = json.loads(worker.communicate(timeout=120)[0].splitlines()[-1])
        assert [*shared_losses, shared_score] == pytest.approx([*losses, score], rel=1e-3)


if __name__ == "__main__":
    path, meeting, rank = sys.argv[1:]
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{meeting}", rank=int(rank), world_size=2)
    print(json.dumps(train_without_batch_norm(Store(Path(path)), rank=int(rank), count=2)))
    dist.destroy_process_group()
