"""A write: anything that is committed to the log. `commit.py` runs it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from ...common.arrays import BoolArray, Int64Array
from ...common.errors import FidstoreError, InputError, StoreFull, StoreUnavailable, VersionConflict
from ...featurizer import Spec
from ..compute.in_place import InPlaceStep
from ..compute.partition import Partition
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..table.records import NO_KEYS, NO_RECORDS, Records
from ..types import Mark
from .metadata import Metadata


class Write(ABC):
    """A subclass says which records it needs, and computes new ones from them. After a conflict it is asked again.

    A write goes to the shards of its keys, and to `also_to` whether it has keys there or not. `time` is its event time
    in milliseconds, or 0. The committer fills in the other attributes, as the write reaches one shard after another.
    """

    needs_room: ClassVar[bool] = False
    """Whether a backend that is full should refuse it."""
    needs_fresh_rows: ClassVar[bool] = False
    """Whether to read fresh rows first. With nothing to append, no conflict would reveal a stale cache."""

    def __init__(
        self,
        also_to: Sequence[int] = (),
        *,
        request_id: str = "",
        time: int = 0,
        mark: Mark | None = None,
        fence: int | None = None,
    ) -> None:
        self.also_to = also_to
        self.request = hashlib.blake2b(request_id.encode(), digest_size=16).digest() if request_id else b""
        self.time = time
        self.mark = mark
        self.fence = fence
        self.shared_size: int | None = None
        """Its number of FIDs, if it may share a log entry with other writes; None if it must commit alone."""
        self.is_dry_run = False
        """Whether it is only computed, to see if it would fail."""
        self.may_step_in_place = False
        """Whether it commits alone, to a table that is the only copy of the rows."""
        self.in_place: InPlaceStep | None = None
        """If it may, `compute` can leave live rows out of its records, and put their step here."""
        self.document = b""
        """The namespace's new document, if `compute` makes one."""

        self.done: set[int] = set()  # the shards that need nothing more
        self.written = False
        self.more_rows = 0
        self.finished = False
        self.met_full_backend = False
        self.error: FidstoreError | None = None

    @abstractmethod
    def route(self, schema: Schema, shard_count: int, fresh_since: int) -> tuple[Int64Array, Partition]:
        """Do what needs no records, and return the distinct keys to read, leaving out the shards that are `done`."""

    @abstractmethod
    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        """Return new records for some of those keys. It may replace the metadata of the shards that it goes to."""

    def fail(self, error: FidstoreError) -> None:
        """End the write with an error. After a partial write, never report that nothing was written."""
        self.met_full_backend = isinstance(error, StoreFull)
        if self.written and isinstance(error, StoreFull | InputError):
            error = StoreUnavailable(f"This write reached only some shards. The others refused it: {error}")
        elif self.written and isinstance(error, VersionConflict):
            error = VersionConflict(f"{error} This update had already reached some shards.")
        self.error = error
        self.finished = True

    def is_pending(self, shards: Int64Array) -> BoolArray:
        return ~np.isin(shards, list(self.done))


class KeyedWrite(Write):
    """A write whose keys are known beforehand."""

    def __init__(self, keys: Int64Array, also_to: Sequence[int] = (), *, request_id: str = "", time: int = 0) -> None:
        super().__init__(also_to, request_id=request_id, time=time)
        self._keys = keys
        self.routed = np.arange(len(keys))
        """The indices of the keys that `route` last gave."""

    def route(self, schema: Schema, shard_count: int, fresh_since: int) -> tuple[Int64Array, Partition]:
        self.routed = np.flatnonzero(self.is_pending(schema.router.shards_of_keys(self._keys, shard_count)))
        keys = self._keys[self.routed]
        return keys, Partition(schema.router, keys, shard_count)


class ChangeMetadata(KeyedWrite):
    """`change` is given a shard's number, its metadata and the time."""

    def __init__(self, shards: Sequence[int], change: Callable[[int, Metadata, int], Metadata]) -> None:
        super().__init__(NO_KEYS, shards)
        self._change = change

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        for shard in metadata:
            metadata[shard] = self._change(shard, metadata[shard], stored.now)
        return NO_RECORDS


class ChangeSpec(KeyedWrite):
    """Writes the document of shard 0, in today's format. With no `spec`, only the format changes."""

    needs_fresh_rows = True

    def __init__(self, spec: Spec | None) -> None:
        super().__init__(NO_KEYS, [0])
        self._spec = spec

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        self.document = schema.changed_to(self._spec or schema.spec, stored.now).packed
        return NO_RECORDS
