"""A short chaos run, and a spot node that is warned of its end."""

import subprocess

import pytest

from tests.cluster.chaos import Sweep, calm_and_chaos
from tests.cluster.stack import BIN
from tests.commands import wait_for

pytestmark = pytest.mark.cluster


def test_random_faults_change_no_score_and_leave_nothing_behind(stack):
    if not stack.can_hide:
        pytest.skip("needs the right to mount a disk")
    settings = ["model.network=tests.runtime.small_network:Waiting", "resources.stall_seconds=10"]
    calm_and_chaos(stack, 90, settings, outage_seconds=5, seed=0)


def test_a_fit_on_a_node_that_is_warned_moves_with_its_last_epoch(stack):
    stack.retire("node")
    stack.start_node(env={"SMALL_STEP_SECONDS": "0.5"})  # so that its fit is the last, and far from its end
    sweep = Sweep(stack, "spot", ["search.folds=p1,p2", "train.epochs=200"])
    try:
        with stack.driver("spot", *sweep.command) as driver:

            def slow_fit():
                snapshot = sweep.folder.snapshot()
                cells = snapshot.cells if snapshot else []
                return next((c for c in cells if c.status == "running" and c.seconds > 3 * c.epochs_done > 0), None)

            key = wait_for(slow_fit).key
            node = (stack.folder / "node.log").read_text().split()[-1]
            warning = f"--address=127.0.0.1:{stack.ports['gcs']} --node-id={node} --reason=DRAIN_NODE_REASON_PREEMPTION"
            command = [BIN / "ray", "drain-node", *warning.split(), "--reason-message=spot"]
            subprocess.run(command, env=stack.environment, check=True, timeout=60)
            assert driver.wait(300) == 0, driver.output()
    finally:
        stack.retire("node")
        stack.start_node()
    log = sweep.folder.fits.log(key).read().decode()
    assert log.count("; facetasks ") == 2 and log.count(" of 200: ") == 200
