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

from ....featurizer.errors import InputError, StoreError, StoreFull, StoreUnavailable
from ..base import Backend, Server
from .backend import RedisBackend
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
def _script(name: str) -> tuple[str, str]:
    file, flags = _SCRIPTS[name]
    common, own = (files(__package__ or "").joinpath(f"{each}.lua").read_text() for each in ("common", file))
    source = f"#!lua {flags}".rstrip() + f"\n{common}\n{own}"
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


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
                # One resend replaces a connection that died while idle. Every script is safe to run twice.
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

    def run(self, script: str, keys: Sequence[bytes], arguments: Sequence[Any]) -> Any:
        (source, digest), deadline = _script(script), time.monotonic() + MIGRATION_SECONDS
        while True:
            try:
                try:
                    return self.client.evalsha(digest, len(keys), *keys, *arguments)
                except exceptions.NoScriptError:  # EVAL loads it on the one node that needs it
                    return self.client.eval(source, len(keys), *keys, *arguments)
            except (exceptions.TryAgainError, exceptions.ClusterError) as error:
                if isinstance(error, exceptions.ClusterDownError) or time.monotonic() > deadline:
                    raise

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
                self.client.unlink(*(f"{head}:rows:{number:04}" for number in range(HASHES)), *script_keys(head))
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
