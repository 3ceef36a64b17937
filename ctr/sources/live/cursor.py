"""Which of a feed's messages have been learned, in few enough numbers to fit in a mark."""

from typing import NamedTuple

SortKey = tuple[float, int]
"""An example's event time; and then its group, or else a hash of its id."""


class Cursor(NamedTuple):
    """Covers every message up to the id `all_through`, and of those up to `seen_through`, each with a key up to `key`.

    When messages are learned in the order of their arrival, the two ids are equal.
    """

    all_through: int = 0
    seen_through: int = 0
    key: SortKey | None = None

    def covers(self, message_id: int, key: SortKey | None) -> bool:
        """A message that was skipped has no key, and is covered as soon as it has been seen."""
        if message_id <= self.all_through:
            return True
        if message_id > self.seen_through:
            return False
        return key is None or (self.key is not None and key <= self.key)
