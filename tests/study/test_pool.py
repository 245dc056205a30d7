"""Several drivers in one pool, with no Ray."""

import pytest

from facetasks.results.study import Evaluation
from facetasks.runtime.pool import driver as driving
from facetasks.runtime.pool.pool import Pool
from facetasks.runtime.pool.single import SingleDriver
from facetasks.runtime.ray.nodes import Slots
from facetasks.storage.locks import LockLost
from tests.simulated.slots import simulate_slots
from tests.simulated.sweep import PEOPLE, study, write_store

EIGHT_SLOTS = {"slots": 8, "fit_seconds": 600, "driver_seconds": 0.1}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("pool") / "store", PEOPLE, faces=4)


def test_three_searches_keep_the_slots_busy_and_end_sooner_than_in_turn(store, tmp_path):
    together = simulate_slots(*study(store, tmp_path / "together", "searches"), **EIGHT_SLOTS)
    in_turn = [simulate_slots(space, **EIGHT_SLOTS) for space in study(store, tmp_path / "in turn", "searches")]
    assert together.until_last_fits >= 0.9 and together.seconds < 0.9 * sum(use.seconds for use in in_turn)


def test_the_gaze_papers_sweeps_train_nine_networks_a_person(store, tmp_path, monkeypatch):
    monkeypatch.setattr(driving, "ASK_AGAIN_SECONDS", 0)
    use = simulate_slots(*study(store, tmp_path, "paper"), **EIGHT_SLOTS)
    assert use.fits == 9 * PEOPLE and use.until_last_fits >= 0.9


def single(name, slots, **options):
    driver = SingleDriver(Evaluation(key=name, model=name), **options)
    driver.count_slots = lambda: Slots(slots, slots)
    return driver


def test_wide_and_narrow_fits_together_never_ask_for_more_than_there_is_and_an_awaited_one_goes_first():
    pool = Pool()
    for name, slots in (("half", 2), ("whole", 1), ("quarter", 4), ("awaited", 2)):
        pool.join(single(name, slots), None, is_urgent=name == "awaited")
    started = []
    while pool:
        started.append(orders := list(iter(pool.next_order, None)))
        for order in orders:
            order.member.driver.fit_ended(order.work.replace(status="finished"))
            pool.ended(order)
    assert [[order.work.key for order in orders] for orders in started] == [["awaited", "half"], ["whole"], ["quarter"]]


def test_work_that_lost_its_worker_is_handed_out_again_until_it_ends():
    pool = Pool()
    member = pool.join(single("model", 1), None)
    member.driver.fit_lost((first := pool.next_order()).work)
    pool.ended(first)
    second = pool.next_order()
    assert second.work == first.work and not member.left.is_set()
    member.driver.fit_ended(second.work.replace(status="failed"))
    pool.ended(second)
    assert member.left.is_set() and pool.next_order() is None


def test_a_drivers_error_ends_only_that_driver():
    pool = Pool(expects_more=lambda: False)
    broken, other = pool.join(single("broken", 1, may_start=lambda: 1 / 0), None), pool.join(single("other", 1), None)
    assert pool.next_order().member is other and len(pool) == 1
    assert broken.left.is_set() and isinstance(broken.error, ZeroDivisionError)


def test_closing_sends_away_those_in_the_pool_and_those_that_come_later():
    pool = Pool()
    early = pool.join(single("early", 1), None)
    pool.close()
    late = pool.join(single("late", 1), None)
    assert [(member.left.is_set(), member.has_finished) for member in (early, late)] == [(True, False)] * 2


def test_a_training_that_has_lost_its_lock_ends_at_the_watchdogs_next_round():
    def require_lock():
        raise LockLost("Another run took over")

    member = (pool := Pool()).join(driver := single("model", 1, require_lock=require_lock), None)
    with pool.minding(member):
        assert not driver.is_out_of_budget
    assert isinstance(member.error, LockLost)
