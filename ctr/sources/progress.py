"""How far earlier runs came, as the store remembers it.

A run is one pass over some input. Each of its updates commits a `Mark`: the run's id, a sequence number, and a note
that tells a source which examples have been learned so far. The mark and the update are committed together, so a crash
can never separate them. The store reports only the newest mark, so before a new run starts, the trainer adds the last
run's mark to the list in the blob "runs".
"""

from dataclasses import dataclass, field
from typing import Self

import orjson

from ...common.errors import DamagedData
from ...store import Mark, Store
from ..blobs import FINGERPRINTS_BLOB, RUNS_BLOB

REMEMBERED_RUNS = 10_000


@dataclass(frozen=True)
class StoredProgress:
    """`marks` has the last mark of each run, oldest first. `fingerprints` is the blob that file sources keep.

    `partial` is the mark of an update that reached only some shards. Its batch must be sent again with the same mark,
    which the shards that have it pass over.
    """

    marks: list[Mark] = field(default_factory=list)
    partial: Mark | None = None
    fingerprints: bytes = b""

    @classmethod
    def read(cls, store: Store) -> Self:
        stats = store.stats()
        fingerprints = store.get_blob(FINGERPRINTS_BLOB)
        return cls(read_marks(store, stats.mark), stats.partial_mark, fingerprints.data if fingerprints else b"")


def read_marks(store: Store, newest: Mark | None) -> list[Mark]:
    """Return the last mark of each run, oldest first, given the mark that the store reports."""
    blob = store.get_blob(RUNS_BLOB)
    try:
        marks = [Mark(**fields) for fields in orjson.loads(blob.data)] if blob else []
    except (ValueError, TypeError):
        raise DamagedData(f'The blob "{RUNS_BLOB}" is damaged. Restore the store from a backup.') from None
    if newest is not None:
        marks = [mark for mark in marks if mark.run != newest.run]
        marks.append(newest)
    return marks[-REMEMBERED_RUNS:]
