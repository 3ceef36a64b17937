"""The commit loop, through which every write goes.

    route -> read the records -> compute new ones -> append -> on a conflict, go round again

All the new records are computed before any is appended, so a bad write changes nothing. Each shard then takes its
entry only if its head is still the one that was read. A write that some shards took and others refused goes round again
for those others alone. Its request id or its mark keeps a shard from applying it twice, also after a crash.
"""

import time
from collections import Counter
from collections.abc import Sequence

from ...common.errors import FidstoreError, StoreError, StoreFull, StoreUnavailable
from ..backends.base import Backend, Outcome, Repeated, Status
from ..schema.document import is_current_format
from ..schema.schema import Schema
from .cache import ANY_TIME, Cache, SchemaChanged
from .compaction import Compactor
from .draft import Draft, Route
from .queue import WriteQueue
from .write import ChangeSpec, Write

MOST_CONFLICTS = 6  # at one shard in one commit. The write lock is held twice as long after each.


class Committer:
    """Commits one group of writes at a time, so this process never conflicts with itself."""

    def __init__(self, backend: Backend, cache: Cache, compactor: Compactor) -> None:
        self._backend = backend
        self._cache = cache
        self._compactor = compactor
        self._queue = WriteQueue(self._commit_group)
        self._format_is_current = False
        self._steps_in_place = backend.in_process and backend.shards == 1
        self.activity = Counter[str]()
        self.written_at: float | None = None

    def commit(self, write: Write) -> None:
        """Apply a write on top of every commit before it, or raise."""
        self.commit_all([write])
        if write.error is not None:
            raise write.error

    def commit_all(self, writes: Sequence[Write]) -> None:
        """Apply writes in order. Each one that fails gets its own `error`, and the others go on."""
        self._queue.run(writes)

    def _commit_group(self, writes: list[Write]) -> None:
        if not self._format_is_current:
            self._upgrade_format()
        self._compactor.keep_up()
        self._commit(writes)

    def _upgrade_format(self) -> None:
        """The first write marks an older namespace as of this format, so that older releases refuse it."""
        if not is_current_format(self._cache.schema.packed):
            upgrade = ChangeSpec(None)
            self._commit([upgrade])
            if upgrade.error is not None:
                raise upgrade.error
        self._format_is_current = True

    def _commit(self, writes: list[Write]) -> None:
        conflicts = 0
        generation = self._cache.generation
        fresh_since = time.monotonic_ns() if writes[0].needs_fresh_rows else ANY_TIME
        while writes := [write for write in writes if not write.finished]:
            try:
                # 1. Route each write to its keys and shards.
                schema = self._cache.schema
                routes = self._route(writes, schema, fresh_since)
                if not routes:
                    return
                for route in routes:
                    route.write.may_step_in_place = self._steps_in_place and len(routes) == 1
                draft = Draft(schema, routes, self._backend.shards)
                locked_shard = draft.shards[0]
                with self._backend.write_lock(locked_shard, conflicts) as must_refresh:
                    if must_refresh:
                        fresh_since = time.monotonic_ns()
                    if draft.needs_room:
                        self._backend.ask_for_room(draft.shards)

                    # 2. Read their records, and compute the new ones.
                    with self._cache.read(schema, draft.keys, draft.shards, fresh_since) as cached:
                        is_computed = draft.compute(cached, self._cache.digest, is_fresh=fresh_since != ANY_TIME)
                    if generation != self._cache.generation:  # a rollback has undone whatever they had written
                        generation = self._cache.generation
                        for write in writes:
                            write.done.clear()
                        continue
                    if not is_computed:  # a mark or a fence stands in the way, and only a fresh read can settle that
                        fresh_since = time.monotonic_ns()
                        continue

                    # 3. Append them, on condition that no head has moved.
                    outcomes = {} if writes[0].is_dry_run else self._append(draft)
            except SchemaChanged:
                continue

            # 4. Go round again, with the write lock, for the shards that did not take their entry.
            draft.settle(outcomes)
            conflicted = [shard for shard, outcome in outcomes.items() if outcome is Status.CONFLICT]
            if conflicted:
                fresh_since = time.monotonic_ns()
            if conflicted and not any(isinstance(outcome, Repeated) for outcome in outcomes.values()):
                self.activity["conflicts"] += 1
                # If the locked shard took its entry, that is progress, and the count starts again for the next one.
                conflicts = conflicts + 1 if locked_shard in conflicted else 1
            if conflicts > MOST_CONFLICTS:
                raise StoreUnavailable(
                    f"Gave up after {conflicts} write conflicts. Try again, or send smaller updates."
                )

    def _route(self, writes: list[Write], schema: Schema, fresh_since: int) -> list[Route]:
        """Return the routes of the writes that have something left to do. The others are finished."""
        routes = []
        for write in writes:
            try:
                keys, partition = write.route(schema, self._backend.shards, fresh_since)
            except StoreError:
                raise
            except FidstoreError as error:
                write.fail(error)
                continue
            if shards := sorted({*partition.shards, *write.also_to} - write.done):
                routes.append(Route(write, keys, partition, shards))
            else:
                write.finished = True
        return routes

    def _append(self, draft: Draft) -> dict[int, Outcome]:
        """Append the draft's entries, and apply to the cache those that were taken. Return the outcomes by shard."""
        if not draft.appends:
            return {}
        try:
            outcomes = self._backend.append(draft.appends, draft.needs_room)
        except StoreFull as error:
            outcomes = [error] * len(draft.appends)
        taken = [append for append, outcome in zip(draft.appends, outcomes, strict=True) if outcome is Status.APPENDED]
        if taken:
            all_records = draft.all_records if len(taken) == len(draft.appends) else None
            appended = [(append, draft.metadata[append.shard]) for append in taken]
            self._cache.advance(appended, all_records, draft.in_place)
            self.written_at = time.monotonic()
        return {append.shard: outcome for append, outcome in zip(draft.appends, outcomes, strict=True)}
