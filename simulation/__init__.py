"""A simulated click stream, scenarios that run on it, and comparisons of specs on a user's own log."""

from .stream import ClickStream

__all__ = ["ClickStream"]
