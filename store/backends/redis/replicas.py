"""Reading log entries from replicas, which spares the primary most of the bytes that its readers need.

The primary still says where the head is, in one small call. An entry never changes, and its tokens prove that it is
the right one, so a replica that lags or has diverged can only fail to help.
"""

import random
import time
from collections.abc import Sequence
from typing import Any

import redis

from ....common.redis import RedisConnection

_TIMEOUT_SECONDS = 0.1
_RETRY_SECONDS = 30  # before replicas are looked for again


class Replicas:
    """Owns a client for each replica in use. Each shard keeps to one replica, picked at random."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._clients: dict[str, Any] = {}
        self._chosen: dict[bytes, str | None] = {}  # by head key
        self._chosen_until = 0.0

    def has_one_of(self, head: bytes) -> bool:
        if time.monotonic() > self._chosen_until:
            self._chosen.clear()
            self._chosen_until = time.monotonic() + _RETRY_SECONDS
        if head not in self._chosen:
            self._chosen[head] = random.choice(self._addresses(head) or [None])
        return self._chosen[head] is not None

    def _addresses(self, head: bytes) -> list[Any]:
        connection = self._connection
        if connection.kind == "cluster":
            node = connection.client.get_node_from_key(head, replica=True)
            return [node.name] if node else []
        if connection.kind == "sentinel":
            found = connection.sentinel.discover_slaves(connection.client.connection_pool.service_name)
            return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in found]
        return [address for address in connection.options.get("replica", "").split(",") if address]

    def get(self, head: bytes, keys: Sequence[bytes]) -> list[bytes | None]:
        """Return the values of a shard's keys, or nothing if its replica does not answer in time."""
        address = self._chosen.get(head)
        if address is None:
            return []
        if address not in self._clients:
            self._clients[address] = self._connection.client_of(address, _TIMEOUT_SECONDS)
        commands = self._clients[address].pipeline(transaction=False)
        if self._connection.kind == "cluster":
            commands.execute_command("READONLY")
        try:
            return commands.mget(keys).execute()[-1]
        except redis.RedisError:
            self._chosen = {key: None if each == address else each for key, each in self._chosen.items()}
            return []

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
