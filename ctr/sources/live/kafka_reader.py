"""Reading all partitions of a Kafka topic as one sequence.

The reader assigns itself every partition at a given offset. It joins no consumer group and commits nothing to Kafka.

Each partition's records wait in a queue, and the queues are merged by the records' timestamps. Otherwise, one
partition of a backlog could be learned days ahead of another. So nothing is handed out while some partition has an
empty queue and is not known to be at its end. A partition whose queue is full is paused.
"""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, KafkaException, TopicPartition

from ....common.errors import InputError, LimitError, StoreUnavailable, quote
from .kafka_url import KafkaUrl

MAX_PARTITIONS = 512  # so many offsets fit in a mark's note
_RECORDS_PER_READ = 1024
_QUEUED_RECORDS = 200_000  # in all partitions together
_POLL_SECONDS = 0.05
_METADATA_SECONDS = 5.0  # how often to look for new partitions, which also shows that the brokers are there
_TIMEOUT_SECONDS = 10.0

_DEFAULT_SETTINGS = {"group.id": "fidstore", "client.id": "fidstore", "fetch.wait.max.ms": 100, "log_level": 0}
_FIXED_SETTINGS = {"enable.auto.commit": False, "enable.partition.eof": True, "auto.offset.reset": "error"}
_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.SASL_AUTHENTICATION_FAILED)


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


@dataclass
class _Partition:
    """`next_offset` comes after the last record that was queued."""

    next_offset: int
    queue: deque[Record] = field(default_factory=deque)
    is_at_end: bool = False
    is_paused: bool = False


