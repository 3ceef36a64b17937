"""How much of a file a store has learned, so that no row is learned twice and none is skipped.

A run is known by the content of its rows, not by a file's name: a log that has grown goes on where it stopped, and so
does the same data saved in another format.
"""

import secrets
from collections.abc import Iterable, Iterator

import numpy as np
import orjson

from ...common.arrays import Int32Array, Int64Array, UInt64Array
from ...common.jit import kernel
from ...featurizer import Batch
from ...store import Mark, Store
from ...store.jit.bits import GOLDEN, mix

_BLOB = "runs"
REMEMBERED_RUNS = 10_000


class Place:
    """A count of rows, and a digest of them that does not depend on how they were cut into batches."""

    def __init__(self, rows: int = 0, digest: int = 0) -> None:
        self.rows, self.digest = rows, digest
        self._run = secrets.token_hex(8)

    def advance(self, batch: Batch) -> UInt64Array:
        """Move past a batch, and return the digest after each of its rows."""
        assert batch.labels is not None
        seeds = batch.labels.astype(np.int64) + (0 if batch.times is None else 2 * batch.times.astype(np.int64))
        digests = _digests(batch.fids, batch.lengths, seeds, self.rows, np.uint64(self.digest))
        self.rows, self.digest = self.rows + len(batch), int(digests[-1]) if len(batch) else self.digest
        return digests

    def mark(self) -> Mark:
        return Mark(self._run, self.rows, f"rows {self.digest}")


def _earlier_runs(store: Store) -> list[Mark]:
    """Return where each earlier run ended."""
    blob, last = store.get_blob(_BLOB), store.stats().mark
    marks = [Mark(**mark) for mark in orjson.loads(blob.data)] if blob else []
    return marks if last is None or last in marks else [*marks, last]


def begin_run(store: Store) -> list[Mark]:
    """Keep the last run's mark, which the new run is about to replace. Call it while holding the lease."""
    marks = _earlier_runs(store)[-REMEMBERED_RUNS:]
    if marks:
        store.put_blob(_BLOB, orjson.dumps(marks))
    return marks


def learned_part(batches: Iterable[Batch], marks: list[Mark], partial: Mark | None) -> tuple[Place, Mark | None]:
    """Return the end of the longest start of these rows that a run has learned; and `partial`, if it is of them."""
    ends = [mark for mark in (*marks, partial) if mark and mark.note.startswith("rows ")]
    place, found, furthest = Place(), [], max((mark.sequence for mark in ends), default=0)
    for batch in batches if ends else ():
        start, digests = place.rows, place.advance(batch)
        within = (mark for mark in ends if start < mark.sequence <= place.rows)
        found += [mark for mark in within if mark.note == f"rows {digests[mark.sequence - start - 1]}"]
        if place.rows >= furthest:
            break
    last = max((mark for mark in found if mark != partial), key=lambda mark: mark.sequence, default=None)
    return Place(last.sequence, int(last.note.split()[1])) if last else Place(), partial if partial in found else None


def skip_rows(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    for batch in batches:
        if rows < len(batch):
            yield batch[rows:] if rows else batch
        rows = max(rows - len(batch), 0)


@kernel
def _digests(
    fids: Int64Array, lengths: Int32Array, seeds: Int64Array, first_row: int, before: np.uint64
) -> UInt64Array:
    digests, at = np.empty(len(seeds), np.uint64), 0
    for row in range(len(seeds)):
        digests[row] = np.uint64(seeds[row]) + np.uint64(first_row + row + 1) * GOLDEN
    for slot in range(len(lengths)):
        others = 0
        for row in range(len(seeds)):
            others += lengths[slot, row] != 1
        if others:
            for row in range(len(seeds)):
                for _ in range(lengths[slot, row]):
                    digests[row] = mix(digests[row]) ^ np.uint64(fids[at])
                    at += 1
        else:  # the same, in a form that vectorises
            for row in range(len(seeds)):
                digests[row] = mix(digests[row]) ^ np.uint64(fids[np.uint64(at + row)])
            at += len(seeds)
    for row in range(len(seeds)):
        before = digests[row] = before + mix(digests[row])
    return digests
