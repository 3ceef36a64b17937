"""The HTTP service."""

from .access import Access
from .app import create_app

__all__ = ["Access", "create_app"]
