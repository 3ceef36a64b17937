"""`redis://` and `rediss://`: stock Redis 7 or Valkey, driven by the Lua scripts beside this file."""

from .server import RedisServer

__all__ = ["RedisServer"]
