"""The usual share of positive labels, which the label guard compares new labels with."""

from typing import NamedTuple

import numpy as np

_SHORTEST_MEMORY = 20_000
_MEMORY_RARE_LABELS = 2_000  # the memory is long enough to hold this many of the rarer label


class LabelRate(NamedTuple):
    """Decayed counts of the examples learned, and of the positives among them. Sample weights play no part."""

    examples: float = 0.0
    positives: float = 0.0

    @property
    def rate(self) -> float:
        return self.positives / self.examples if self.examples else 0.0

    @property
    def rare_labels(self) -> float:
        """The count of the rarer label."""
        return min(self.positives, self.examples - self.positives)

    def with_labels(self, labels: np.ndarray) -> "LabelRate":
        grown = LabelRate(self.examples + len(labels), self.positives + float(labels.sum()))
        excess = min(grown.examples / _SHORTEST_MEMORY, grown.rare_labels / _MEMORY_RARE_LABELS)
        if excess <= 1:
            return grown
        return LabelRate(grown.examples / excess, grown.positives / excess)
