"""What each rank of a test runs: `python -m tests.ctr.ranks.programs NAME ARGUMENTS...`."""

import sys

import numpy as np
import pytest
import torch
import torch.distributed as distributed

from fidstore.common.errors import RankFailed
from fidstore.ctr import RemoteEmbeddings
from fidstore.featurizer import Featurizer, InputError, Spec
from fidstore.store import Mark, StoreFull, StoreUnavailable, open_store
from fidstore.store.modes import MODES
from fidstore.store.shard import compaction

from ...store.rows import EXACT, ids

SLOTS = {mode: {"id": number, "mode": mode, "budget": "30KB"} for number, mode in enumerate(MODES, start=1)}
SLOTS["full"] = {"id": 1, "min_count": 3, "counts": True}
SLOTS["semantic"]["companions"] = ["full"]
SLOTS["tags"] = {"id": 20, "counts": True, "dim": 2}
EVERY_MODE = {"label": "y", "time": "t", "ttl": "1h", "dim": 4, "dtype": "float32", "half_lives": [20, 500]}


def embeddings_of(store, **options):
    return RemoteEmbeddings(store, process_group=distributed.group.WORLD, **options)


def rows_of(step, rank):
    """Each rank in turn has no rows."""
    random = np.random.default_rng([step, rank])
    count = 0 if rank == step % 4 else int(random.integers(1, 40))
    return [
        {slot: int(random.integers(30)) for slot in MODES}
        | {"tags": random.integers(9, size=random.integers(4)).tolist(), "y": int(random.integers(2)), "t": 1000 + step}
        for _ in range(count)
    ]


def learn(embeddings, rows):
    vectors = embeddings(rows)
    sum(((each - 0.5) ** 2).sum() for each in vectors.values()).backward()
    return vectors, embeddings.step()


def like_one_process(url):
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    spec = Spec.from_dict(EVERY_MODE | {"name": "modes", "slots": SLOTS})
    with open_store(url, spec) as store, open_store("memory://", spec) as alone:
        together, reference = embeddings_of(store, loss_reduction="sum"), RemoteEmbeddings(alone, loss_reduction="sum")
        for step in range(12):
            shares = [rows_of(step, other) for other in range(ranks)]
            start = sum(map(len, shares[:rank]))
            vectors, applied = learn(together, shares[rank])
            wanted, wanted_applied = learn(reference, [row for share in shares for row in share])
            for slot, got in vectors.items():
                torch.testing.assert_close(got, wanted[slot][start : start + len(got)], rtol=1e-3, atol=1e-4)
            assert (applied.fids, applied.rows_created) == (wanted_applied.fids, wanted_applied.rows_created)
        batch = Featurizer(spec)(rows_of(99, 0))
        for got, wanted in zip(
            together.store.lookup(batch, counts=True), alone.lookup(batch, counts=True), strict=True
        ):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)
        followed = [shard for shard, log in enumerate(store._cache.logs) if log.caught_up]
        assert followed == list(range(rank, store.shards, ranks))
        assert store.activity()["conflicts"] <= 2  # with the sweeps of ranks that had not yet taken their shards


def errors_are_shared(url):
    rank, fids = distributed.get_rank(), ids(*range(100))
    with open_store(url, Spec.for_columns(["id"], name="errors", dim=4, init_scale=0.0)) as opened:
        store, ones = embeddings_of(opened).store, np.ones((100, 4))

        def one_rank(bad, good):
            return bad if rank == 1 else good

        overflowing = ones.copy()
        overflowing[7] = 1e30
        for bad_call in (
            lambda: store.update(fids, one_rank(ones * np.nan, ones)),
            lambda: store.update(fids, one_rank(ones[1:], ones)),
            lambda: store.update(fids, one_rank(overflowing, ones)),
            lambda: store.lookup(one_rank(ids(1, slot=9), fids)),
            lambda: store.lookup(fids, dim=one_rank(99, 4)),
        ):
            with pytest.raises(InputError, match=r"Rank \d"):
                bad_call()
        with pytest.raises(RankFailed, match="out of step"):
            one_rank(store.lookup, lambda fids: store.update(fids, ones))(fids)
        assert not store.lookup(fids).any()

        def refuse(*arguments):
            raise StoreFull("It is full.")

        with pytest.MonkeyPatch.context() as patch:
            if rank == 1:
                patch.setattr(store._ownership, "own_update", refuse)
            with pytest.raises((StoreFull, StoreUnavailable), match="Rank 1"):
                store.update(fids, 0 * ones)

        with pytest.MonkeyPatch.context() as patch:
            if rank == 1:
                patch.setattr(opened._backend, "append", refuse)
                patch.setattr(opened._backend, "read", refuse)
            with pytest.raises(StoreFull, match="Rank 1"):
                store.lookup(fids)
            with pytest.raises(StoreUnavailable, match="only some shards") as raised:
                store.update(fids, ones)
        store.update(fids, ones, request_id=raised.value.request_id)
        assert len(np.unique(store.lookup(fids))) == 1 and store.lookup(fids).all()


SUMS = Spec.for_columns(["id", "other"], name="sums", dim=4, ttl="1h", **EXACT)


def values_of(step):
    return np.random.default_rng(step).integers(3000, size=300)


def add_up(url, steps):
    """Each step adds 1 for each of its values, which the ranks share out among themselves."""
    compaction.COMPACT_AT_BYTES = 400_000
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    with open_store(url, SUMS) as store:
        embeddings = embeddings_of(store, slots=["id"], loss_reduction="sum")
        mark = store.stats().mark
        distributed.barrier()  # every rank has read the mark
        for step in range(mark.sequence + 1 if mark else 0, int(steps)):
            (-embeddings({"id": values_of(step)[rank::ranks]})["id"].sum()).backward()
            embeddings.step(mark=Mark("job", step))


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    globals()[sys.argv[1]](*sys.argv[2:])
    distributed.destroy_process_group()
