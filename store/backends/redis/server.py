"""The connection to a Redis or a Redis Cluster, and what its errors mean."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from ....common.errors import InputError, StoreError, StoreFull, StoreUnavailable
from ..base import Backend, Server
from .backend import Pipeline, RedisBackend
from .grouping import HASHES
from .keys import NAMES, head_key, script_keys

TIMEOUT_SECONDS = 3
CLUSTER_SHARDS = 12
MIGRATION_SECONDS = 30  # the longest that a call waits for its shard to reach another node
_AWAY = (
    redis.ConnectionError,
    redis.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)

_MOVING = (exceptions.AskError, exceptions.MovedError, exceptions.TryAgainError)
_ALONE = Pipeline()

# Each script's file and flags. A full Redis refuses any script without one of these flags, even one that only deletes.
_SCRIPTS = {
    "create": ("create", ""),
    "describe": ("describe", "flags=no-writes"),
    "read": ("read", "flags=no-writes"),
    "scan": ("scan", "flags=no-writes"),
    "append": ("append", ""),
    "append_even_if_full": ("append", "flags=allow-oom"),
    "turn": ("turn", "flags=allow-oom"),
    "fold": ("fold", "flags=allow-oom"),
    "hold": ("hold", "flags=allow-oom"),
    "get_blob": ("get_blob", "flags=no-writes"),
    "put_blob": ("put_blob", ""),
}


@cache
def _script(name: str) -> tuple[bytes, bytes]:
    file, flags = _SCRIPTS[name]
    common, own = (files(__package__ or "").joinpath(f"{each}.lua").read_text() for each in ("common", file))
    source = (f"#!lua {flags}".rstrip() + f"\n{common}\n{own}").encode()
    return source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()


class RedisServer(Server):
    """A Cluster's URL may give `?shards=N`, which counts when a namespace is created."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            query, self._clustered = dict(parse_qsl(parts.query)), parts.scheme.endswith("+cluster")
            self._shown = f"{parts.scheme}://{parts.hostname}:{parts.port or 6379}{parts.path}"
            self._shards = int(query.pop("shards", CLUSTER_SHARDS)) if self._clustered else 1
            if not ((parts.path.strip("/") or "0").isdecimal() and 1 <= self._shards <= 1024):
                raise ValueError
            plain = parts._replace(scheme=parts.scheme.removesuffix("+cluster"), query=urlencode(query)).geturl()
            with self.errors():
                self.client: Any = (redis.RedisCluster if self._clustered else redis.Redis).from_url(
                    plain,
                    socket_timeout=TIMEOUT_SECONDS,
                    socket_connect_timeout=TIMEOUT_SECONDS,
                    socket_read_size=2**18,
                    retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
                )
                self.client.ping()
        except (ValueError, TypeError):
            raise InputError(
                "This is not a Redis URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], password percent-encoded."
            ) from None

    def __str__(self) -> str:
        return self._shown

    def run(self, script: str, keys: Sequence[bytes], arguments: Sequence[Any], around: Pipeline = _ALONE) -> list[Any]:
        """Return the replies to a script and the commands around it. All of it must be safe to run twice."""
        (source, digest), deadline, resent = _script(script), time.monotonic() + MIGRATION_SECONDS, False
        call = (b"EVALSHA", digest)
        while True:
            try:
                return self._exchange(keys[0], (*call, len(keys), *keys, *arguments), around)
            except exceptions.NoScriptError:  # EVAL loads it on the one node that needs it
                call = (b"EVAL", source)
            except _MOVING:
                if not self._clustered or time.monotonic() > deadline:
                    raise
                self._find_node(keys)
            except (redis.ConnectionError, redis.TimeoutError, exceptions.ClusterDownError) as error:
                if self._clustered and not resent:
                    self._find_node(keys)
                elif resent or not isinstance(error, redis.ConnectionError):  # which may be of one that died while idle
                    raise
                resent = True

    def _exchange(self, key: bytes, command: tuple[Any, ...], around: Pipeline) -> list[Any]:
        """On a bare connection, since the client's own bookkeeping takes longer than a small call."""
        node = self.client.get_redis_connection(self.client.get_node_from_key(key)) if self._clustered else self.client
        connection = node.connection_pool.get_connection()
        try:
            packed = connection.pack_command(*command) + (
                connection.pack_command("EXEC") if around.in_transaction else []
            )
            replies, owed = [], 0
            for data, count in (*around.pieces, (b"".join(packed), 1 + around.in_transaction)):
                connection.send_packed_command([data])
                replies += [connection.read_response() for _ in range(owed)]  # while Redis works on this piece
                owed = count
            replies += [connection.read_response() for _ in range(owed)]
        except BaseException as error:
            if around is not _ALONE or not isinstance(error, redis.ResponseError):  # replies are left unread
                connection.disconnect()
            raise
        finally:
            node.connection_pool.release(connection)
        replies = replies[-1] if around.in_transaction else replies  # EXEC's
        if isinstance(replies[-1], Exception):
            raise replies[-1]
        return replies

    def _find_node(self, keys: Sequence[bytes]) -> None:
        """Have the Cluster's client follow redirects and failovers, and so learn where the keys now are."""
        try:
            self.client.eval("#!lua flags=no-writes\nreturn 1", len(keys), *keys)
        except exceptions.ClusterDownError:
            raise
        except (exceptions.TryAgainError, exceptions.ClusterError):
            time.sleep(0.01)

    def names(self) -> list[str]:
        with self.errors():
            return sorted(name.decode() for name in self.client.smembers(NAMES))

    def document(self, name: str) -> bytes | None:
        self._check_settings()
        return RedisBackend(self, name, head_key(name, 0, 1), b"", 1).describe()[0]

    def open(self, name: str, document: bytes) -> list[Backend]:
        self._check_settings()
        document, shards = RedisBackend(self, name, head_key(name, 0, 1), document, self._shards).create()
        backends = [
            RedisBackend(self, name, head_key(name, shard, shards), document, shards) for shard in range(shards)
        ]
        for backend in backends[1:]:
            backend.create()
        return list(backends)

    def _check_settings(self) -> None:
        with self.errors():
            nodes = (
                [node.redis_connection for node in self.client.get_primaries()] if self._clustered else [self.client]
            )
            infos = [node.info() for node in nodes]
        for info in infos:
            if int(str(info["redis_version"]).split(".")[0]) < 7:
                raise StoreError(f"Redis at {self} is version {info['redis_version']}; fidstore needs 7 or later.")
            if info["cluster_enabled"] and not self._clustered:
                raise StoreError(f"Redis at {self} is a node of a Cluster. Start the URL with redis+cluster://.")
            # The volatile policies drop only keys that expire, and none of ours does.
            if info["maxmemory_policy"].startswith("allkeys"):
                raise StoreError(
                    f"Redis at {self} has maxmemory-policy {info['maxmemory_policy']}, and would drop rows when full. "
                    "Set it to noeviction."
                )

    def drop(self, name: str) -> None:
        shards = RedisBackend(self, name, head_key(name, 0, 1), b"", 1).describe()[1]
        with self.errors():
            for head in (head_key(name, shard, shards) for shard in reversed(range(shards))):
                first, last = (int(each or 0) for each in self.client.hmget(head, "first", "number"))
                entries = (f"{head}:log:{number}" for number in range(first, last + 1))
                self.client.unlink(
                    *entries, *(f"{head}:rows:{number:04}" for number in range(HASHES)), *script_keys(head)
                )
            self.client.srem(NAMES, name)

    def close(self) -> None:
        self.client.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except exceptions.OutOfMemoryError:
            raise StoreFull(f"Redis at {self} is full, so nothing was written. Raise maxmemory, or erase.") from None
        except (redis.RedisError, exceptions.RedisClusterException) as error:
            if isinstance(error, redis.AuthenticationError) or isinstance(error.__cause__, redis.AuthenticationError):
                raise StoreError(f"Redis at {self} refused the user name or password. Give them in the URL.") from None
            if isinstance(error, _AWAY) or str(error).startswith(("BUSY", "NOREPLICAS")):
                raise StoreUnavailable(f"Redis at {self} is not available: {error}") from None
            raise StoreError(f"Redis at {self} answered: {error}") from None
