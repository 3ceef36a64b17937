"""The names of a namespace's keys. `lua/common.lua` says what each holds."""

from functools import cache
from itertools import count
from urllib.parse import quote

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

NAMES = "fidstore:namespaces"
_WITNESSES = 12
_NEAR_SLOTS = 16


@cache
def head_key(name: str, shard: int, shards: int) -> str:
    """The hash tags are chosen to lie evenly round a Cluster's slots, so that its nodes get equal shares."""
    tag = quote(name, safe="")
    if shard:
        aim = key_slot(tag.encode()) + shard * REDIS_CLUSTER_HASH_SLOTS // shards
        candidates = (f"{tag}:{shard}:{salt}" for salt in count())
        tag = next(each for each in candidates if _is_just_after(key_slot(each.encode()), aim))
    return f"fidstore:{{{tag}}}"


def _is_just_after(slot: int, aim: int) -> bool:
    return (slot - aim) % REDIS_CLUSTER_HASH_SLOTS < _NEAR_SLOTS


def witness_keys(name: str) -> list[str]:
    """Return keys, spread round a Cluster, that each hold the number of shards once all of them have been created.

    Whichever node is emptied, the others still show that the namespace existed, and where its shards should be.
    """
    return [f"{head_key(name, number, _WITNESSES)}:witness" for number in range(_WITNESSES)]