class TopicReader:
    """Owns the consumer and the partitions' queues. A call that raises `StoreUnavailable` may be repeated.

    `on_expired` gets a partition and the range of its offsets that Kafka deleted before they were read.
    """

    def __init__(self, url: KafkaUrl, on_expired: Callable[[int, range], None]) -> None:
        for name in url.settings.keys() & {*_FIXED_SETTINGS, "bootstrap.servers"}:
            raise InputError(f"fidstore sets {name} itself. Leave it out of the kafka:// URL.")
        self._url = url
        self._on_expired = on_expired
        self._partitions: list[_Partition] = []
        self._out_of_range: set[int] = set()  # the partitions that have stopped at an offset that Kafka lacks
        self._refusal: KafkaError | None = None
        self._cause = ""  # why a broker last failed, which says more than the timeout that follows
        self._metadata_at = 0.0
        self._waited_seconds = 0.0  # for a partition that holds up the others
        own = {"bootstrap.servers": url.servers, "error_cb": self._note_error}
        try:
            self._consumer = Consumer(_DEFAULT_SETTINGS | url.settings | _FIXED_SETTINGS | own)
        except (KafkaException, ValueError, TypeError) as error:
            reason = error.args[0]
            raise url.refusal(reason.str() if isinstance(reason, KafkaError) else str(reason)) from None

    def _note_error(self, error: KafkaError) -> None:
        if error.code() in _REFUSALS:
            self._refusal = error
        elif error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error.str()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as raised:
            self._queue_all(self._consumer.consume(_RECORDS_PER_READ, 0))  # this also calls `_note_error`
            error = self._refusal or raised.args[0]
            text = f"Kafka at {self._url.servers}, topic {quote(self._url.topic)}: {error.str()}. {self._cause}"
            self._cause = ""
            kind = InputError if error.code() in _REFUSALS else StoreUnavailable
            raise kind(self._url.without_secrets(text.strip())) from None

    def describe(self) -> tuple[str, int]:
        """Return the cluster's id, and the number of partitions."""
        with self._errors():
            cluster = self._consumer.list_topics(self._url.topic, timeout=_TIMEOUT_SECONDS)
            topic = cluster.topics[self._url.topic]
            if topic.error is not None:
                if topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART and not self._partitions:
                    raise InputError(f"Kafka at {self._url.servers} has no topic {quote(self._url.topic)}.")
                raise KafkaException(topic.error)
        if len(topic.partitions) > MAX_PARTITIONS:
            raise LimitError(f"The topic has {len(topic.partitions):,} partitions; the limit is {MAX_PARTITIONS}.")
        return cluster.cluster_id or "", len(topic.partitions)

    def kept_offsets(self) -> list[range]:
        """Return the offsets that Kafka still has of each partition."""
        return [self._kept_offsets_of(number) for number in range(self.describe()[1])]

    def _kept_offsets_of(self, number: int) -> range:
        with self._errors():
            found = self._consumer.get_watermark_offsets(self._named(number), timeout=_TIMEOUT_SECONDS)
            if found is None:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        return range(*found)

    def ends(self) -> list[int]:
        """Return each partition's end as of its last fetch, or a negative number. Any thread may call this."""
        named = map(self._named, range(len(self._partitions)))
        return [self._consumer.get_watermark_offsets(each, cached=True)[1] for each in named]

    def _named(self, number: int, offset: int = OFFSET_INVALID) -> TopicPartition:
        return TopicPartition(self._url.topic, number, offset)

    def start_at(self, offsets: Sequence[int]) -> None:
        """Forget what has been read, and go on from these offsets. Further partitions are read from 0."""
        self._consumer.resume([self._named(number) for number, each in enumerate(self._partitions) if each.is_paused])
        self._consumer.unassign()
        self._partitions = []
        self._out_of_range = set()
        self._metadata_at = 0.0
        self._waited_seconds = 0.0
        self._add_partitions(offsets)

    def _add_partitions(self, offsets: Sequence[int]) -> None:
        named = [self._named(number, offset) for number, offset in enumerate(offsets, start=len(self._partitions))]
        self._consumer.incremental_assign(named)
        self._partitions += map(_Partition, offsets)

    def read(self, before: Sequence[int] | None = None) -> list[Record] | None:
        """Return the next records, after a short wait if there are none. Return None if there are no more for now.

        With `before`, return only records below their partition's offset in it.
        """
        if time.monotonic() - self._metadata_at > _METADATA_SECONDS:
            self._add_partitions([0] * (self.describe()[1] - len(self._partitions)))
            self._metadata_at = time.monotonic()
        ends = [2**63] * len(self._partitions) if before is None else [*before, *[0] * len(self._partitions)]
        began = time.monotonic()
        is_ready = not self._awaited(ends) and any(each.queue for each in self._partitions)
        self._fetch(0 if is_ready else _POLL_SECONDS)
        awaited = self._awaited(ends)
        if not awaited:
            self._waited_seconds = 0.0
            return self._merge(ends) or None
        self._waited_seconds += time.monotonic() - began
        if self._waited_seconds > _TIMEOUT_SECONDS:
            raise StoreUnavailable(f"Partition {awaited[0]} of the topic {quote(self._url.topic)} does not answer.")
        return []

    def _awaited(self, ends: Sequence[int]) -> list[int]:
        return [number for number in range(len(self._partitions)) if self._lags(number, ends[number])]

    def _lags(self, number: int, end: int) -> bool:
        partition = self._partitions[number]
        return not (partition.queue or partition.is_at_end or partition.next_offset >= end)

    def _fetch(self, seconds: float) -> None:
        for number in sorted(self._out_of_range):
            self._restart(number)
        self._pause_full_partitions()
        with self._errors():
            errors = self._queue_all(self._consumer.consume(_RECORDS_PER_READ, seconds))
            if self._refusal or errors:
                raise KafkaException(self._refusal or errors[0])

    def _pause_full_partitions(self) -> None:
        most = _QUEUED_RECORDS // len(self._partitions)
        for number, partition in enumerate(self._partitions):
            if not partition.is_paused and len(partition.queue) > most:
                self._consumer.pause([self._named(number)])
                partition.is_paused = True
            elif partition.is_paused and len(partition.queue) <= most // 2:
                self._consumer.resume([self._named(number)])
                partition.is_paused = False

    def _queue_all(self, messages: list[Any]) -> list[KafkaError]:
        """Queue the records, and return the errors that are not dealt with here."""
        errors = []
        for message in messages:
            error = message.error()
            number = message.partition()
            if error is None:
                partition = self._partitions[number]
                partition.queue.append(
                    Record(number, message.offset(), message.timestamp()[1], message.key(), message.value())
                )
                partition.next_offset = message.offset() + 1
                partition.is_at_end = False
            elif error.code() == KafkaError._PARTITION_EOF:
                self._partitions[number].is_at_end = True
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._partitions[number].is_at_end = False
                self._out_of_range.add(number)
            else:
                errors.append(error)
        return errors

    def _restart(self, number: int) -> None:
        """Assign a partition again, past any offsets that have expired."""
        partition = self._partitions[number]
        kept = self._kept_offsets_of(number)
        if partition.next_offset > kept.stop:
            raise InputError(
                f"Partition {number} of the topic {quote(self._url.topic)} ends at offset {kept.stop:,}, but it has "
                f"been read up to {partition.next_offset:,}. If the topic was made anew, give --again."
            )
        if partition.next_offset < kept.start:
            self._on_expired(number, range(partition.next_offset, kept.start))
            partition.next_offset = kept.start
        self._consumer.incremental_unassign([self._named(number)])
        self._consumer.incremental_assign([self._named(number, partition.next_offset)])
        self._out_of_range.discard(number)

    def _merge(self, ends: Sequence[int]) -> list[Record]:
        """Take records by their timestamps. A run of records with one key, such as a group, stays together."""

        def has_next(number: int) -> bool:
            queue = self._partitions[number].queue
            return bool(queue) and queue[0].offset < ends[number]

        heads = [(each.queue[0].timestamp, number) for number, each in enumerate(self._partitions) if has_next(number)]
        heapq.heapify(heads)
        records: list[Record] = []
        while heads and len(records) < _RECORDS_PER_READ:
            _, number = heapq.heappop(heads)
            queue = self._partitions[number].queue
            records.append(queue.popleft())
            while has_next(number) and queue[0].key is not None and queue[0].key == records[-1].key:
                records.append(queue.popleft())
            if has_next(number):
                heapq.heappush(heads, (queue[0].timestamp, number))
            elif self._lags(number, ends[number]):
                break
        return records

    def close(self) -> None:
        self._consumer.close()
