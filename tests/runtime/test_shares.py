import sys

import pytest

from facetasks.config import ResourceSettings
from facetasks.errors import UserError
from facetasks.runtime.job import Node, Resources, choose_resources, require_room
from facetasks.training.gpu import has_kernels
from tests.commands import ROOT, facetasks

GIB = 2**30
LAPTOP, HEAD, GPU_NODE = Node(8, 0, 64 * GIB), Node(0, 0, 8 * GIB), Node(32, 4, 256 * GIB)


@pytest.mark.parametrize(
    ("nodes", "settings", "fits", "share", "workers"),
    [
        ([LAPTOP], {}, 100, Resources(1, 0), 8),
        ([LAPTOP], {}, 1, Resources(8, 0), 1),
        ([LAPTOP], {"workers": 2}, 1, Resources(4, 0), 2),
        ([Node(64, 0, 16 * GIB)], {}, 100, Resources(16, 0), 4),
        ([HEAD, LAPTOP, LAPTOP], {"workers": 2}, 1, Resources(8, 0), 2),
        ([HEAD, GPU_NODE, GPU_NODE], {}, 100, Resources(4, 1), 8),
        ([GPU_NODE], {"gpus": 0.25}, 100, Resources(2, 0.25), 16),
        ([Node(2, 1, 16 * GIB)], {"gpus": 0.33}, 100, Resources(0.66, 0.33), 3),
        ([Node(32, 2, 64 * GIB)], {"gpus": 0.4}, 100, Resources(4, 0.4), 4),
        ([GPU_NODE], {"gpus": 0}, 100, Resources(1, 0), 32),
    ],
)
def test_the_default_share_uses_every_gpu_or_core(nodes, settings, fits, share, workers):
    assert choose_resources(ResourceSettings(**settings), nodes, fits) == share
    assert share.workers_on(nodes) == workers


@pytest.mark.parametrize("settings", [{"gpus": 1}, {"cpus": 9}, {"workers": 17}])
def test_a_fit_that_no_nodes_can_hold_is_refused(settings):
    resources, nodes = ResourceSettings(**settings), [LAPTOP, LAPTOP]
    with pytest.raises(UserError, match="has 16 CPUs and 0 GPUs"):
        require_room(resources, choose_resources(resources, nodes, 1), nodes, local=False)


def test_a_clusters_workers_share_compiled_code_and_do_without_if_that_fails(gaze_store, tmp_path):
    program = [sys.executable, "-m", "tests.runtime.share_compiled"]
    output = facetasks(f"data={gaze_store.path}", f"storage={tmp_path}", cwd=ROOT, program=program).stdout
    assert output.split()[-3:] == ["None", "b'first'", "None"]


def test_a_card_needs_machine_code_of_its_generation_or_older_ptx():
    cards = [(7, 0), (7, 5), (8, 9), (9, 0), (10, 3), (11, 0), (12, 0), (13, 0)]
    usable = [card for card in cards if has_kernels(["sm_75", "sm_86", "sm_100", "sm_120a", "compute_120"], *card)]
    assert usable == [(7, 5), (8, 9), (10, 3), (12, 0), (13, 0)]
