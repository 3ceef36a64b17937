"""One attempt at a commit: the log entries that a group of writes would append, and what then became of them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int64Array
from ...common.errors import FidstoreError, LimitError, StoreError, StoreFull, VersionConflict
from ..backends.base import Append, Outcome, Repeated, Status
from ..compute.in_place import InPlaceStep
from ..compute.partition import Partition
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..table.deduplicate import deduplicate
from ..table.records import NO_KEYS, NO_RECORDS, Records
from ..table.table import Table
from .cache import Cached
from .metadata import Metadata
from .write import Write

MAX_UPDATE_BYTES = 256_000_000


class Route(NamedTuple):
    """The keys that a write reads, and the shards that it has yet to reach."""

    write: Write
    keys: Int64Array
    partition: Partition
    shards: list[int]


class _Share(NamedTuple):
    """One write's part of one shard's entry."""

    write: Write
    records: Records
    more_rows: int


class Draft:
    """`keys` and `shards` are those of all its writes together. `compute` fills in `appends` and `metadata`."""

    def __init__(self, schema: Schema, routes: list[Route], shard_count: int) -> None:
        self._schema = schema
        self._routes = routes
        self._shard_count = shard_count
        self._shares: dict[int, list[_Share]] = defaultdict(list)
        if len(routes) == 1:
            self.keys = routes[0].keys
            self.shards = routes[0].shards
        else:
            self.keys = deduplicate(np.concatenate([route.keys for route in routes])).keys
            self.shards = sorted({shard for route in routes for shard in route.shards})
        self.appends: list[Append] = []
        self.metadata: dict[int, Metadata] = {}
        self.all_records: Records | None = None
        self.in_place: InPlaceStep | None = None
        # A write that has reached some shards must reach the rest, so it may take a full backend a little further.
        self.needs_room = routes[0].write.needs_room and not any(route.write.written for route in routes)

    def compute(self, cached: Cached, document_digest: bytes, is_fresh: bool) -> bool:
        """Compute each write on top of those before it. Return False if the writes must be routed again."""
        logs = dict(zip(self.shards, cached.logs, strict=True))
        self.metadata = {shard: log.metadata for shard, log in logs.items()}
        stored = cached.stored
        scratch = None
        if len(self._routes) > 1:  # later writes read what earlier ones wrote, and the cache must not see it yet
            scratch = Table(complete=True)
            scratch.write(stored.records())

        for route in self._routes:
            write = route.write
            is_fenced = write.fence is not None and any(
                self.metadata[each].fence > write.fence for each in route.shards
            )
            passed = [each for each in route.shards if write.mark and self.metadata[each].has_passed(write.mark)]
            if (is_fenced or passed) and not is_fresh:  # the backend may have lost that fence or mark since
                return False
            if is_fenced:
                write.fail(VersionConflict("Another writer has taken this namespace over, and has raised its fence."))
                continue
            if passed:
                write.done.update(passed)
                return False
            if scratch is not None:
                stored = StoredRows(route.keys, scratch.find(route.keys), scratch.arena, stored.now)
            try:
                records = self._compute_one(route, stored)
            except FidstoreError as error:
                if not is_fresh and self._schema.spec.time is not None:  # the cached clock may be to blame
                    return False
                write.fail(error)
                continue
            if scratch is None:
                self.all_records = records
                self.in_place = write.in_place
            else:
                scratch.write(records)

        for shard, shares in sorted(self._shares.items()):
            log = logs[shard]
            is_behind = shard != 0 and log.digest != document_digest  # its copy of the document is out of date
            document = self._schema.packed if is_behind else shares[0].write.document
            records = Records.join([share.records for share in shares])
            requests = [share.write.request for share in shares if share.write.request]
            metadata = self.metadata[shard].pack()
            self.appends.append(Append(shard, log.head, log.head.next(), records, metadata, requests, document))
        return True

    def _compute_one(self, route: Route, stored: StoredRows) -> Records:
        write = route.write
        layout = self._schema.layout
        metadata = {shard: self.metadata[shard] for shard in route.shards}
        if self._schema.spec.time is not None:
            stored = stored._replace(now=max(write.time, *(each.clock for each in metadata.values())))
        records = write.compute(self._schema, stored, metadata)
        if records.words.nbytes > MAX_UPDATE_BYTES:
            raise LimitError(f"This would write {records.words.nbytes:,} bytes; the limit is {MAX_UPDATE_BYTES:,}.")

        partition = route.partition
        old = stored
        if records.keys is not route.keys:
            partition = Partition(self._schema.router, records.keys, self._shard_count)
            old = stored.with_keys(records.keys) if write.in_place is None else stored.part(write.in_place.staged)
        pieces = partition.split_records(records)
        refs_by_shard = partition.split_keys(old.refs)

        for shard, new in metadata.items():
            if shard not in pieces and shard not in write.also_to and write.in_place is None:
                continue
            piece = pieces.get(shard, NO_RECORDS)
            replaced = StoredRows(piece.keys, refs_by_shard.get(shard, NO_KEYS), stored.arena, stored.now)
            new, more_rows = new.recounted(piece, replaced, layout)
            if write.time > new.clock:
                new = new._replace(clock=write.time)
            if write.fence is not None and write.fence > new.fence:
                new = new._replace(fence=write.fence)
            self.metadata[shard] = new if write.mark is None else new.with_mark(write.mark)
            self._shares[shard].append(_Share(write, piece, more_rows))
        return records

    def settle(self, outcomes: dict[int, Outcome]) -> None:
        """Tell each write which shards have it now. It is finished once all do, or one has failed for good."""
        errors: dict[Write, StoreError] = {}
        refused: set[Write] = set()
        for shard, outcome in outcomes.items():
            for write, _, more_rows in self._shares[shard]:
                if outcome is Status.APPENDED:
                    write.done.add(shard)
                    write.written = True
                    write.more_rows += more_rows
                elif isinstance(outcome, Repeated) and write.request in outcome.requests:
                    write.done.add(shard)
                elif isinstance(outcome, StoreError):
                    # An outage leaves the outcome unknown, which matters more to the caller than a full node.
                    if write not in errors or isinstance(errors[write], StoreFull):
                        errors[write] = outcome
                else:
                    refused.add(write)
        for write, _, _, shards in self._routes:
            write.done.update(shard for shard in shards if shard not in outcomes)  # it had nothing to change there
            error = errors.get(write)
            if isinstance(error, StoreFull) and write.written and self.needs_room:
                continue  # the next round finishes it, room or not
            if error is not None:
                write.fail(error)
            elif write not in refused:
                write.finished = True
