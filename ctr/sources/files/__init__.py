"""Logs on disk as a source of batches. Start with `source.py`."""

from .source import FileSource

__all__ = ["FileSource"]
