"""The names of a namespace's keys. `common.lua` says what each holds."""

from functools import cache
from itertools import count
from urllib.parse import quote

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

NAMES = "fidstore:namespaces"


@cache
def head_key(name: str, shard: int, shards: int) -> str:
    """The hash tags are chosen to lie evenly round a Cluster's slots, so that its nodes get equal shares."""
    tag = quote(name, safe="")
    if shard:
        aim, slots = key_slot(tag.encode()) + shard * REDIS_CLUSTER_HASH_SLOTS // shards, REDIS_CLUSTER_HASH_SLOTS
        tags = (f"{tag}:{shard}:{salt}" for salt in count())
        tag = next(each for each in tags if (key_slot(each.encode()) - aim) % slots < 16)
    return f"fidstore:{{{tag}}}"


def script_keys(head: str) -> list[bytes]:
    return [f"{head}{suffix}".encode() for suffix in ("", ":staged", ":requests", ":blobs", ":never")]
