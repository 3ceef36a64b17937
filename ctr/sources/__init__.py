"""Rows that arrive while the trainer runs."""

from .base import Feed, Message
from .stdin import StandardInput

__all__ = ["Feed", "Message", "StandardInput"]
