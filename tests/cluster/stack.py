"""A team's whole stack on loopback: SeaweedFS, PostgreSQL, `mlflow server`, and a Ray of two nodes."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

from facetasks.runtime.ray.session import STAY_LOCAL
from facetasks.storage.location import Location
from facetasks.storage.outages import patiently, wait_out_outages
from tests.commands import FACETASKS, ROOT, alive, free_port, listens, mlflow_runs, running, wait_for

BIN = Path(sys.executable).parent
KEYS = {
    "facetasks-test": ["Admin", "Read", "Write", "List"],
    "reader": ["Read", "List"],
    "keeper": ["Read", "Write", "List"],  # a test's policy forbids it to delete
}
SPACE = """\
task: gaze
name: default
model: {size: debug, image_size: 32}
train: {epochs: 30, batch_size: 16, lr: 3e-3, precision: fp32}
search: {race: false}
space: {model.window_size: [1, 2]}
"""


def program(name):
    """Debian keeps PostgreSQL's programs off the PATH."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, f"`make test-cluster` needs {name}: see docs/development.md"
    return found


def answers(url):
    with suppress(OSError):
        return urllib.request.urlopen(url, timeout=2).status == 200
    return False


class Stack:
    def __init__(self, folder):
        self.folder, self._services, self.processes = folder, {}, {}
        names = (
            "s3 master volume filer s3.grpc master.grpc volume.grpc filer.grpc postgres mlflow gcs jobs agent client"
        )
        self.ports = {}
        for name in names.split():
            while (port := free_port()) in self.ports.values():
                pass
            self.ports[name] = port
        self.secrets = {name: secrets.token_hex(16) for name in ("s3", "postgres", "ray")}
        self.mlflow_uri = f"http://127.0.0.1:{self.ports['mlflow']}"
        self.hidden = folder / "hidden"  # from the second node, where this machine allows it
        self.can_hide = subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0
        for name in ("home", "hidden", "s3"):
            (folder / name).mkdir()
        (folder / "home/ray_bootstrap_config.yaml").write_text("{}")  # or the head asks cloud metadata addresses
        (folder / "space.yaml").write_text(SPACE)
        self.client_environment = {
            "AWS_ACCESS_KEY_ID": "facetasks-test",
            "AWS_SECRET_ACCESS_KEY": self.secrets["s3"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3']}",
        }
        self.environment = (
            os.environ
            | STAY_LOCAL
            | self.client_environment
            | {
                "HOME": str(folder / "home"),
                "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
                "RAY_AUTH_TOKEN": self.secrets["ray"],
                "RAY_JOB_STOP_WAIT_TIME_S": "30",
                "MLFLOW_TRACKING_URI": self.mlflow_uri,
                "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
                "FACETASKS_SPACE": str(folder / "space.yaml"),
                "FACETASKS_DATA": "s3://faces/gaze",
                "FACETASKS_STORAGE": "s3://faces/runs",
            }
        )

    def _start(self, name, command, env=None, **options):
        self._services[name] = ExitStack()
        service = running(command, self.folder / f"{name}.log", env=self.environment | (env or {}), **options)
        self.processes[name] = self._services[name].enter_context(service)

    def kill(self, name):
        self._services.pop(name).close()

    def retire(self, node):
        """Ray knows at once that it has gone. After `kill`, that takes a while."""
        for raylet in self.running_on(node, "raylet/raylet "):
            raylet.terminate()
            wait_for(lambda raylet=raylet: not alive(raylet))
        self.kill(node)

    def close(self):
        for name in reversed(list(self._services)):
            self.kill(name)

    def start_s3(self):
        ports = [
            f"-{name.replace('.', '.port.') if '.' in name else name + '.port'}={port}"
            for name, port in self.ports.items()
            if name.startswith(("s3", "master", "volume", "filer"))
        ]
        sockets = [f"-{name}.localSocket={self.folder}/{name}.sock" for name in ("s3", "filer")]
        options = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256"
        options += f" -volume.max=64 -s3 -s3.port.iceberg=0 -s3.config={self.folder}/keys.json"
        keys = [
            {"name": name, "credentials": [{"accessKey": name, "secretKey": self.secrets["s3"]}], "actions": actions}
            for name, actions in KEYS.items()
        ]
        (self.folder / "keys.json").write_text(json.dumps({"identities": keys}))
        self._start(
            "s3",
            [program("weed"), "server", f"-dir={self.folder}/s3", *options.split(), *ports, *sockets],
            cwd=self.folder / "s3",
        )
        wait_for(lambda: answers(f"http://127.0.0.1:{self.ports['s3']}/healthz"))

    def start_postgres(self):
        data, password = self.folder / "postgres/data", self.folder / "postgres/password"
        data.parent.mkdir()
        password.write_text(self.secrets["postgres"])
        as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
        if as_user:
            self.folder.chmod(0o711)
            shutil.chown(data.parent, "nobody")
        initdb = [
            program("initdb"),
            data,
            "--username=mlflow",
            f"--pwfile={password}",
            "--auth=scram-sha-256",
            "--no-sync",
        ]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/", **as_user)
        server = [program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", self.ports["postgres"], "-k", ""]
        self._start("postgres", server, cwd="/", **as_user)
        wait_for(lambda: "ready to accept" in (self.folder / "postgres.log").read_text())

    def start_mlflow(self):
        database = f"postgresql+psycopg://mlflow:{self.secrets['postgres']}@127.0.0.1:{self.ports['postgres']}/postgres"
        options = (
            f"--host 127.0.0.1 --port {self.ports['mlflow']} --workers 1 --artifacts-destination s3://faces/mlflow"
        )
        self._start(
            "mlflow",
            [BIN / "mlflow", "server", *options.split()],
            {"MLFLOW_BACKEND_STORE_URI": database},
            cwd=self.folder,
        )
        wait_for(lambda: answers(f"{self.mlflow_uri}/health"))

    def start_head(self, *more, cpus=1, env=None):
        ports = self.ports
        options = (
            f"--head --block --node-ip-address=127.0.0.1 --port={ports['gcs']} "
            f"--num-cpus={cpus} --num-gpus=0 "
            f"--dashboard-host=127.0.0.1 --dashboard-port={ports['jobs']} "
            f"--dashboard-agent-listen-port={ports['agent']} "
            f"--ray-client-server-port={ports['client']} --min-worker-port=0 --max-worker-port=0 "
            f"--object-store-memory={2**27} --temp-dir={self.folder}/ray --disable-usage-stats"
        )
        self._start(
            "head", [BIN / "ray", "start", *options.split(), *more], self._cache("head") | (env or {}), cwd=ROOT
        )
        wait_for(lambda: listens(ports["jobs"]) and listens(ports["agent"]))

    def start_node(self, name="node", cpus=1, env=None):
        log = self.folder / f"{name}.log"
        log.unlink(missing_ok=True)
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.hidden] * self.can_hide
        command = [*hide, sys.executable, Path(__file__).with_name("worker_node.py"), f"127.0.0.1:{self.ports['gcs']}"]
        self._start(name, [*command, self.folder / name, cpus], self._cache(name) | (env or {}), cwd=ROOT)
        wait_for(lambda: "joined" in log.read_text() or self.processes[name].poll() is not None)
        assert "joined" in log.read_text(), log.read_text()

    def _cache(self, node):
        return {"FACETASKS_CACHE": str(self.folder / f"cache-{node}")}

    @contextmanager
    def driver(self, name, *arguments, env=None):
        """A facetasks command that joins the cluster from the head, with its output in `<name>.log`."""
        log = self.folder / f"{name}.log"
        log.unlink(missing_ok=True)
        own = {"RAY_ADDRESS": f"127.0.0.1:{self.ports['gcs']}", "RAY_TMPDIR": str(self.folder), **self._cache("head")}
        with running([*FACETASKS, *arguments], log, cwd=ROOT, env=self.environment | own | (env or {})) as process:
            process.output = log.read_text
            yield process

    def run(self, *arguments, expect=0, env=None):
        with self.driver("command", *arguments, env=env) as process:
            assert process.wait(600) == expect and "Traceback" not in process.output(), process.output()
            return process.output()

    def job(self, *arguments, ok=True):
        """`ray job ...` from the checkout, with nothing in its environment for the job to inherit."""
        address = {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self.ports['jobs']}"}
        environment = {
            name: value for name, value in self.environment.items() if not name.startswith(("FACETASKS", "AWS_S"))
        }
        done = subprocess.run(
            [BIN / "ray", "job", *arguments],
            cwd=ROOT,
            env=environment | address,
            capture_output=True,
            text=True,
            timeout=600,
        )
        output = done.stdout + done.stderr
        assert (done.returncode == 0) == ok and "Traceback" not in output, output
        assert not any(secret in output for secret in self.secrets.values())
        return output

    def running_on(self, node, title):
        """Our processes on a node whose command line holds `title`."""
        found = []
        for process in self.processes[node].children(recursive=True):
            with suppress(Exception):  # it has just ended
                found += [process] * (title in " ".join(process.cmdline()))
        return found


@contextmanager
def new_stack():
    """With nothing started."""
    # Not under pytest's folder: Ray's socket paths must be short, and PostgreSQL's user must get in.
    with tempfile.TemporaryDirectory(prefix="ft", dir="/tmp") as folder, closing(Stack(Path(folder))) as stack:
        yield stack


@contextmanager
def whole_stack(datasets):
    """With the bucket `faces`, which holds these folders by name. This process has its keys."""
    with new_stack() as stack, patch.dict(os.environ, stack.client_environment), wait_out_outages():
        stack.start_s3()
        stack.start_postgres()
        bucket = Location("s3://faces").filesystem
        try:
            bucket.mkdir("faces")
            for name, data in datasets.items():
                upload = partial(bucket.put, f"{data}/", f"faces/{name}", recursive=True)
                patiently(upload, "s3://faces", is_local=False, changes=True)  # it is "healthy" before it has a volume
            stack.start_mlflow()
            stack.start_head()
            stack.start_node()
            yield stack
        finally:
            bucket.clear_instance_cache()


def artifacts_of(stack, experiment):
    """The paths of the files that the server keeps in the bucket for it."""
    client, _ = mlflow_runs(stack.mlflow_uri, experiment)
    return list(Location(f"s3://faces/mlflow/{client.get_experiment_by_name(experiment).experiment_id}").files())
