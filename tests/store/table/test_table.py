import mmap
import os

import numpy as np
import pytest

from fidstore.common.errors import DamagedData
from fidstore.store.table.probing import MISSING
from fidstore.store.table.records import HEADER, Records
from fidstore.store.table.table import Table


def records_of(payloads):
    records = Records.blank(np.array(list(payloads), np.int64), np.array([len(each) for each in payloads.values()]))
    for start, payload in zip(records.starts, payloads.values(), strict=False):
        records.words[start + HEADER : start + HEADER + len(payload)] = payload
    return records


def payloads_of(records):
    bounds = zip(records.keys.tolist(), records.starts, records.starts[1:], strict=False)
    return {key: records.words[start + HEADER : stop].tolist() for key, start, stop in bounds}


def test_table_agrees_with_a_dictionary_through_growth_erasure_and_shrinking():
    random = np.random.default_rng(0)
    table = Table(complete=True)
    model = {}
    for erased_share in [0.1] * 20 + [0.97] * 30:
        keys = np.unique(random.integers(1, 9000, 1500)) * random.choice([1, -1, 2**40])
        sizes = np.where(random.random(len(keys)) < erased_share, 0, random.choice([2, 3, 7], len(keys)))
        changes = {key: random.integers(-99, 99, size).tolist() for key, size in zip(keys.tolist(), sizes, strict=True)}
        table.write(records_of(changes))
        table.shrink()
        model = {key: payload for key, payload in (model | changes).items() if payload}
        listed = np.concatenate([table.keys(part, 8) for part in range(8)])
        assert len(listed) == len(table) == len(model)
        assert payloads_of(table.records(listed)) == model


def test_cache_drops_unused_rows_first_and_pinned_ones_never():
    table = Table(complete=False)
    keys = np.arange(1, 9001)
    table.write(records_of({key: [key] * 6 for key in keys[:1000].tolist()}))
    table.put_fetched(records_of({key: [-key] * 6 for key in keys.tolist()}))
    table.find(keys[1000:2000])
    table.evict_to(250_000)
    assert len(table) < 5000
    assert payloads_of(table.records(keys[:2000])) == {
        key: [key if key <= 1000 else -key] * 6 for key in range(1, 2001)
    }
    table.evict_to(0)
    assert (table.find(keys) != MISSING).tolist() == (keys <= 1000).tolist()


@pytest.mark.parametrize("damage", [lambda data: data[:-4], lambda data: data + b"x", lambda data: data[:11] + b"\xff"])
def test_damaged_records_are_refused(damage):
    with pytest.raises(DamagedData, match="damaged"):
        Records.parse(damage(records_of({1: [2, 3, 4]}).words.tobytes()))


def test_every_key_is_found_and_listed_at_each_stage_of_growth():
    random = np.random.default_rng(1)
    table = Table(complete=True)
    keys = random.permutation(np.arange(1, 12_001))
    for stop in range(20, len(keys), 20):  # puts so small that each doubling takes many
        table.write(records_of({key: [key, 0] for key in keys[stop - 20 : stop].tolist()}))
        table.write(Records.absent(keys[stop - 1 : stop].copy()))
        kept = keys[:stop][np.arange(stop) % 20 != 19]
        assert table.records(kept).words[HEADER::5].tolist() == kept.tolist()
        assert np.array_equal(np.sort(np.concatenate([table.keys(part, 3) for part in range(3)])), np.sort(kept))


def arena_addresses_while_growing():
    """Grow a table far past the size from which it reserves address space, and check that it keeps every record."""
    table = Table(complete=True)
    addresses = set()
    keys = np.arange(1, 800_001)
    for batch in np.split(keys, 8):
        records = Records.blank(batch, np.full(len(batch), 20))
        records.restamp(batch)
        table.write(records)
        addresses.add(table.arena.ctypes.data)
    assert np.array_equal(table.records(keys).last_seen(), keys)
    return addresses


def test_large_table_grows_without_being_copied():
    assert len(arena_addresses_while_growing()) == 1


@pytest.mark.parametrize(("module", "name"), [(os, "sysconf"), (mmap, "MAP_PRIVATE")])
def test_large_table_grows_by_copying_on_a_system_that_lacks(monkeypatch, module, name):
    monkeypatch.delattr(module, name)
    assert len(arena_addresses_while_growing()) > 1


def test_large_table_grows_by_copying_when_the_size_of_memory_is_unknown(monkeypatch):
    sysconf = os.sysconf
    monkeypatch.setattr(os, "sysconf", lambda name: sysconf(f"NO_{name}"))
    assert len(arena_addresses_while_growing()) > 1
