"""One more Ray node on this machine. `ray start --address` refuses to join a head that is held to loopback."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

ports = {"min_worker_port": 0, "max_worker_port": 0, "node_manager_port": 0, "dashboard_agent_listen_port": None}
node = Node(
    RayParams(
        gcs_address=sys.argv[1],
        temp_dir=sys.argv[2],
        node_ip_address="127.0.0.1",
        num_cpus=int(sys.argv[3]),
        num_gpus=0,
        object_store_memory=2**27,
        **ports,
    ),
    head=False,
)
print("joined as", node.node_id, flush=True)
signal.pause()
