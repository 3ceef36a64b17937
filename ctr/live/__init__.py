"""Rows that arrive while the trainer runs."""

from .base import Feed, Message
from .stdin import StandardInput
from .stream import RedisStream

__all__ = ["Feed", "Message", "RedisStream", "StandardInput"]
