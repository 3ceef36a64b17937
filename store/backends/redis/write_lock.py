"""This process's side of the shards' write locks in Redis.

A writer appends without a lock for as long as it meets no other. After a conflict it joins the shard's queue, and
appends once it is first. The lock runs out by itself, so a writer that dies holds the others up only briefly.

Handing the lock on costs more than a small update. So a writer that comes straight back with its next update keeps the
lock, for a time slice at most.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....common.errors import DataLost, StoreUnavailable
from ..base import new_token
from .pipeline import Pipeline
from .scripts import LOCK

_LOCK_SECONDS = 0.5  # it doubles with each further conflict of one commit, so a slow one gets through too
_LONGEST_WAIT_SECONDS = 60
_STRAIGHT_BACK_SECONDS = 0.002
_SLICE_SECONDS = 0.04


class WriteLock:
    """Owns the writer's name, and what it knows of contention. One thread uses it at a time."""

    def __init__(self, pipeline: Pipeline, heads: Sequence[bytes]) -> None:
        self.writer = new_token()
        self._pipeline = pipeline
        self._heads = heads
        self._contended: set[int] = set()  # the shards at whose last append other writers were waiting
        self._queued_at: int | None = None  # the shard in whose queue this writer is
        self._commit_began = 0.0
        self._slice_began = 0.0
        self._last_append = 0.0

    @contextmanager
    def hold(self, shard: int, conflicts: int) -> Iterator[bool]:
        """See `Backend.write_lock`."""
        if not conflicts:
            self._commit_began = time.monotonic()
            if shard not in self._contended:
                yield False
                return
        self._queued_at = shard
        try:
            self._wait(shard, _LOCK_SECONDS * 2 ** max(conflicts - 1, 0))
            self._slice_began = time.monotonic()
            yield True
        except (StoreUnavailable, DataLost):
            self._queued_at = None  # a retry takes its place in the queue up again, or else the lock runs out
            raise
        finally:
            if self._queued_at is not None:
                self._queued_at = None
                self._pipeline.run(self._heads[shard], LOCK, self.writer, 0)

    def _wait(self, shard: int, seconds: float) -> None:
        began = time.monotonic()
        while ahead := self._pipeline.run(self._heads[shard], LOCK, self.writer, round(seconds * 1000)):
            waited = time.monotonic() - began
            if waited > _LONGEST_WAIT_SECONDS:
                raise StoreUnavailable(f"{ahead} other writers still wait for Redis. Try again later.")
            longest_pause = 0.002 if ahead == 1 else 0.012
            time.sleep(min(0.0002 + waited / 4, longest_pause))

    def milliseconds_to_keep(self) -> int:
        """Return for how long the append that is about to be sent should keep the lock, if it has it."""
        now = time.monotonic()
        computing = now - max(self._commit_began, self._slice_began)
        came_straight_back = self._commit_began - self._last_append < computing + _STRAIGHT_BACK_SECONDS
        if not came_straight_back or now - self._slice_began > _SLICE_SECONDS:
            return 0
        return math.ceil(2000 * (computing + _STRAIGHT_BACK_SECONDS))

    def note_append(self, shard: int, others_wait: bool) -> None:
        """An append leaves the queue by itself, or keeps the lock on purpose."""
        self._last_append = time.monotonic()
        if shard == self._queued_at:
            self._queued_at = None
        if others_wait:
            self._contended.add(shard)
        else:
            self._contended.discard(shard)
