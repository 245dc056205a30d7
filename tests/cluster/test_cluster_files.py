"""The deployment files, checked with no Docker, Kubernetes, cloud or Slurm. docs/deploy.md says what that leaves."""

import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import botocore.session
import botocore.validate
import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "cluster"
# A developer's own .env is not ours to read.
FILES = sorted(path for path in CLUSTER.rglob("*") if path.is_file() and not path.name.startswith("."))
PINS = dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text().lower(), re.MULTILINE))
DEFAULTS = {"FACETASKS_SPACE", "FACETASKS_DATA", "FACETASKS_STORAGE", "MLFLOW_TRACKING_URI"}
PRIVATE = {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0", "MLFLOW_DISABLE_TELEMETRY": "true"}


def code(name):
    """A file without its comments."""
    return re.sub(r"(^|\s)#.*", "", (CLUSTER / name).read_text())


def load(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def instructions(dockerfile, keyword):
    lines = (line.split() for line in code(dockerfile).replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == [keyword]]


def image_environment(dockerfile):
    return dict(word.split("=", 1) for words in instructions(dockerfile, "ENV") for word in words)


# Every file


def literal_secrets(text):
    assigned = r"\b\w*(?:PASSWORD|TOKEN|SECRET|_KEY|_KEY_ID)(?:=|: | = )[\"']?[^\s$\"']"
    defaulted = r"(?:PASSWORD|TOKEN|SECRET|_KEY|_KEY_ID):?[-=](?=[^\s$]+\})"
    in_url = r"://[^/\s:@]+:[^$\s][^\s@]*@"
    return re.findall(f"{assigned}|{defaulted}|{in_url}", text, re.IGNORECASE)


@pytest.mark.parametrize(
    "line", ["PGPASSWORD: abc", "admin_password = abc", "A: ${S3_KEY:-abc}", "RAY_AUTH_TOKEN='abc'", "db://u:abc@host"]
)
def test_a_literal_secret_would_be_found(line):
    assert literal_secrets(line)


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(CLUSTER)))
def test_no_secret_and_nothing_that_breaks_a_cluster(path):
    assert not literal_secrets(code(path))
    loopback_only = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER|SOCKET_IFNAME|AWS_EC2_METADATA_DISABLED"
    assert not re.search(loopback_only, code(path))
    if path.name != "aws.yaml":  # there, Ray has a container to itself
        assert not re.search("ray (stop|symmetric-run)", code(path))


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_scripts_pass_shellcheck():
    result = subprocess.run(["shellcheck", *CLUSTER.glob("*.sh")], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


# Images


@pytest.mark.parametrize("dockerfile", ["Dockerfile", "mlflow/Dockerfile"])
def test_an_image_copies_what_exists_pins_what_it_installs_and_drops_root(dockerfile):
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    for *sources, _ in instructions(dockerfile, "COPY"):
        for source in (word for word in sources if not word.startswith("--")):
            assert (ROOT / source).exists()
            assert f"!{source}" in rules
    installs = [words for words in instructions(dockerfile, "RUN") if "pip" in words]
    assert installs
    assert all("--constraint" in words for words in installs)
    for name, version in re.findall(r"([\w-]+)(?:\[\w+\])?==([\d.]+)", code(dockerfile)):
        assert PINS.get(name.lower(), version) == version
    assert instructions(dockerfile, "USER") == [["1000"]]


def test_the_image_is_private_and_gives_a_stopped_sweep_time():
    environment = image_environment("Dockerfile")
    assert environment.items() >= PRIVATE.items()
    assert int(environment["RAY_JOB_STOP_WAIT_TIME_S"]) >= 30


def test_the_image_holds_the_workflows_where_a_job_looks():
    assert re.search(r"WORKDIR \S+\nCOPY \S+ workflows workflows\n(?!.*WORKDIR)", code("Dockerfile"), re.DOTALL)
    assert os.access(ROOT / load("kuberay/rayjob.yaml")["spec"]["entrypoint"].split()[0], os.X_OK)


# KubeRay


def closed(schema):
    """Kubernetes drops a misspelt key without a word; this schema refuses it."""
    result = dict(schema)
    if "properties" in schema:
        result["properties"] = {key: closed(value) for key, value in schema["properties"].items()}
        result.setdefault("additionalProperties", False)
    if "items" in schema:
        result["items"] = closed(schema["items"])
    return result


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob"])
def test_kuberay_files_fit_their_schemas(kind):
    data = os.environ.get("FACETASKS_TEST_DATA")
    path = Path(data or "", "kuberay", f"{kind.lower()}.v1.schema.json")
    if not (data and path.exists()):
        pytest.skip("needs KubeRay's schemas in $FACETASKS_TEST_DATA/kuberay")
    validator = jsonschema.Draft7Validator(closed(json.loads(path.read_text())))
    manifest = load(f"kuberay/{kind.lower()}.yaml")
    assert (manifest["apiVersion"], manifest["kind"]) == ("ray.io/v1", kind)
    validator.validate(manifest)

    cluster = manifest["spec"].get("rayClusterSpec", manifest["spec"])
    cluster["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["imagee"] = "misspelt"
    assert not validator.is_valid(manifest)


def test_the_job_runs_on_the_same_cluster_as_the_standing_one():
    assert load("kuberay/rayjob.yaml")["spec"]["rayClusterSpec"] == load("kuberay/raycluster.yaml")["spec"]


def test_kuberay_is_authenticated_and_scales_spot_gpus_from_zero():
    spec = load("kuberay/raycluster.yaml")["spec"]
    assert spec["rayVersion"] == PINS["ray"]
    assert spec["authOptions"]["mode"] == "token"
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert spec["enableInTreeAutoscaling"]
    assert spec["autoscalerOptions"]["version"] == "v2"
    assert "spot" not in spec["headGroupSpec"]["template"]["spec"]["nodeSelector"].values()
    for group in spec["workerGroupSpecs"]:
        pod = group["template"]["spec"]
        assert group["minReplicas"] == 0 < group["maxReplicas"]
        assert "spot" in pod["nodeSelector"].values()
        assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] >= 1


def test_every_pod_has_the_defaults_the_secrets_and_a_cache():
    spec, settings = load("kuberay/raycluster.yaml")["spec"], load("kuberay/settings.yaml")
    assert settings["data"].keys() >= DEFAULTS
    cache = Path(image_environment("Dockerfile")["FACETASKS_CACHE"])
    for group in [spec["headGroupSpec"], *spec["workerGroupSpecs"]]:
        container = group["template"]["spec"]["containers"][0]
        assert {"configMapRef": {"name": settings["metadata"]["name"]}} in container["envFrom"]
        assert {"secretRef": {"name": "facetasks-credentials"}} in container["envFrom"]
        assert any(cache.is_relative_to(mount["mountPath"]) for mount in container["volumeMounts"])


def test_the_nodes_that_sweeps_are_told_of_are_those_the_autoscalers_add():
    names = ["FACETASKS_MAX_NODES", "FACETASKS_NODE_CPUS", "FACETASKS_NODE_GPUS"]
    (group,) = load("kuberay/raycluster.yaml")["spec"]["workerGroupSpecs"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    told = [load("kuberay/settings.yaml")["data"][name] for name in names]
    assert told == [str(group["maxReplicas"]), limits["cpu"], str(limits["nvidia.com/gpu"])]
    node = load("aws.yaml")["available_node_types"]["gpu-spot"]
    told = [int(re.search(rf"{name}=(\d+)", code("aws.yaml"))[1]) for name in names]
    assert told == [node["max_workers"], node["resources"]["CPU"], node["resources"]["GPU"]]


# The cluster launcher


def test_the_launcher_file_fits_rays_schema():
    ray = importlib.util.find_spec("ray")  # importing it takes seconds
    if ray is None:
        pytest.skip("needs Ray")
    schema = json.loads(Path(ray.origin).with_name("autoscaler").joinpath("ray-schema.json").read_text())
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(load("aws.yaml"))
    assert not validator.is_valid(load("aws.yaml") | {"max_wrokers": 1})


def test_the_launchers_nodes_fit_ec2s_api():
    """Ray's schema takes any node_config, and hands it to RunInstances."""
    shape = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in load("aws.yaml")["available_node_types"].values():
        botocore.validate.validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape)


def test_the_launcher_is_authenticated_and_sets_the_defaults_on_every_node():
    config = load("aws.yaml")
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "security_group" not in config["provider"]  # Ray's own opens only SSH
    assert set(re.findall(r"--env (\w+)=", " ".join(config["docker"]["run_options"]))) >= DEFAULTS
    for name, node in config["available_node_types"].items():
        assert "IamInstanceProfile" in node["node_config"]  # without one, a worker cannot read the bucket
        assert ("InstanceMarketOptions" in node["node_config"]) == (name != config["head_node_type"])


# Compose


def test_compose_publishes_only_authenticated_ports_and_on_loopback():
    services = load("mlflow/compose.yaml")["services"]
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {
        "mlflow": ["${BIND_ADDRESS:-127.0.0.1}:5000:5000"],
        "s3": ["${BIND_ADDRESS:-127.0.0.1}:8333:8333"],
    }
    assert "--app-name=basic-auth" in services["mlflow"]["command"]
    assert "-ip.bind=127.0.0.1" in services["s3"]["command"]
    assert services["s3"]["environment"].keys() >= {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
    assert image_environment("mlflow/Dockerfile")["MLFLOW_DISABLE_TELEMETRY"] == "true"


def test_compose_requires_each_secret_of_the_example():
    required = set(re.findall(r"\$\{(\w+):\?", code("mlflow/compose.yaml")))
    assert required == set(re.findall(r"(\w+)=", code("mlflow/env.example")))
    assert set(re.findall(r"\$\{(\w+)(?!\w|:\?)", code("mlflow/compose.yaml"))) == {"BIND_ADDRESS"}


def test_compose_accepts_the_file_once_the_secrets_are_filled_in(tmp_path):
    def run(*command):
        environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    programs = (["docker-compose"], ["docker", "compose"])
    compose = next((p for p in programs if shutil.which(p[0]) and run(*p, "version").returncode == 0), None)
    if compose is None:
        pytest.skip("needs Docker Compose")
    example, filled = CLUSTER / "mlflow/env.example", tmp_path / "env"
    filled.write_text(example.read_text().replace("=\n", "=filled-in\n"))
    command = [*compose, "--file", CLUSTER / "mlflow/compose.yaml", "--env-file"]
    accepted, refused = run(*command, filled, "config"), run(*command, example, "config")
    assert accepted.returncode == 0, accepted.stderr
    assert refused.returncode != 0
    assert "set it in .env" in refused.stderr


# The scripts, against stand-ins that leave their arguments and environment in $STATE

NOTE = 'note() { env >"$STATE/$1.env"; echo "$2" >"$STATE/$1.args"; }'
STAND_INS = {
    "getent": 'printf "%s STREAM\\n" ${ADDRESSES-127.0.1.1 192.0.2.1 192.0.2.2}',
    "scontrol": 'if [[ $1 == requeue ]]; then note requeue "$2"; else tr , "\\n" <<<"$3"; fi',
    "sleep": f"exec {shutil.which('sleep')} 0.02",
    "install": "true",
    "srun": """
        while [[ $1 == --* ]]; do [[ $1 == --nodelist=* ]] && export NODE=${1#*=}; shift; done
        exec "$@"
    """,
    "ray": f"""
        if [[ $1 == get-auth-token ]]; then [[ $2 == --generate || $HAS_TOKEN ]] && echo the-token; exit; fi
        note "${{NODE:-node}}" "$*"
        [[ $NODE ]] || exit 0
        [[ $NODE == "$BROKEN" ]] && exit 1
        trap 'rm -f "$STATE/$NODE.up"; exit' TERM
        [[ $NODE == "$STUCK" ]] || touch "$STATE/$NODE.up"
        while :; do {shutil.which("sleep")} 0.02; done
    """,
    "python": 'ls "$STATE" | grep -c "\\.up$"',
    "sweep": """
        trap 'sleep; python >"$STATE/nodes-at-stop"; exit 130' TERM
        python >"$STATE/nodes-at-start"
        note sweep "$*"
        while [[ $ENDLESS ]]; do sleep; done
        exit "${STATUS:-0}"
    """,
}
ALLOCATION = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_NODELIST": "a,b,c",
    "SLURMD_NODENAME": "b",
    "SLURM_CPUS_PER_TASK": "4",
}


class Checkout:
    def __init__(self, root):
        self.root, self.state, self.started = root, root / "state", []
        for folder in (self.state, root / "bin", root / "cluster"):
            folder.mkdir()
        for script in CLUSTER.glob("*.sh"):
            shutil.copy(script, root / "cluster")
        for name, body in STAND_INS.items():
            (root / "bin" / name).write_text(f"#!/usr/bin/env bash\n{NOTE}\n{body}\n")
            (root / "bin" / name).chmod(0o755)

    def start(self, script, *arguments, cwd=None, **environment):
        environment |= {"PATH": f"{self.root / 'bin'}:{os.environ['PATH']}", "STATE": str(self.state)}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [self.root / "cluster" / script, *arguments]
        process = subprocess.Popen(command, cwd=cwd or self.root, env=environment, start_new_session=True, **output)
        self.started.append(process)
        return process

    def run(self, *arguments, **options):
        """Times out if the script leaves a process behind, for that holds the pipe open."""
        process = self.start(*arguments, **options)
        output, _ = process.communicate(timeout=20)
        return process.returncode, output

    def read(self, name):
        return (self.state / name).read_text().strip()

    def environment(self, name):
        return dict(line.split("=", 1) for line in self.read(f"{name}.env").splitlines())


@pytest.fixture
def checkout(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the scripts are for Linux")
    checkout = Checkout(tmp_path)
    yield checkout
    for process in checkout.started:
        if not process.stdout.closed:  # the test failed while the script was running
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@pytest.mark.parametrize("status", [0, 3])
def test_slurm_runs_the_command_on_every_node_and_ends_as_it_does(checkout, status):
    returned, output = checkout.run("slurm.sh", "sweep", "gaze", "name=x", STATUS=str(status), **ALLOCATION)
    assert returned == status, output
    assert checkout.read("sweep.args") == "gaze name=x"
    assert checkout.read("nodes-at-start") == "3"

    driver = checkout.environment("sweep")
    address, port = driver["RAY_ADDRESS"].split(":")
    assert address == "192.0.2.1"
    assert f"--head --node-ip-address={address} --port={port} " in checkout.read("b.args")
    assert all(f"--address={address}:{port}" in checkout.read(f"{node}.args") for node in "ac")

    assert driver.items() >= PRIVATE.items()
    assert driver["FACETASKS_STORAGE"] == str(checkout.root / "runs")
    assert re.fullmatch("[0-9a-f]{64}", token := driver["RAY_AUTH_TOKEN"])
    for node in "abc":
        assert checkout.environment(node)["RAY_AUTH_TOKEN"] == token
        assert token not in output + checkout.read(f"{node}.args")


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ({"BROKEN": "b"}, "did not start on b"),
        ({"BROKEN": "c"}, "did not start on c"),
        ({"STUCK": "b", "START_TIMEOUT": "0"}, "START_TIMEOUT"),
        ({"ADDRESSES": "127.0.1.1"}, "set HEAD_IP"),
        ({"SLURM_JOB_ID": ""}, "sbatch"),
    ],
)
def test_slurm_fails_without_its_whole_cluster(checkout, trouble, message):
    returned, output = checkout.run("slurm.sh", "sweep", **ALLOCATION | trouble)
    assert returned == 1
    assert message in output
    assert not (checkout.state / "sweep.args").exists()


