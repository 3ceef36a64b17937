"""Compiles, ahead of the first request, every kernel that a spec can need."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..featurizer import Featurizer, InputError, Spec
from ..featurizer.fids.hashing import HASH_BITS
from .backends.redis.grouping import fetch_commands, group
from .open import open_store
from .schema.document import Document
from .schema.schema import Schema
from .shard.metadata import Ledger
from .table.records import STAMP, Records
from .table.table import Table


def warm_up(spec: Spec) -> None:
    """Run each path once on scratch rows. Numba keeps the machine code, so only the first run ever takes long."""
    single = Featurizer(spec)([{}])
    batch = replace(single, fids=np.repeat(single.fids, 2), lengths=single.lengths * 2, codes=None)
    fids = np.array([feature.id << HASH_BITS for feature in spec.features])
    with open_store("memory://", spec) as store:
        batch.unpool(batch.pool(store.lookup(batch)), spec.width)
        store.update(fids, store.lookup(fids), labels=np.zeros(len(fids)), time=None if spec.time is None else 0)
        if spec.counted:
            store.lookup(fids, counts=True)
        store.sweep()
        for fid in fids:
            store.explain(fid)
            with suppress(InputError):  # from a mode that cannot
                store.erase([fid])

    # What only a lasting store does, and only once its cache grows and fills.
    keys, cache, schema = np.arange(1, 2000), Table(complete=False), Schema(Document(spec, {}).pack())
    records = Records.blank(keys, np.full(len(keys), STAMP + 1))
    records.restamp(keys)
    cache.write(Records.parse(records.words.tobytes()))
    cache.pin(keys, False)
    cache.limit(0)
    records.take(group(keys)[0])
    fetch_commands(b"", keys)
    schema.router.shards_of_fids(fids, 2)
    _ = Ledger.empty(schema.layout).records
