"""How far out of event-time order a stream is, and so how long its examples must be held back.

A drop is a step back in time from one example to the next. A stream whose non-clicks come nine minutes after the clicks
of the same moment drops by nine minutes after each click. The lateness is the size of the large recent drops. The
watermark is the newest time less the lateness: no more examples are expected from before it.

A stray time makes one drop and one newest time, whether it is too early or too late, so the few largest of both are
left out.
"""

import math
from collections import deque

import numpy as np

from ....common.arrays import Float64Array

MAX_LATENESS_SECONDS = 86_400.0
_MARGIN = 1.25
_STRAYS = 2  # so many of the largest drops, and of the newest times, are taken for strays;
_EXAMPLES_PER_STRAY = 20_000  # and one more drop for each so many examples that the drops are remembered for
_DROP_MEMORY_EXAMPLES = 200_000
_MAX_DROPS = 2000
_RECENT_EXAMPLES = 1000


class Lateness:
    """Owns the recent times and drops, and keeps `seconds` and `newest` up to date with them."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.newest = -math.inf
        self._examples = 0
        self._recent_times = np.zeros(0)
        self._drops: deque[tuple[int, float]] = deque(maxlen=_MAX_DROPS)  # the example's number, and the drop's size

    @property
    def watermark(self) -> float:
        return self.newest - self.seconds

    def observe(self, times: Float64Array) -> None:
        """Take the times of the examples that have just arrived, of which there is at least one."""
        drops = -np.diff(times, prepend=self._recent_times[-1] if self._examples else times[0])
        # Holding back for the cap would not put an example that is even later in its place.
        found = np.flatnonzero((drops > 0) & (drops <= MAX_LATENESS_SECONDS))
        self._drops.extend(zip((self._examples + found).tolist(), drops[found].tolist(), strict=True))
        self._examples += len(times)
        while self._drops and self._drops[0][0] < self._examples - _DROP_MEMORY_EXAMPLES:
            self._drops.popleft()

        sizes = sorted((size for _, size in self._drops), reverse=True)
        strays = _STRAYS + min(self._examples, _DROP_MEMORY_EXAMPLES) // _EXAMPLES_PER_STRAY
        self.seconds = min(_MARGIN * sizes[strays], MAX_LATENESS_SECONDS) if len(sizes) > strays else 0.0

        self._recent_times = np.concatenate([self._recent_times, times])[-_RECENT_EXAMPLES:]
        self.newest = float(np.unique(self._recent_times)[-_STRAYS - 1 :][0])