def test_slurm_names_a_missing_command_before_it_starts_ray(checkout):
    returned, output = checkout.run("slurm.sh", **ALLOCATION)
    assert returned == 1
    assert "cannot run workflows/lopo_sweep.py" in output
    assert not list(checkout.state.iterdir())


@pytest.mark.parametrize(
    ("warning", "restarts", "status", "is_requeued"),
    [(signal.SIGTERM, 0, 130, False), (signal.SIGUSR1, 9, 130, True), (signal.SIGUSR1, 10, 1, False)],
    ids=["cancelled", "out of time", "out of requeues"],
)
def test_slurm_lets_the_sweep_wind_down_before_ray_goes(checkout, warning, restarts, status, is_requeued):
    assert "#SBATCH --signal=B:USR1@" in (CLUSTER / "slurm.sh").read_text()
    process = checkout.start("slurm.sh", "sweep", ENDLESS="1", SLURM_RESTART_COUNT=str(restarts), **ALLOCATION)
    deadline = time.monotonic() + 20
    while not (checkout.state / "sweep.args").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    process.send_signal(warning)
    process.communicate(timeout=20)
    assert (process.returncode, (checkout.state / "requeue.args").exists()) == (status, is_requeued)
    assert checkout.read("nodes-at-stop") == "3"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["head"], "--head --dashboard-host=127.0.0.1"), (["join", "head:6379"], "--address=head:6379")],
)
def test_a_node_starts_in_the_checkout_with_its_python(checkout, arguments, expected):
    (checkout.root / ".venv/bin").mkdir(parents=True)
    settings = {"HAS_TOKEN": "1", "FACETASKS_STORAGE": "s3://bucket/runs"}
    assert checkout.run("node.sh", *arguments, "--num-cpus=1", cwd="/", **settings) == (0, "")
    assert checkout.read("node.args") == f"start --block {expected} --num-cpus=1"
    environment = checkout.environment("node")
    assert environment.items() >= (PRIVATE | settings).items()
    assert environment["PWD"] == str(checkout.root)
    assert environment["PATH"].startswith(f"{checkout.root}/.venv/bin:")
    assert int(environment["RAY_JOB_STOP_WAIT_TIME_S"]) >= 30


@pytest.mark.parametrize(("arguments", "message"), [([], "usage"), (["join"], "usage"), (["join", "h:1"], "no token")])
def test_a_node_refuses_to_guess(checkout, arguments, message):
    returned, output = checkout.run("node.sh", *arguments)
    assert returned == 2
    assert message in output
    assert not (checkout.state / "node.args").exists()
