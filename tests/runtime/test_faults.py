"""Whose fault a setback is, and when a fit has stalled."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetasks import UserError
from facetasks.activity import Activity
from facetasks.runtime.pool.faults import TRIES_PER_FIT, Faults, Setback
from facetasks.runtime.pool.pace import Pace
from facetasks.runtime.ray.nodes import NodeWatch
from tests.fits import job_for


def cluster():
    gone, set_aside = set(), {}
    return SimpleNamespace(gone=gone, set_aside=set_aside, faults=Faults(gone.__contains__, set_aside.__setitem__))


def on(node, kind="error"):
    return Setback(kind, f"broken {node}", {node}, node)


def test_a_fit_fails_only_when_it_loses_three_workers_without_getting_further():
    faults = cluster().faults
    for epochs_done in (1, 2, 3, 4, 5, 4):  # from an older checkpoint, it repeats some
        faults.note_epoch("fit", epochs_done, {"a"})
        assert faults.note_setback("fit", on("a", "death"), can_move=False) is None
    faults.note_epoch("fit", 5, {"a"})
    assert "died 3 times (broken a)" in faults.note_setback("fit", on("a", "death"), can_move=False)


@pytest.mark.parametrize("is_seen_late", [False, True])
def test_lost_nodes_never_count_against_a_fit(is_seen_late):
    world = cluster()
    for node in map(str, range(20)):
        world.gone |= set() if is_seen_late else {node}
        assert world.faults.note_setback("fit", on(node, "death"), can_move=False) is None
        world.gone.add(node)
    world.faults.note_success("fit", {"last"})
    assert not world.set_aside


def test_an_error_is_final_with_no_other_node_and_on_the_third_that_there_is():
    world = cluster()
    assert world.faults.note_setback("alone", on("a"), can_move=False) == "broken a"
    for fit in map(str, range(10)):
        assert [world.faults.note_setback(fit, on(node), can_move=True) for node in "abc"] == [None, None, "broken c"]
    assert not world.set_aside


def test_a_node_is_set_aside_when_three_of_its_failures_have_got_further_elsewhere():
    world = cluster()
    for fit in "xyz":
        assert not world.set_aside
        world.faults.note_epoch(fit, 2, {"bad"})
        world.faults.note_setback(fit, on("bad"), can_move=True)
        world.faults.note_epoch(fit, 2, {"good"})
        assert world.faults.suspects(fit) == {"bad"}
        world.faults.note_epoch(fit, 3, {"good"})
        assert not world.faults.suspects(fit)
    assert list(world.set_aside) == ["bad"] and "broken bad" in world.set_aside["bad"]


def test_a_fault_that_hits_every_node_at_once_sets_none_aside():
    world, fits = cluster(), [(f"{node}{slot}", node) for node in "abcd" for slot in range(8)]
    for fit, node in fits:
        world.faults.note_setback(fit, on(node, "stall"), can_move=True)
    for fit, node in fits:
        world.faults.note_epoch(fit, 1, {"b" if node == "a" else "a"})
    assert not world.set_aside


def test_a_node_that_mostly_works_stays():
    world = cluster()
    for fit in map(str, range(50)):
        world.faults.note_setback(fit, on("a", "death"), can_move=True)
        world.faults.note_success(fit, {"b"})
        world.faults.note_success(f"other {fit}", {"a"})
    assert not world.set_aside


@given(st.lists(st.tuples(st.sampled_from(["error", "death", "stall"]), st.sampled_from("abcd")), min_size=3))
def test_a_fit_that_gets_no_further_ends_within_its_tries(setbacks):
    faults = cluster().faults
    assert any(faults.note_setback("fit", on(node, kind), True) for kind, node in setbacks[:TRIES_PER_FIT])


def test_each_stall_doubles_the_patience():
    faults, patience = cluster().faults, []
    for _ in range(3):
        patience.append(faults.patience("fit"))
        error = faults.note_setback("fit", on("a", "stall"), can_move=False)
    assert patience == [1, 2, 4] and "resources.stall_seconds" in error


def seconds_until_stalled(kind, step_seconds, most=10_000):
    activity = Activity()
    activity.kind = kind
    pace = Pace(activity, stall_seconds=60)
    for seconds in step_seconds:
        for second in range(seconds, 0, -1):
            activity.steps += second == 1
            pace.tick()
            assert pace.stalled_for is None
    return next((second for second in range(1, most) if pace.tick() or pace.stalled_for), None)


@pytest.mark.parametrize(
    ("kind", "step_seconds", "expected"),
    [
        ("train", [1] * 5, 61),
        ("train", [200, 1, 250], 4981),
        ("train", [], 301),
        ("save", [1] * 5, 301),
        ("compile", [], 3601),
        (None, [], None),
    ],
    ids=["quick steps", "slow steps", "first step", "saving", "compiling", "waiting for the driver"],
)
def test_a_stall_is_judged_by_the_fits_own_pace(kind, step_seconds, expected):
    assert seconds_until_stalled(kind, step_seconds) == expected


def test_a_worker_that_loads_data_keeps_the_one_that_waits_for_it_from_being_stopped():
    paces = {}
    for kind in ("data", "start"):
        (activity := Activity()).kind = kind
        paces[kind] = Pace(activity, stall_seconds=60)
        for _ in range(1000):
            paces[kind].tick()
    assert paces["start"].stalled_for and not paces["start"].is_getting_on and paces["data"].is_getting_on


def test_a_worker_that_waits_for_the_bucket_keeps_the_others_from_being_stopped_for_its_own_time():
    (activity := Activity()).kind = "save"
    pace = Pace(activity, stall_seconds=60)
    assert sum(pace.tick() or pace.is_getting_on for _ in range(1000)) == 300


def test_a_bad_node_is_set_aside_though_its_wide_fits_go_on_with_their_other_node():
    world = cluster()
    for fit in "xyz":
        world.faults.note_setback(fit, Setback("error", "ECC", {"bad", "b"}, "bad"), can_move=True)
        world.faults.note_success(fit, {"b", "c"})
    assert list(world.set_aside) == ["bad"]


@pytest.mark.parametrize(("workers", "goes_on"), [(3, True), (4, False)])
def test_a_fit_waits_for_new_nodes_only_if_the_bad_one_leaves_them_room(workers, goes_on, gaze_store, tmp_path):
    grows = ["resources.max_nodes=4", "resources.node_cpus=1", f"resources.workers={workers}", "train.batch_size=12"]
    _, job = job_for("demo", f"data={gaze_store.path}", f"storage={tmp_path}", *grows)
    nodes = SimpleNamespace(reasons={"bad": "ECC"}, alive={"bad": {}}, usable=set(), has_room=lambda job: False)
    watch = NodeWatch(SimpleNamespace(cluster=nodes, local=False), job)
    with nullcontext() if goes_on else pytest.raises(UserError, match="No node is left"):
        assert watch._require_a_good_node() is None
