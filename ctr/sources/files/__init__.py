"""Logs on disk as a source of batches. Start with `source.py`."""

from .source import FileSource, read_in_time_order

__all__ = ["FileSource", "read_in_time_order"]
