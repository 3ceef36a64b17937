"""The checkpoints of earlier runs, indexed so that a folder of many parts is compared with them quickly."""

from bisect import bisect_right, insort
from collections import defaultdict
from operator import attrgetter

import numpy as np

from .fingerprint import MOST_HEAD_DIFFERENCES, Checkpoint

_EXAMPLES = attrgetter("examples")


class Checkpoints:
    """Owns three indexes of the same checkpoints: by length, by head and by landmark. `add` keeps them in step."""

    def __init__(self, checkpoints: list[Checkpoint]) -> None:
        self.by_landmark: dict[int, list[Checkpoint]] = {}
        self.landmarks = np.zeros(0, np.uint64)
        """The keys of `by_landmark`, sorted."""
        self._by_length: list[Checkpoint] = []
        self._by_head: dict[tuple[int, int], list[Checkpoint]] = defaultdict(list)
        self.add(checkpoints)

    def add(self, checkpoints: list[Checkpoint]) -> None:
        new_landmarks = []
        for checkpoint in checkpoints:
            insort(self._by_length, checkpoint, key=_EXAMPLES)
            if checkpoint.fingerprint is None:
                continue
            for key in _head_keys(checkpoint.fingerprint.head):
                self._by_head[key].append(checkpoint)
            for position, window in checkpoint.fingerprint.landmarks:
                if position <= checkpoint.examples:
                    self.by_landmark.setdefault(window, []).append(checkpoint)
                    new_landmarks.append(window)
        added = np.array(sorted(new_landmarks), np.uint64)
        self.landmarks = np.insert(self.landmarks, self.landmarks.searchsorted(added), added)

    def ending_within(self, after: int, through: int) -> list[Checkpoint]:
        """Return those of more than `after` examples and at most `through`, the shortest first."""
        first = bisect_right(self._by_length, after, key=_EXAMPLES)
        return self._by_length[first : bisect_right(self._by_length, through, key=_EXAMPLES)]

    def with_head_like(self, start: int, head: list[int]) -> list[Checkpoint]:
        candidates = (checkpoint for key in _head_keys(head) for checkpoint in self._by_head.get(key, ()))
        return [checkpoint for checkpoint in candidates if checkpoint.has_head_like(start, head)]


def _head_keys(head: list[int]) -> list[tuple[int, int]]:
    """Heads that are alike differ in few places, so they agree in one of their first few."""
    return list(enumerate(head[: MOST_HEAD_DIFFERENCES + 1]))
