"""The rules by which one of several runs is picked.

A rule measures each candidate only against the one with the lowest loss. So a candidate that is added changes the pick
only by having a lower loss than all others, or by being the new pick itself. A bad one changes nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

TOLERANCE = 0.002  # a loss that is within this share of the lowest counts as equally good


class Candidate(NamedTuple):
    """A run that could be picked. `size` is the bytes that must be set aside for it."""

    title: str
    loss: float
    size: int


def lowest_loss(candidates: Sequence[Candidate]) -> Candidate:
    """Of candidates with the same loss the smaller wins, and then the one that comes first."""
    return min(candidates, key=lambda candidate: (candidate.loss, candidate.size))


def smallest_good_enough(candidates: Sequence[Candidate]) -> Candidate:
    """Return the smallest candidate whose loss is within `TOLERANCE` of the lowest.

    >>> runs = [Candidate("large", 0.5, 900), Candidate("middle", 0.5005, 90), Candidate("small", 0.52, 9)]
    >>> smallest_good_enough(runs).title
    'middle'
    """
    most_loss = lowest_loss(candidates).loss * (1 + TOLERANCE)
    good_enough = [candidate for candidate in candidates if candidate.loss <= most_loss]
    return min(good_enough, key=lambda candidate: (candidate.size, candidate.loss))


def best_by_budget(candidates: Sequence[Candidate]) -> dict[int, Candidate]:
    """Take each candidate's size as a budget, smallest first, and return the lowest loss that fits into it."""
    budgets = sorted({candidate.size for candidate in candidates})
    return {budget: lowest_loss([each for each in candidates if each.size <= budget]) for budget in budgets}
