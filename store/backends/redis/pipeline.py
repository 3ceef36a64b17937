"""Sends calls to all of their nodes at once, and then reads the replies: one round trip, whatever the shards.

It works on redis-py's bare connections, so it must follow a Cluster's redirects itself. It earns that by speed:
redis-py's own pipelines spend longer on bookkeeping than Redis does on a small call (`make benchmark ARGS=tricks`).
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import hiredis
import redis
from redis import exceptions

from ....common.errors import DataLost, StoreError, StoreFull, StoreUnavailable
from ....common.redis import RedisConnection
from .scripts import LOCATE, Script, sha_of, source_of

MIGRATION_SECONDS = 30  # the longest that a call waits for its shard to reach another node
_SEND_BYTES = 2**17  # a time-out covers one send, so a large value goes in pieces that even a slow link carries in time
_ERRORS = (redis.RedisError, exceptions.RedisClusterException)
_MOVING = (exceptions.AskError, exceptions.MovedError, exceptions.TryAgainError)


def pack(*words: Any) -> bytes:
    """Return a command as Redis reads it."""
    command: Any = words
    return hiredis.pack_command(command)


def pack_in_pieces(*words: Any) -> list[bytes]:
    """Return a command whose last word may be large. That word is a piece of its own, so it is not copied."""
    *first, last = words
    if not isinstance(last, bytes) or len(last) < _SEND_BYTES:
        return [pack(*words)]
    opening = pack(*first, b"").removesuffix(b"0\r\n\r\n")
    return [b"%b%d\r\n" % (opening, len(last)), last, b"\r\n"]


_MULTI = pack(b"MULTI")
_EXEC = pack(b"EXEC")


class Call(NamedTuple):
    """What one shard is sent: packed plain `commands`, if any, and then a script, if any. It must be safe to run twice.

    The last two fields belong to the pipeline's retries.
    """

    head: bytes
    script: Script | None
    arguments: Sequence[Any] = ()
    commands: Sequence[bytes | memoryview] = ()
    command_count: int = 0
    in_transaction: bool = False
    with_source: bool = False
    resent: bool = False

    @property
    def keys(self) -> tuple[bytes, bytes]:
        return self.head, self.head + b":never"

    def pieces(self) -> list[bytes | memoryview]:
        pieces = list(self.commands)
        if self.script is not None:
            verb = (b"EVAL", source_of(self.script)) if self.with_source else (b"EVALSHA", sha_of(self.script))
            pieces += pack_in_pieces(*verb, 2, *self.keys, *self.arguments)
        return [_MULTI, *pieces, _EXEC] if self.in_transaction else pieces


Replies = list[Any]


class Flight(NamedTuple):
    """Calls that have been sent, by index. `nodes` has a pool, a connection and the indices of its calls for each."""

    calls: dict[int, Call]
    results: dict[int, Replies | Exception]
    nodes: list[tuple[Any, Any, list[int]]]


class Pipeline:
    """Owns the connections that it has taken from redis-py's pools. It keeps them, since a pool is slow to lend one."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._client = connection.client
        self._clustered = connection.kind == "cluster"
        self._idle: dict[Any, list[Any]] = defaultdict(list)  # by pool

    def node_of(self, head: bytes) -> Any:
        """Return the client of the server that has a shard."""
        if not self._clustered:
            return self._client
        return self._client.get_redis_connection(self._client.get_node_from_key(head))

    def run(self, head: bytes, script: Script, *arguments: Any) -> Any:
        """Return the reply to one script."""
        return self.run_all([Call(head, script, arguments)])[0][-1]

    def run_all(self, calls: Sequence[Call]) -> list[Replies]:
        results: list[Any] = self.try_all(calls)
        for result in results:
            if isinstance(result, StoreError):
                raise result
        return results

    def try_all(self, calls: Sequence[Call]) -> list[Replies | StoreError]:
        """Return the replies to each call, or its error."""
        return self.finish(self.send(dict(enumerate(calls))))

    def finish(self, flight: Flight) -> list[Replies | StoreError]:
        """Read the replies to calls that have been sent, and send those again that failed and may yet work."""
        results: list[Any] = [None] * len(flight.calls)
        deadline = time.monotonic() + MIGRATION_SECONDS
        while True:
            pending = flight.calls
            failures: dict[int, Exception] = {}
            for index, result in self._receive(flight).items():
                results[index] = result
                if isinstance(result, Exception):
                    failures[index] = result
            retries = {}
            for index, error in failures.items():
                results[index] = self._store_error(pending[index], error)
                if retry := self._retry_of(pending[index], error, deadline):
                    retries[index] = retry
            if not retries or not self._reconnect([(retries[index], failures[index]) for index in retries]):
                return results
            flight = self.send(retries)

    def _retry_of(self, call: Call, error: Exception, deadline: float) -> Call | None:
        """Return the call to send in place of one that failed, if that can help."""
        if isinstance(error, exceptions.NoScriptError):  # EVAL loads it on the one node that needs it
            return call._replace(with_source=True)
        if isinstance(error, _MOVING):
            return call if self._clustered and time.monotonic() < deadline else None
        if call.script and call.script.otherwise and str(error).startswith(("MISCONF", "NOREPLICAS")):
            return call._replace(script=call.script.otherwise)
        # A connection may have died while it was idle, or lead to a primary that has since been demoted.
        broken = isinstance(error, (redis.ConnectionError, exceptions.ReadOnlyError))
        failing_over = self._clustered and isinstance(error, (redis.TimeoutError, exceptions.ClusterDownError))
        if (broken or failing_over) and not call.resent:
            return call._replace(resent=True)
        return None

    def _reconnect(self, failed: Sequence[tuple[Call, Exception]]) -> bool:
        """Find out where the shards of calls that failed are now. Return False if a retry would be in vain."""
        lost = [call for call, error in failed if call.resent or isinstance(error, _MOVING)]
        if not lost:
            return True
        if any(call.resent for call in lost):
            self._disconnect_idle()
        if not self._clustered:  # a name or a proxy may lead a new connection to the new primary
            self._client.connection_pool.disconnect(inuse_connections=False)
            return True
        try:  # redis-py follows the redirects and failovers, and so learns the Cluster's new map
            self._client.eval(source_of(LOCATE), 2, *lost[0].keys)
        except exceptions.ClusterDownError:
            return False
        except (exceptions.TryAgainError, exceptions.ClusterError):
            time.sleep(0.01)
        except _ERRORS:
            return False
        return True

    def _store_error(self, call: Call, error: Exception) -> StoreError:
        if str(error).startswith("GONE"):
            return lost_data(self._connection)
        mapped = self._connection.store_error(error)
        if call.resent and isinstance(mapped, StoreFull):  # the first try may have been applied
            return StoreUnavailable(f"Redis at {self._connection} broke the connection off, and now has no room.")
        return mapped

    def send(self, calls: dict[int, Call]) -> Flight:
        """Send calls, and return at once. `finish` must follow."""
        flight = Flight(calls, {}, [])
        by_node: dict[Any, list[int]] = defaultdict(list)
        for index, call in calls.items():
            try:
                by_node[self.node_of(call.head).connection_pool].append(index)
            except _ERRORS as error:
                flight.results[index] = error
        with self._abandoning_on_failure(flight):
            for pool, indices in by_node.items():
                try:
                    connection = self._take_connection(pool)
                    flight.nodes.append((pool, connection, indices))
                    connection.send_packed_command(_sends([piece for i in indices for piece in calls[i].pieces()]))
                except _ERRORS as error:
                    flight.results.update(dict.fromkeys(indices, error))
        return flight

    def _receive(self, flight: Flight) -> dict[int, Replies | Exception]:
        results = flight.results
        with self._abandoning_on_failure(flight):
            for _, connection, indices in flight.nodes:
                try:
                    for index in indices:
                        if index not in results:
                            results[index] = _read_replies(connection, flight.calls[index])
                except _ERRORS as error:
                    connection.disconnect()
                    results = dict.fromkeys(indices, error) | results
        for pool, connection, _ in flight.nodes:
            self._idle[pool].append(connection)
        return results

    @contextmanager
    def _abandoning_on_failure(self, flight: Flight) -> Iterator[None]:
        """A connection whose replies are left unread, as after Ctrl-C, cannot be used again."""
        try:
            yield
        except BaseException:
            for pool, connection, _ in flight.nodes:
                connection.disconnect()
                pool.release(connection)
            raise

    def _take_connection(self, pool: Any) -> Any:
        try:
            connection = self._idle[pool].pop()
        except IndexError:
            return pool.get_connection()
        if connection.is_connected:
            return connection
        pool.release(connection)
        return pool.get_connection()

    def _disconnect_idle(self) -> None:
        for pool, connections in list(self._idle.items()):
            with suppress(IndexError):
                while connection := connections.pop():
                    connection.disconnect()
                    pool.release(connection)


