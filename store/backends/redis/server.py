"""Finding, creating and deleting the namespaces in a Redis.

A namespace is created shard by shard, shard 0 first, and whoever opens a half-created one finishes the job. A missing
shard is lost, not merely uncreated, once a witness key exists or any shard has been written to. That is an error, since
a new empty shard would give initial vectors for trained IDs.
"""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from ....common.errors import DataLost, StoreError, StoreFull
from ....common.redis import RedisConnection
from ..base import Backend, Server, digest, new_token
from ..impressions import ImpressionBackend
from . import scripts
from .backend import RedisBackend
from .hashes import HASHES
from .impressions import RedisImpressions, impression_keys
from .keys import NAMES, head_key, witness_keys
from .pipeline import Call, Pipeline, lost_data, pack
from .replicas import Replicas

CLUSTER_SHARDS = 12


class RedisServer(Server):
    """Owns the connection, and with `use_replicas` those to replicas."""

    def __init__(self, url: str, use_replicas: bool = False) -> None:
        self._connection = RedisConnection(url)
        parts = urlsplit(url)
        is_plain = "@" not in parts.netloc and parse_qs(parts.query).keys() <= {"shards"}
        self.location = str(self._connection) if is_plain else None
        self._client = self._connection.client
        self._clustered = self._connection.kind == "cluster"
        self._pipeline = Pipeline(self._connection)
        self._replicas = Replicas(self._connection) if use_replicas else None
        self._maxmemory = 0
        try:
            self._check_settings()
        except BaseException:
            self.close()
            raise

    def __str__(self) -> str:
        return str(self._connection)

    def _check_settings(self) -> None:
        with self._connection.errors():
            if self._clustered:
                infos = [node.redis_connection.info() for node in self._client.get_primaries()]
            else:
                infos = [self._client.info()]
        self._maxmemory = min((info["maxmemory"] for info in infos if info["maxmemory"]), default=0)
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

    def names(self) -> list[str]:
        with self._connection.errors():
            return sorted(name.decode() for name in self._client.smembers(NAMES))

    def document(self, name: str) -> bytes | None:
        witnessed = self._witnessed_shards(name)
        (first,) = self._describe(_heads(name, 1), "document")
        if first is None and witnessed:
            raise lost_data(self._connection)
        return first[0] if first else None

    def open(self, name: str, document: bytes, shards: int | None) -> Backend:
        witnessed = self._witnessed_shards(name)
        (first,) = self._describe(_heads(name, 1), "document", "shards")
        if first is None:
            shards = witnessed or shards or (CLUSTER_SHARDS if self._clustered else 1)
        else:
            document = first[0]
            shards = int(first[1])
        if self._is_unfinished(_heads(name, shards), witnessed):
            with self._connection.errors():
                self._client.sadd(NAMES, name)
            # Of two processes that create it together, the first to reach shard 0 decides the spec and the shards.
            document, created_shards = self._create(_heads(name, 1), document, shards)
            shards = int(created_shards)
            self._create(_heads(name, shards), document, shards)
        if self._clustered and not witnessed:
            with suppress(StoreFull), self._connection.errors():  # a full Redis can still be opened
                self._client.mset_nonatomic(dict.fromkeys(witness_keys(name), shards))
        return RedisBackend(self._connection, self._pipeline, _heads(name, shards), self._replicas)

    def _witnessed_shards(self, name: str) -> int:
        """Return the number of shards that a Cluster's witness keys give, or 0."""
        if not self._clustered:
            return 0
        with self._connection.errors():
            return max(int(shards or 0) for shards in self._client.mget_nonatomic(witness_keys(name)))

    def _is_unfinished(self, heads: Sequence[bytes], witnessed: int) -> bool:
        """Return whether some shards are still to be created. Raise if any has been lost."""
        found = self._describe(heads, "number")
        missing = [head for head, fields in zip(heads, found, strict=True) if fields is None]
        was_written = any(fields is not None and int(fields[0]) > 0 for fields in found)
        # The second look is for a creator that finished, and began to write, while the first was under way.
        if missing and (witnessed or was_written) and None in self._describe(missing, "number"):
            raise lost_data(self._connection)
        return bool(missing)

    def _create(self, heads: Sequence[bytes], document: bytes, shards: int) -> list[bytes]:
        """Create these shards unless they exist. Return the document and the number of shards that the first has."""
        calls = [Call(head, scripts.CREATE, (document, digest(document), new_token(), shards)) for head in heads]
        return self._pipeline.run_all(calls)[0][-1]

    def _describe(self, heads: Sequence[bytes], *fields: str) -> list[list[bytes] | None]:
        """Return some fields of each head, or None for a shard that does not exist."""
        described = []
        for result in self._pipeline.try_all([Call(head, scripts.DESCRIBE, fields) for head in heads]):
            if isinstance(result, DataLost):
                described.append(None)
            elif isinstance(result, StoreError):
                raise result
            else:
                described.append(result[-1][1:])
        return described

    def open_replacement(self, name: str, document: bytes, shards: int) -> Backend:
        heads = _replacements(_heads(name, shards))
        self._delete(heads)
        self._create(heads, document, shards)
        return RedisBackend(self._connection, self._pipeline, heads, None)

    def replace(self, name: str, shards: int, generation: int) -> None:
        """Every shard is marked ready before any is replaced, so whoever meets a replaced one can finish the job."""
        heads = _heads(name, shards)
        ready = [Call(head, None, (), [pack(b"HSET", head, b"ready", generation)], 1) for head in _replacements(heads)]
        self._pipeline.run_all(ready)
        RedisBackend(self._connection, self._pipeline, heads, None).finish_replacing(generation)

    def impressions(self, name: str) -> ImpressionBackend:
        return RedisImpressions(self._pipeline, _heads(name, 1)[0], self._maxmemory)

    def drop(self, name: str) -> bool:
        """Shard 0 and the witnesses go last, so a drop that was cut off can be run again."""
        (first,) = self._describe(_heads(name, 1), "shards")
        shards = int(first[0]) if first else self._witnessed_shards(name)
        heads = _heads(name, shards or (CLUSTER_SHARDS if self._clustered else 1))
        self._delete(_replacements(heads))
        had_shards = self._delete(heads)
        with self._connection.errors():
            self._client.unlink(*impression_keys(heads[0]))  # now that no service can make them anew
            if self._clustered:
                self._client.unlink(*witness_keys(name))
            was_listed = self._client.srem(NAMES, name)
        return bool(shards or was_listed or had_shards)

    def _delete(self, heads: Sequence[bytes]) -> bool:
        """Delete shards, the first one last. Return whether any existed."""
        logs = self._describe(heads, "first", "number")
        with self._connection.errors():
            for head, log in reversed(list(zip(heads, logs, strict=True))):
                numbers = range(int(log[0]), int(log[1]) + 1) if log else ()
                entries = [b"%b:log:%d" % (head, number) for number in numbers]
                rows = [b"%b:rows:%04d" % (head, number) for number in range(HASHES)]
                self._client.unlink(head, head + b":requests", head + b":blobs", *entries, *rows)
        return any(logs)

    def close(self) -> None:
        if self._replicas is not None:
            self._replicas.close()
        self._connection.close()


def _heads(name: str, shards: int) -> list[bytes]:
    return [head_key(name, shard, shards).encode() for shard in range(shards)]


def _replacements(heads: Sequence[bytes]) -> list[bytes]:
    return [head + b":replacement" for head in heads]
