"""Going through all of a shard's records, a page at a time, while it is in use."""

from collections.abc import Iterator

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...featurizer.fids.hashing import HASH_BITS
from ..rows import vectors as rows
from ..rows.stored import StoredRows
from ..table.deduplicate import deduplicate
from ..table.records import Records
from .shard import Shard

_PAGE_ROWS = 16_384


def scan_records(shard: Shard) -> Iterator[Records]:
    """Yield each record that exists throughout, once, as it was at some moment of the scan."""
    with shard.locked() as cache:
        cache.refresh()
        parts = 1 + len(cache.table) // _PAGE_ROWS if cache.table.complete else 0
        unfolded = cache.table.records(np.sort(deduplicate(cache.tail_keys()).keys))
    for part in range(parts):
        with shard.locked() as cache:
            page = cache.table.records(cache.table.keys(part, parts))
        yield page
    for start in range(0, len(unfolded.keys), _PAGE_ROWS):
        yield unfolded.take(np.arange(start, min(start + _PAGE_ROWS, len(unfolded.keys))))
    newer = np.append(unfolded.keys, 0)
    for data in shard.backend.scan():
        page = shard.layout.parse(data)
        distinct = deduplicate(page.keys)
        once = np.empty(len(distinct.keys), np.int64)
        once[distinct.inverse] = np.arange(len(page.keys))
        yield page.take(once[newer[np.searchsorted(unfolded.keys, distinct.keys)] != distinct.keys])


def scan_vectors(shard: Shard) -> Iterator[tuple[Int64Array, Float32Array]]:
    """Yield the FIDs and vectors of the live rows of mode `full`."""
    for page in scan_records(shard):
        schema, view = shard.schema, StoredRows.of(page, shard.now())
        offsets = view.locate(schema.layout)[0]
        live = np.flatnonzero((offsets >= 0) & np.isin(page.keys >> HASH_BITS, schema.router.private_ids))
        if len(live):
            yield page.keys[live], rows.read(schema.layout, view.part(live), offsets[live], schema.layout.width, 0.0)
