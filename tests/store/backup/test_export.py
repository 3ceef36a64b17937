import threading
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from fidstore.featurizer import InputError
from fidstore.store import Mark, StoreError, export_store, import_store, open_store
from fidstore.store.backup import restore
from fidstore.store.backup.vectors import export_vectors
from fidstore.store.modes import MODES
from fidstore.store.shard import compaction

from ..rows import EXACT, ids, level, push

SLOTS = {mode: {"id": number, "mode": mode, "budget": "30KB"} for number, mode in enumerate(MODES, start=1)}
SLOTS["full"] = {"id": 1, "min_count": 2, "dtype": "float16"}
SLOTS["semantic"]["companions"] = ["full"]
FIDS = np.concatenate([ids(*range(300), slot=slot["id"]) for slot in SLOTS.values()])


def learn(store, time):
    picks = np.random.default_rng(time).integers(len(FIDS), size=3000)
    push(store, FIDS[picks], by=0.01, codes=1 + picks << 20, labels=picks % 2, time=time, mark=Mark("run", time))


def test_import_learns_on_exactly_as_the_original(new_lasting_store, memory_store, stack):
    original = memory_store(SLOTS, time="t", ttl="100s", counts=True, optimizer="adam")
    for time in (1000, 1050, 1090):
        learn(original, time)
        original.put_blob("model", b"weights")
    export_store(original, "first.parquet")
    moved = stack.enter_context(import_store("first.parquet", new_lasting_store.url))
    assert export_store(moved, "second.parquet") == len(original)
    back = stack.enter_context(import_store("second.parquet", "memory://"))
    assert original.stats().waiting > 0
    for store in (original, moved, back):
        assert (store.stats().mark, store.get_blob("model")[::2]) == (Mark("run", 1090), (3, b"weights"))
        learn(store, 1160)
    for store in (moved, back):
        for got, expected in zip(store.lookup(FIDS, counts=True), original.lookup(FIDS, counts=True), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-4)


def test_export_while_learning_is_of_one_moment(new_lasting_store, monkeypatch, stack):
    monkeypatch.setattr(compaction, "COMPACT_AT_BYTES", 50_000)
    store, fids, stop = new_lasting_store(**EXACT), ids(*range(20_000)), threading.Event()
    writer = new_lasting_store.again(store)
    push(store, fids)
    store.compact()

    def keep_learning():
        for step in range(100_000):
            push(writer, fids[step % 20 :: 20], mark=Mark("run", step))
            writer.compact()
            if stop.is_set():
                return

    (thread := threading.Thread(target=keep_learning)).start()
    stack.callback(thread.join)
    stack.callback(stop.set)
    export_store(store, "busy.parquet")
    with import_store("busy.parquet", "memory://") as copy:
        homes = store.shards_of(fids)
        for home in np.unique(homes):
            # The updates go round 20 groups of rows, so at any one moment no group is behind a later one.
            levels = [set(level(copy, fids[group::20][homes[group::20] == home])) for group in range(20)]
            in_turn = [each for (each,) in levels]
            assert in_turn == sorted(in_turn, reverse=True) and in_turn[0] - in_turn[-1] <= 1


@pytest.fixture
def exported(memory_store):
    store = memory_store(**EXACT)
    push(store, ids(*range(5000)))
    export_store(store, "export.parquet")
    return Path("export.parquet")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:9999], lambda data: data[:9999] + b"!" + data[10_000:]]
)
def test_truncated_or_damaged_export_is_refused_whole(exported, damage):
    exported.write_bytes(damage(exported.read_bytes()))
    with pytest.raises(InputError, match="cut short or damaged"):
        import_store(exported, "data")
    assert not Path("data").exists()


def test_import_never_overwrites_and_one_that_was_cut_off_is_not_served(exported, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(restore, "_finish", lambda *arguments: 1 / 0)
        import_store(exported, "data")
    with pytest.raises(StoreError, match="not finished"):
        open_store("data")
    import_store(exported, "data").close()
    with pytest.raises(StoreError, match="already holds data"):
        import_store(exported, "data")
    with import_store(exported, "data", name="copy") as copy:
        assert len(copy) == 5000


def test_vectors_are_those_of_the_live_rows_each_once(new_lasting_store):
    store = new_lasting_store({"user": {"id": 1, "dim": 2}, "item": {"id": 2}}, time="t", ttl="100s", **EXACT)
    push(store, ids(*range(4000)), time=1000)
    push(store, ids(*range(3000)), time=1050)
    store.compact()
    push(store, np.concatenate([ids(0), ids(7, slot=2)]), time=1100)
    assert export_vectors(store, "vectors.parquet") == 3001
    rows = pl.read_parquet("vectors.parquet").sort("fid").rows()
    assert rows[:2] + rows[-1:] == [
        (1 << 48, "user", [3, 3]),
        ((1 << 48) + 1, "user", [2, 2]),
        ((2 << 48) + 7, "item", [1] * 4),
    ]


def test_export_whose_spec_was_altered_is_refused(exported):
    table = pq.read_table(exported)
    altered = {key: value.replace(b'"seed":0', b'"seed":1') for key, value in table.schema.metadata.items()}
    pq.write_table(table.replace_schema_metadata(altered), exported, row_group_size=1)
    with pytest.raises(InputError, match="damaged"):
        import_store(exported, "data")


def test_new_export_is_private_and_one_that_is_replaced_keeps_its_permissions(memory_store):
    store = memory_store()
    for export in (export_store, export_vectors):
        path = Path(f"{export.__name__}.parquet")
        export(store, path)
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o640)
        export(store, path)
        assert path.stat().st_mode & 0o777 == 0o640


def test_import_changes_the_number_of_shards_and_keeps_marks_fence_and_guards(memory_store):
    store = memory_store(**EXACT)
    push(store, ids(*range(500)), mark=Mark("a", 5))
    push(store, ids(*range(500)), mark=Mark("b", 1), fence=7)
    store.put_blob("kept", b"x", guarded=True)
    store.put_blob("lease", b"x", exported=False)
    export_store(store, "export.parquet")
    with import_store("export.parquet", "data?shards=7") as copy:
        assert (copy.shards, copy.stats().fence, copy.get_blob("lease")) == (7, 7, None)
        assert push(copy, ids(*range(500)), mark=Mark("a", 5)).repeated
        assert set(level(copy, ids(*range(500)))) == {2}
        with pytest.raises(InputError, match="guarded"):
            copy.put_blob("kept", b"y")
