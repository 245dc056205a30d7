"""What networks cost, and limits on it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import facetasks
from facetasks.catalog import TASKS, make_network
from facetasks.errors import UserError
from facetasks.gaze.models import GazeOutput
from facetasks.models.cost import measure
from facetasks.report.html.parts.trade_offs import best_trade_offs, trade_offs
from facetasks.runtime.sweep import conclude, outcome
from facetasks.search import costs
from facetasks.search.space.space import load_space
from tests.fits import recipe_for
from tests.report.support import tables
from tests.simulated.driving import driver_of, finished

SIZES = "space.model.image_size=[16,24,32]"  # 0.5, 1.2 and 2.0 million FLOPs
LIMIT = "limit.gflops=0.0015"


@pytest.fixture
def sweep(gaze_store, tmp_path):
    def run(*settings):
        common = [f"data={gaze_store.path}", f"storage={tmp_path}", "model.name=plain", "model.window_size=2"]
        with driver_of(load_space("demo", [*common, "search.race=false", *settings])) as driver:
            sizes = []
            while fit := driver.next_fit():
                sizes.append(size := fit.settings["model.image_size"])
                driver.fit_ended(driver.fits.end(finished(fit, lambda _, size=size: 200 / size, ["p1", "p2", "p3"])))
            driver.searcher.add_costs()
            return sizes, conclude(driver, outcome(driver))

    return run


@pytest.mark.parametrize(
    ("backbone", "mparams", "multiply_adds"), [("resnet18", 11.18, 1.814), ("vit_tiny_patch16_224", 5.52, 1.253)]
)
def test_the_counts_are_the_known_ones_with_attention(backbone, mparams, multiply_adds, gaze_store):
    recipe, threads = (
        recipe_for("gaze", 224, model__size="full", model__name="plain", model__backbone=backbone),
        torch.get_num_threads(),
    )
    cost = measure(make_network(TASKS["gaze"], recipe, gaze_store.manifest, None), 224)
    assert (cost["mparams"], cost["gflops"]) == pytest.approx((mparams, 2 * multiply_adds), rel=0.005)
    assert torch.get_num_threads() == threads


def test_a_limit_keeps_a_network_out_a_looser_one_extends_the_sweep_and_a_tighter_one_is_a_new_version(sweep):
    trained, snapshot = sweep(SIZES, "train.lr=1e-3", LIMIT)
    assert set(trained) == {16, 24} and [row.params for row in snapshot.over_limit] == [{"model.image_size": 32}]
    assert [row["score"] for row in tables(trade_offs(snapshot))["costs"]] == ["all folds"] * 2 + ["over a limit"]
    trained, snapshot = sweep(SIZES, "train.lr=1e-3")
    assert (set(trained), snapshot.version) == ({32}, 1) and all(row.cost.latency_ms > 0 for row in snapshot.rows)
    trained, snapshot = sweep(SIZES, "train.lr=1e-3", LIMIT)
    assert (trained, snapshot.version, len(snapshot.rows)) == ([], 2, 2)


def test_proposals_and_controls_over_a_limit_take_nothing_from_the_budget(sweep):
    searched = [SIZES, "space.train.lr={low: 1e-4, high: 1e-2}", "controls=[{model.image_size: 32}]"]
    trained, snapshot = sweep(*searched, "limit.gflops=0.0008", "search.max_configs=5")
    assert set(trained) == {16} and len(snapshot.rows) == 5


@pytest.mark.parametrize("rates", ["[1e-3]", "{low: 1e-4, high: 1e-2}"])
def test_a_limit_that_nothing_meets_is_refused_with_the_least_cost(sweep, rates):
    with pytest.raises(UserError, match=r"limit.mparams=0.001, and the least is 0.02"):
        sweep(SIZES, f"space.train.lr={rates}", "limit.mparams=0.001")


def test_a_network_that_cannot_be_measured_is_kept_out_alone(sweep):
    networks = "space.model.network=[none, 'tests.search.test_costs:Unbuildable']"
    _, snapshot = sweep("model.image_size=16", "train.lr=1e-3", networks, LIMIT)
    assert len(snapshot.rows) == 1 and [row.cost for row in snapshot.over_limit] == [None]


class Unbuildable(GazeOutput):
    """It lacks `features`."""


def test_train_refuses_a_network_over_a_limit(gaze_store, tmp_path):
    with pytest.raises(UserError, match="within the limits"):
        facetasks.train("demo", {"limit.mparams": 0.001}, data=gaze_store.path, storage=tmp_path)


def test_a_latency_is_measured_once_and_again_only_for_a_limit_on_another_cpu(sweep, monkeypatch):
    def cost(*settings):
        return sweep("model.image_size=16", "train.lr=1e-3", *settings)[1].rows[0].cost

    first = cost()
    assert cost("limit.latency_ms=1000", "name=again") == first
    monkeypatch.setattr(costs, "cpu_name", lambda: "another")
    assert cost() == first and cost("limit.latency_ms=1000").cpu == "another"


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, unique=True))
def test_the_best_trade_offs_are_those_that_nothing_beats(points):
    unbeaten = [p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)]
    assert [points[index] for index in best_trade_offs(*zip(*points, strict=True))] == sorted(unbeaten)
