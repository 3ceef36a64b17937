import numpy as np
import pytest

from fidstore.featurizer import Spec
from fidstore.store.rows import ttl
from fidstore.store.rows.layout import NEVER, SIZE
from fidstore.store.rows.stored import StoredRows
from fidstore.store.schema.document import Document
from fidstore.store.schema.schema import Schema
from fidstore.store.table.records import STAMP, Records

from ..conftest import make_spec
from .rows import EXACT, ids, level, push

CLOCK = ids(999, slot=2)


def with_ttl(spec, duration):
    return Spec.from_dict(spec.to_dict() | {"ttl": duration})


@pytest.mark.parametrize("mode", ["full", "qr", "tiered"])
@pytest.mark.parametrize(
    ("old", "new", "remaining"),
    [
        ("100s", "1000s", 960),  # last seen 50 s ago, and a lookup up to 10 s later would not have been recorded
        ("1000s", "100s", 100),  # any lookup of the last 50 s could have gone unrecorded
        ("never", "100s", 100),
    ],
)
def test_explain_shows_when_a_row_is_forgotten_after_a_change_of_ttl(memory_store, mode, old, new, remaining):
    store = memory_store(mode=mode, ttl=old, time="t", **EXACT)
    push(store, ids(1), time=1000)
    push(store, CLOCK, time=1050)
    store.apply(with_ttl(store.spec, new))
    assert store.explain(ids(1)[0]).remaining_seconds == remaining

    push(store, CLOCK, time=1050 + remaining - 1)
    explained = store.explain(ids(1)[0])
    assert explained.remaining_seconds == 1
    assert explained.vector[0] > 0
    push(store, CLOCK, time=1050 + remaining)
    assert level(store, ids(1)) == [0]


def test_explain_shows_the_raised_ttl_of_a_waiting_fid_and_none_left_for_a_forgotten_row(memory_store):
    store = memory_store(ttl="100s", min_count=2, time="t", **EXACT)
    push(store, ids(1, 1), time=1000)
    push(store, ids(2), time=1090)
    push(store, CLOCK, time=1110)
    store.apply(with_ttl(store.spec, "1000s"))
    explained = [store.explain(fid) for fid in ids(1, 2)]
    assert [(each.state, each.remaining_seconds) for each in explained] == [("expired", 0), ("not admitted", 980)]


@pytest.mark.parametrize("seed", range(20))
def test_reads_sweeps_and_end_times_agree_through_changes_of_ttl(seed):
    random = np.random.default_rng(seed)
    durations = ["1s", "3s", "10s", "never"]
    schema = Schema(Document(make_spec(ttl=str(random.choice(durations)), min_count=2), {}).pack())
    keys = ids(*range(300))
    records = Records.blank(keys, random.choice([STAMP, schema.layout.table[0, SIZE]], len(keys)))

    now = 20_000
    for _ in range(4):
        records.restamp(now - 100 * random.integers(200, size=len(keys)))
        ends = ttl.ends_at(schema.layout, records, now)
        finite = ends[(ends > now) & (ends < NEVER)]
        for moment in {now, now + 10**6, *finite.tolist(), *(finite - 1).tolist()}:
            expired = ttl.expired(schema.layout, records, moment)
            offsets, _ = StoredRows.of(records, moment).locate(schema.layout)
            assert np.array_equal(expired, ends <= moment)
            assert np.array_equal(offsets >= 0, ~expired & (records.sizes > STAMP))
        schema = schema.changed_to(with_ttl(schema.spec, str(random.choice(durations))), now)
        now += 100 * int(random.integers(30))


def test_absent_record_never_expires():
    layout = Schema(Document(make_spec(ttl="1s"), {}).pack()).layout
    absent = Records.absent(ids(1))
    assert ttl.expired(layout, absent, 10**12).tolist() == [False]
    assert ttl.ends_at(layout, absent, 10**12).tolist() == [NEVER]
