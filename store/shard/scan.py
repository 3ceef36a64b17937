"""Going through the records of some shards, a page at a time, while they are in use."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..backends.base import Backend
from ..table.deduplicate import deduplicate
from ..table.records import Records
from .cache import Cache

_PAGE_ROWS = 16_384


def scan_records(backend: Backend, cache: Cache, shards: Sequence[int]) -> Iterator[Records]:
    """Yield each record that exists throughout the scan, once, as it was at some moment of the scan."""
    pages = _pages_in_memory(cache, shards) if backend.in_process else _pages_of_backend(backend, cache, shards)
    for page in pages:
        if len(shards) < backend.shards:
            own = np.isin(cache.schema.router.shards_of_keys(page.keys, backend.shards), shards)
            page = page.take(np.flatnonzero(own))
        yield page


def without_repeats(records: Records) -> Records:
    """Return the last record of each key."""
    distinct = deduplicate(records.keys)
    last = np.zeros(len(distinct.keys), np.int64)
    np.maximum.at(last, distinct.inverse, np.arange(len(records.keys)))
    return records.take(last)


def _pages_in_memory(cache: Cache, shards: Sequence[int]) -> Iterator[Records]:
    parts = 1 + len(cache) // _PAGE_ROWS
    for part in range(parts):
        with cache.table(shards) as table:
            page = table.records(table.keys(part, parts))
        yield page


def _pages_of_backend(backend: Backend, cache: Cache, shards: Sequence[int]) -> Iterator[Records]:
    """Yield the records of the log first, and then those compacted rows that the log does not override."""
    with cache.table(shards) as table:
        keys = np.concatenate([cache.logs[shard].uncompacted_keys() for shard in shards])
        logged = table.records(np.sort(deduplicate(keys).keys))
    for start in range(0, len(logged.keys), _PAGE_ROWS):
        yield logged.take(np.arange(start, min(start + _PAGE_ROWS, len(logged.keys))))
    padded_keys = np.append(logged.keys, 0)  # no key is 0, so a search that runs off the end finds no match
    for data in backend.scan(shards):
        page = without_repeats(cache.schema.layout.parse(data))
        overridden = padded_keys[np.searchsorted(logged.keys, page.keys)] == page.keys
        yield page.take(np.flatnonzero(~overridden))
