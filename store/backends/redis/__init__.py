"""Stock Redis 7 or Valkey: one server, a Cluster, or a primary under Sentinel. `lua/common.lua` lists the keys."""

from .server import RedisServer

__all__ = ["RedisServer"]