def lost_data(connection: RedisConnection) -> DataLost:
    return DataLost(
        f"Redis at {connection} has lost the namespace, or some of its shards, as by a flush or by a restart without "
        "persistence. Run fidstore drop to clear what is left. Then import a backup, or open it with its spec to start "
        "again empty."
    )


def _sends(pieces: list[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    """Join small pieces into one send, and cut large ones into several."""
    small: list[bytes | memoryview] = []
    size = 0
    for piece in pieces:
        if len(piece) < _SEND_BYTES:
            small.append(piece)
            size += len(piece)
        if small and (size >= _SEND_BYTES or len(piece) >= _SEND_BYTES):
            yield b"".join(small)
            small = []
            size = 0
        if len(piece) >= _SEND_BYTES:
            whole = memoryview(piece)
            yield from (whole[start : start + _SEND_BYTES] for start in range(0, len(whole), _SEND_BYTES))
    if small:
        yield b"".join(small)


def _read_replies(connection: Any, call: Call) -> Replies | Exception:
    """Read all the replies to a call, so that the connection stays in step. Return them, or the first error."""
    count = call.command_count
    if call.script is not None:
        count += 1
    if call.in_transaction:
        count += 2
    replies = []
    errors = []
    for _ in range(count):
        try:
            replies.append(connection.read_response())
        except redis.ResponseError as error:
            errors.append(error)
    if call.in_transaction and not errors:
        replies = replies[-1]  # those that EXEC gave
        errors = [reply for reply in replies if isinstance(reply, Exception)]
    return errors[0] if errors else replies
