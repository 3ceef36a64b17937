import numpy as np
import pytest

from fidstore.featurizer import InputError, Spec
from fidstore.store import SpecMismatch

from ..conftest import Places
from .rows import EXACT, ids, level, push

CLOCK = ids(999, slot=2)
TIMED = {"time": "t", **EXACT}


@pytest.fixture(params=["memory", "folder", "redis", "cluster"])
def new_store(request, stack):
    return Places(request.param, request, stack)


def changed(store, slots=(), **keys):
    table = store.spec.to_dict()
    return Spec.from_dict(
        table | keys | {"slots": {name: slot for name, slot in (table["slots"] | dict(slots)).items() if slot}}
    )


def test_running_handles_follow_a_new_slot_and_rate_and_the_old_spec_is_refused(new_store):
    store = new_store({"b": {"id": 5}}, **EXACT)
    other, old = new_store.again(store), store.spec
    push(other, ids(1, slot=5))
    changes = store.apply(changed(store, {"a": {"id": 1, "dim": 2}}, optimizer={"kind": "sgd", "lr": 10.0}))
    assert "optimizer.lr from 1.0 to 10.0" in changes
    push(other, np.concatenate([ids(1), ids(1, slot=5)]))
    assert level(store, ids(1)) + level(store, ids(1, slot=5)) == [10, 11]
    assert [(region.slots, region.rows) for region in store.stats().regions] == [(["a"], 1), (["b"], 1)]
    assert store.apply(other.spec) == []
    if new_store.kind != "memory":
        with pytest.raises(SpecMismatch, match=r"slots\.a"):
            new_store.again(store, old)


def test_raising_a_ttl_revives_nothing_and_keeps_the_living(new_store):
    store = new_store(ttl="100s", min_count=2, **TIMED)
    push(store, ids(1, 1, 3), time=1000)
    push(store, ids(2, 2), time=1050)
    push(store, CLOCK, time=1110)
    store.apply(changed(store, ttl="never"))
    push(store, ids(3), time=5000)
    assert level(new_store.again(store), ids(1, 2, 3)) == [0, 2, 0]


def test_first_ttl_spares_rows_whose_lookups_were_never_recorded(new_store):
    store = new_store(**TIMED)
    push(store, ids(1, 2), time=1000)
    push(store, CLOCK, time=9000)
    store.apply(changed(store, ttl="100s"))
    push(store, CLOCK, time=9080)
    assert level(store, ids(1)) == [1]
    push(store, CLOCK, time=9100)
    assert level(store, ids(1, 2)) == [1, 0]


def test_lower_ttl_forgets_rows_that_are_known_to_be_idle(new_store):
    store = new_store(ttl="1000s", **TIMED)
    push(store, ids(1), time=1000)
    push(store, ids(2), time=1500)
    store.apply(changed(store, ttl="100s"))
    assert level(store, ids(1, 2)) == [0, 1]


def test_retired_slot_frees_its_rows_and_keeps_the_width(new_store):
    store = new_store({"wide": {"id": 1, "dim": 8}, "item": {"id": 2}})
    push(store, np.concatenate([ids(1, 2), CLOCK]))
    store.apply(changed(store, {"wide": {"id": 1, "dim": 8, "retired": True}}))
    store.sweep()
    assert (len(store), store.lookup(CLOCK).shape) == (1, (1, 8))
    with pytest.raises(InputError, match="retired"):
        store.lookup(ids(1))


def test_change_of_meaning_is_refused(new_store):
    store = new_store({"a": {"id": 1}, "b": {"id": 5, "mode": "hash"}})
    before = store.spec
    cases = [
        ({}, {"dim": 8}, "dim"),
        ({}, {"seed": 1}, "seed"),
        ({}, {"optimizer": "adam"}, "optimizer.kind"),
        ({}, {"time": "t"}, "time"),
        ({}, {"budget": "1MB"}, "budget"),
        ({"a": None}, {}, "retired = true"),
        ({"a": {"id": 2}}, {}, "slots.a.id"),
        ({"a": {"id": 1, "type": "int"}}, {}, "slots.a.type"),
        ({"a": {"id": 1, "counts": True}}, {}, "slots.a.counts"),
        ({"c": {"id": 3, "dim": 99}}, {}, "wider"),
        ({"c": {"id": 3, "mode": "hash"}}, {}, "anew"),
    ]
    for slots, keys, message in cases:
        with pytest.raises(SpecMismatch, match=message):
            store.apply(changed(store, slots, **keys))
    assert new_store.again(store).spec == before
