"""Examples that arrive while the trainer runs. Start with `source.py`."""

from .feed import Feed, Message
from .source import LiveSource
from .stdin import StandardInput

__all__ = ["Feed", "LiveSource", "Message", "StandardInput"]
