"""Simulated streams."""

from .stream import ClickStream

__all__ = ["ClickStream"]
