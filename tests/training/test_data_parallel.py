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
from tests.fits import finish, start, use_backend

pytestmark = pytest.mark.slow
# Batch norm and DropPath are all that depends on how a batch is shared out.
SETTINGS = {"train__batch_size": 15, "model__name": "swint-ge", "model__drop_path": 0, "augment__turn": 10}


def two_workers(case, store, folder):
    command = [sys.executable, "-m", "tests.training.test_data_parallel", case, store.path, folder / "meet"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    options = {"cwd": Path(__file__).parents[2], "env": environment, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([*command, str(rank)], **options) for rank in range(2)]
    return [json.loads(worker.communicate(timeout=600)[0].splitlines()[-1]) for worker in workers]


@pytest.mark.parametrize(
    ("case", "compiled"),
    [
        ("eager", [False, False]),
        ("second-cannot-compile", [True, False]),
        pytest.param("inductor", [True, True], marks=pytest.mark.long),
    ],
)
def test_two_workers_with_uneven_shares_train_as_one_does(case, compiled, gaze_store, tmp_path):
    losses, score = finish(start(gaze_store, **SETTINGS))
    workers = two_workers(case, gaze_store, tmp_path)
    assert [bool(worker["parts"]) for worker in workers] == compiled
    for worker in workers:
        assert worker["results"] == pytest.approx([*losses, score], rel=1e-3)
        assert len(worker["warnings"]) == (case == "second-cannot-compile")


def test_workers_use_bf16_only_if_they_all_have_it(gaze_store, tmp_path):
    assert [worker["precision"] for worker in two_workers("first-has-bf16", gaze_store, tmp_path)] == ["fp32"] * 2


def work(case, store, rank):
    patch, settings = pytest.MonkeyPatch(), SETTINGS | {"compile": case in ("inductor", "second-cannot-compile")}
    if case == "second-cannot-compile":
        use_backend(patch, lambda graph, inputs: 1 / 0 if rank else graph.forward)
    if case == "first-has-bf16":
        patch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": rank == 0})
        settings["train__precision"] = "auto"
    training = start(store, rank=rank, count=2, **settings)
    losses, score = finish(training)
    fast = training.fast_path
    return {
        "results": [*losses, score],
        "precision": training.step.precision,
        "parts": fast.parts,
        "warnings": fast.warnings,
    }


if __name__ == "__main__":
    case, path, meeting, rank = sys.argv[1:]
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{meeting}", rank=int(rank), world_size=2)
    print(json.dumps(work(case, Store(Path(path)), int(rank))))
    dist.destroy_process_group()
