"""`check` and `plan` on a cluster, and nodes that join a sweep with a fault."""

import json
import re
import shutil
from contextlib import ExitStack, contextmanager

import pytest

from facetasks.storage.location import Location
from tests.commands import ROOT, free_port, read_json, scores
from tests.runtime.small_network import SPACE

pytestmark = pytest.mark.cluster


@pytest.fixture
def small(stack):
    (stack.folder / "small.yaml").write_text(SPACE)
    return stack.folder / "small.yaml"


@pytest.fixture(scope="module")
def no_deleting(stack):
    """The environment of a key that may write but not delete."""
    denial = {"Effect": "Deny", "Action": "s3:DeleteObject", "Resource": "arn:aws:s3:::faces/*"}
    denial |= {"Principal": "*", "Condition": {"StringEquals": {"aws:username": "keeper"}}}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [denial]})
    Location("s3://faces").filesystem.call_s3("put_bucket_policy", Bucket="faces", Policy=policy)
    return {"AWS_ACCESS_KEY_ID": "keeper"}


@contextmanager
def more_nodes(stack, **environments):
    """Yields the end of each one's id, as facetasks shows it."""
    with ExitStack() as nodes:
        for name, environment in environments.items():
            stack.start_node(name, env=environment)
            nodes.callback(stack.retire, name)
        yield {name: (stack.folder / f"{name}.log").read_text().split()[-1][-6:] for name in environments}


def findings(output):
    """Each place's line, with its remedies."""
    return re.findall(r"^\S.*: (?:ok \(|FAILED).*(?:\n  .*)*", output, re.MULTILINE)


def test_a_healthy_cluster_passes_with_a_line_a_node_and_is_planned_for(stack, small):
    settings = ["storage=s3://faces/checked", "resources.workers=2"]
    driver, *nodes, together = findings(stack.run("check", small, *settings, "resources.compile=true"))
    assert driver == "The driver: ok (storage, MLflow, data)" and together == "2 workers together: ok (collective)"
    assert [line.partition(": ")[2] for line in nodes] == [
        "ok (version, paths, storage, disk, compiler, data, weights, step)"
    ] * 2
    plan = stack.run("plan", small, settings[0])
    assert "the cluster, of 2 nodes, runs 2 at a time" in plan and "timed on a node's CPU" in plan
    assert not Location("s3://faces/checked").files()


def test_each_fault_of_a_node_is_named_on_its_own_line_with_its_remedy(stack, small, no_deleting, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "sitecustomize.py").write_text("import facetasks.versioning as v\nv.__version__ = '0.0.1'\n")
    faults = {
        "first": ({"CXX": "/bin/false", "SMALL_IS_BROKEN": "1", **no_deleting}, ["compiler", "step", "storage"]),
        "second": ({"FACETASKS_CACHE": f"{tmp_path}/file/cache", "AWS_ACCESS_KEY_ID": "reader"}, ["disk", "storage"]),
        "third": ({"PYTHONPATH": f"{tmp_path}:{ROOT}"}, ["version"]),
    }
    with more_nodes(stack, **{name: environment for name, (environment, _) in faults.items()}) as ids:
        found = findings(stack.run("check", small, "resources.compile=true", expect=2))
    for name, (_, checks) in faults.items():
        (line,) = (line for line in found if ids[name] in line)
        assert sorted(re.findall(r"\n  (\w+): ", line)) == checks, line
    remedies = [
        "build-essential",
        "ECC error",
        "s3:DeleteObject",
        "Set FACETASKS_CACHE",
        "s3:PutObject",
        "facetasks 0.0.1",
    ]
    assert all(remedy in "".join(found) for remedy in remedies) and sum("FAILED" not in line for line in found) == 3


def test_a_node_that_lacks_the_data_and_the_weights_is_named(stack, small, gaze_data):
    if not stack.can_hide:
        pytest.skip("needs the right to make a mount namespace")
    import safetensors.torch
    import timm

    shutil.copytree(gaze_data, stack.hidden / "gaze")
    safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), weights := stack.hidden / "own.safetensors")
    settings = [
        f"data={stack.hidden}/gaze",
        f"model.pretrained={weights}",
        "model.name=resnet18-pure",
        "model.size=full",
    ]
    found = findings(stack.run("check", stack.folder / "space.yaml", *settings, expect=2))
    (failed,) = (line for line in found if "FAILED" in line)
    assert "FAILED paths, weights" in failed and "cannot see it" in failed and "own.safetensors" in failed


def test_the_drivers_faults_are_named_together_and_a_sweep_refuses_a_key_that_cannot_delete(stack, small, no_deleting):
    away = f"tracking_uri=http://127.0.0.1:{free_port()}"
    (driver,) = findings(stack.run("check", small, away, "data=s3://faces/absent", env=no_deleting, expect=2))
    assert driver.startswith("The driver: FAILED storage, MLflow, data")
    assert "s3:DeleteObject" in stack.run("sweep", small, "storage=s3://faces/kept", env=no_deleting, expect=2)


@pytest.mark.long
def test_workers_that_cannot_reach_each_other_are_named(stack, small):
    with more_nodes(stack, apart={"GLOO_SOCKET_IFNAME": "absent0"}):
        *others, together = findings(stack.run("check", small, "resources.workers=2", expect=2))
    assert "FAILED collective" in together and "GLOO_SOCKET_IFNAME" in together and "FAILED" not in "".join(others)


def test_a_sweep_sets_aside_a_node_that_fails_its_checks_and_goes_on(stack, small):
    with more_nodes(stack, closed={"AWS_ACCESS_KEY_ID": "reader"}) as ids:
        output = stack.run("sweep", small, "name=aside", "storage=s3://faces/aside")
    assert (
        re.search(rf"{ids['closed']}\) is set aside.*s3:PutObject", output) and "Training up to 2 at a time" in output
    )
    assert len(read_json("s3://faces/aside/aside/state.json")["set_aside"]) == 1
    assert all(scores(Location("s3://faces/aside/aside")).values())
