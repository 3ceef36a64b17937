"""The store's own impression log as a source of batches."""

from .source import FeedbackSource

__all__ = ["FeedbackSource"]
