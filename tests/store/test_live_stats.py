import pytest

from .rows import ids, push


@pytest.fixture
def aged(new_store):
    """Of 8 rows and 2 waiting FIDs, 5 rows and 1 FID are past their ttl. A sweep may or may not have erased them."""
    store = new_store(ttl="100s", time="t", min_count=2)
    push(store, ids(1, 2, 3, 4, 5).repeat(2), time=1000)
    push(store, ids(6), time=1000)
    push(store, ids(7, 8, 9, slot=2).repeat(2), time=1090)
    push(store, ids(10), time=1100)
    return store


def test_live_stats_are_what_a_sweep_leaves(aged):
    live = aged.live_stats()
    assert (live.rows, live.waiting) == (3, 1)
    assert [(region.rows, region.expired) for region in live.regions] == [(0, 5), (3, 0)]
    aged.sweep()
    assert aged.stats() == live


def test_a_store_past_the_scan_limit_gives_its_stored_totals(memory_store):
    store = memory_store(ttl="100s", time="t")
    push(store, ids(1, 2), time=1000)
    push(store, ids(3), time=1095)
    store.sweep()  # so that no other is due
    push(store, ids(4), time=1100)
    assert store.live_stats(scan_limit=3).rows == 4
    assert store.live_stats(scan_limit=4).rows == 2


def test_row_that_learns_again_after_its_ttl_counts_as_expired_without_a_sweep(new_store):
    store = new_store(ttl="100s", time="t")
    push(store, ids(1, 2), time=1000)
    push(store, ids(1), time=1100)
    live = store.live_stats()
    assert (live.rows, live.regions[0].expired) == (1, 2)
