"""Noticing that a store has lost its newest updates, as a Redis does that restarts from a snapshot."""

from ...common.errors import StoreError
from ...store import Mark


class RolledBack(StoreError):
    """The store has gone back to an earlier mark. A source that can be read again should resume from there."""


class CommittedMarks:
    """Owns the last mark that the store is known to have committed, and the last sequence of every known run."""

    def __init__(self, marks: list[Mark], newest: Mark | None) -> None:
        self.newest = newest
        self._sequences = {mark.run: mark.sequence for mark in marks}

    def add(self, mark: Mark) -> None:
        self.newest = mark
        self._sequences[mark.run] = mark.sequence

    def check(self, stored: Mark | None) -> None:
        """Raise if the store's newest mark is an earlier one. A mark that is not known is another writer's."""
        if stored != self.newest and (stored is None or stored.sequence <= self._sequences.get(stored.run, -1)):
            raise RolledBack("The store has lost its newest updates, as Redis does when it restarts from a snapshot.")
