"""The impression log in Redis. Each call is one script, and `lua/impressions.lua` says what the keys hold."""

import struct
from collections.abc import Sequence
from typing import Any

import orjson

from ....common.errors import StoreFull
from .. import impressions as rules
from ..base import new_token
from ..impressions import (
    Erasure,
    Feedback,
    Impression,
    ImpressionBackend,
    LogState,
    Outcome,
    Settings,
    StoredImpression,
)
from . import scripts
from .pipeline import Pipeline
from .scripts import Script

_ERASURE_HEADER = struct.Struct("<qq")
_SHARE_OF_MAXMEMORY = 0.25
_NEW_STATE = orjson.dumps(LogState(epoch="%b", window=0))  # each call fills in an epoch of its own


def impression_keys(head: bytes) -> list[bytes]:
    suffixes = (b"", b":index", b":data", b":ids", b":labels", b":early", b":erasures")
    return [head + b":impressions" + suffix for suffix in suffixes]


class RedisImpressions(ImpressionBackend):
    """`head` is the key of shard 0. `maxmemory` is Redis's, or 0 if it has none.

    The log takes only a share of `maxmemory`. A full Redis would refuse the learner's updates, which empty the log.
    """

    def __init__(self, pipeline: Pipeline, head: bytes, maxmemory: int) -> None:
        self._pipeline = pipeline
        self._head = head
        self._maxmemory = maxmemory

    def _run(self, script: Script, settings: Settings, *arguments: Any) -> Any:
        budget = settings.budget
        if self._maxmemory:
            budget = min(budget, int(self._maxmemory * _SHARE_OF_MAXMEMORY))
        new_state = _NEW_STATE % new_token()
        leading = (settings.window, budget, int(settings.event_time), new_state)
        return self._pipeline.run(self._head, script, *leading, *arguments)

    def write(self, settings: Settings, writes: Sequence[Impression | Feedback]) -> list[Outcome]:
        arguments: list[Any] = [rules.ID_BYTES, rules.BEHIND_IMPRESSIONS]
        arguments += (rules.SHORTEST_MEMORY_MS, rules.MAX_EARLY_FEEDBACK)
        for write in writes:
            arguments += (type(write).__name__, *write)
        try:
            outcomes = self._run(scripts.WRITE_IMPRESSIONS, settings, *arguments)
        except StoreFull:  # the loss is still counted, and feedback still taken, or clicks would be learned as zeros
            outcomes = self._run(scripts.WRITE_IMPRESSIONS_EVEN_IF_FULL, settings._replace(budget=0), *arguments)
        return [outcome.decode() for outcome in outcomes]

    def poll(self, settings: Settings) -> tuple[LogState, int]:
        limits = (rules.SHORTEST_MEMORY_MS, rules.MAX_EARLY_FEEDBACK)
        state, lag = self._run(scripts.POLL_IMPRESSIONS, settings, *limits)
        return LogState(**orjson.loads(state)), lag

    def read(self, after: int, through: int, rows: int) -> list[StoredImpression]:
        found = self._pipeline.run(self._head, scripts.READ_IMPRESSIONS, after, through, rows)
        return [StoredImpression(*each) for each in found]

    def acknowledge(self, settings: Settings, through: int, progress: str) -> None:
        limits = (rules.KEPT_WINDOWS, rules.SHORTEST_MEMORY_MS, rules.ID_BYTES, rules.CLEANED_PER_CALL)
        self._run(scripts.ACKNOWLEDGE_IMPRESSIONS, settings, through, progress, *limits)

    def add_erasure(self, fids: bytes) -> None:
        self._pipeline.run(self._head, scripts.ADD_ERASURE, fids)

    def erasures(self, after: int) -> list[Erasure]:
        found = self._pipeline.run(self._head, scripts.READ_ERASURES, after)
        return [Erasure(*_ERASURE_HEADER.unpack_from(each), fids=each[_ERASURE_HEADER.size :]) for each in found]
