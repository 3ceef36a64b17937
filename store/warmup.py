"""Compiles, ahead of the first request, every kernel that a spec can need."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..featurizer import Featurizer, InputError, Spec
from ..featurizer.fids.hashing import HASH_BITS
from .backends.redis.hmget import hmget_commands
from .open import open_store
from .table.records import STAMP, Records
from .table.table import Table


def warm_up(spec: Spec) -> None:
    """Run each path once on scratch rows. Numba keeps the machine code, so only the first run ever takes long."""
    single = Featurizer(spec)([{}])
    batch = replace(single, fids=np.repeat(single.fids, 2), lengths=single.lengths * 2, codes=None)
    fids = np.array([feature.id << HASH_BITS for feature in spec.features])
    with open_store("memory://", spec, shards=2) as store:
        batch.unpool(batch.pool(store.lookup(batch)), spec.width)
        labels = np.zeros(spec.label_shape(len(fids)))
        store.update(fids, store.lookup(fids), labels=labels, time=None if spec.time is None else 0)
        if spec.counted:
            store.lookup(fids, counts=True)
        store.sweep()
        for fid in fids:
            store.explain(fid)
            with suppress(InputError):  # from a mode that cannot erase
                store.erase([fid])
    _warm_up_cache()


def _warm_up_cache() -> None:
    """Run what only a lasting store does, and only once its cache grows and fills."""
    keys = np.arange(1, 2000)
    records = Records.blank(keys, np.full(len(keys), STAMP + 1))
    records.restamp(keys)
    table = Table(complete=False)
    table.write(Records.parse(records.words.tobytes()))
    table.pin(keys, False)
    table.evict_to(0)
    records.take(keys[:-1])
    hmget_commands(b"", keys)
