"""Ray's own autoscaler, with the provider that starts its nodes on this machine."""

import json
import time
from itertools import groupby

import pytest

from tests.cluster.stack import new_stack
from tests.commands import results
from tests.runtime.small_network import SPACE

pytestmark = pytest.mark.cluster
# By its path, for the wheel lacks the defaults that the type `fake_multinode` would read.
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
HEAD, MOST_NODES = "f" * 51 + "0" * 5, 3


def start_autoscaling_head(stack):
    provider = {
        "type": "external",
        "module": PROVIDER,
        "gcs_address": f"127.0.0.1:{stack.ports['gcs']}",
        "head_node_id": HEAD,
    }
    provider |= dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True)
    worker = {"resources": {"CPU": 1, "object_store_memory": 2**27}, "min_workers": 0, "max_workers": MOST_NODES}
    kinds = {"ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0}, "worker": worker}
    commands = ["initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
    config = {
        "cluster_name": "loopback",
        "provider": provider | {"launch_multiple": True},
        "max_workers": MOST_NODES,
        "idle_timeout_minutes": 0.1,
        "upscaling_speed": 1,
        "head_node_type": "ray.head.default",
        "available_node_types": {name: kind | {"node_config": {}} for name, kind in kinds.items()},
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in commands},
    }
    (stack.folder / "autoscaling.json").write_text(json.dumps(config))
    environment = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "1"}
    environment |= {"RAY_CLOUD_INSTANCE_ID": HEAD, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD}
    stack.start_head(f"--autoscaling-config={stack.folder}/autoscaling.json", cpus=0, env=environment)


def test_it_grows_from_no_worker_to_its_limit_and_shrinks_in_the_tail(gaze_store, tmp_path):
    (tmp_path / "small.yaml").write_text(SPACE)
    settings = [f"data={gaze_store.path}", f"storage={tmp_path}/runs", f"tracking_uri=sqlite:///{tmp_path}/mlflow.db"]
    settings += ["search.folds=p1", "space.train.epochs=[50,10,9,8]", f"resources.max_nodes={MOST_NODES}"]
    counts = []
    with new_stack() as stack:
        stack.environment["SMALL_STEP_SECONDS"] = "0.4"
        start_autoscaling_head(stack)
        with stack.driver("sweep", "sweep", tmp_path / "small.yaml", *settings) as driver:
            give_up = time.monotonic() + 500
            while len(list(tmp_path.glob("runs/_fits/records/*"))) < 4:
                assert driver.poll() is None and time.monotonic() < give_up, driver.output()
                counts.append(len(stack.running_on("head", "raylet/raylet ")) - 1)
                time.sleep(0.5)
            assert driver.wait(120) == 0, driver.output()
    sizes = [count for count, _ in groupby(counts)]
    assert (sizes[0], max(sizes), sizes[-1]) == (0, MOST_NODES, 1), sizes
    assert all(row["score"] for row in results(tmp_path / "runs/small"))
