"""The running count of a batch's FIDs, which is checked before their memory is allocated.

A small input can expand into a huge batch: a context is repeated for every row, text is split, lists are crossed.
So each step first works out how many FIDs it will make, and adds them here.
"""

from collections.abc import Callable

from ..common.errors import LimitError

MAX_FIDS = 2**26

Admit = Callable[[int], None]


class FidTally:
    """Owns the count for one call of a featurizer, and tells the caller's `admit` each time that it rises."""

    def __init__(self, admit: Admit | None = None) -> None:
        self._admit = admit
        self._fids = 0
        self._arrow_values = 0
        self._admitted = -1

    def add(self, fids: int) -> None:
        """Count FIDs that are about to be made. Raises if there would be too many."""
        self._fids += fids
        self._report(self._fids)
        if self._fids > MAX_FIDS:
            raise LimitError(f"These rows have more than {MAX_FIDS:,} values. Give fewer at a time.")

    def add_arrow_values(self, values: int) -> None:
        """Count Arrow values that are about to be decoded. They become the FIDs later, so the two are not summed."""
        self._arrow_values += values
        self._report(self._arrow_values)

    def _report(self, total: int) -> None:
        if self._admit is not None and total > self._admitted:
            self._admitted = total
            self._admit(total)
