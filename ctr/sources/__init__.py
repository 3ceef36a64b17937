"""Sources of training batches: `files/` for logs on disk, and `live/` for examples that arrive during training.

A source decides what is learned, in what order and in which batches. It never writes to the store.
"""

from .base import MarkedBatch, Reports, Source
from .progress import StoredProgress

__all__ = ["MarkedBatch", "Reports", "Source", "StoredProgress"]
