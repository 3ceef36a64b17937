"""The users, or the items, of a simulated stream."""

import math
from collections import deque

import numpy as np

from ..common.arrays import Float64Array, Int64Array

BLOCK_ROWS = 2048  # a stream is made in blocks of this many examples, and its populations change between blocks
_RESTING_BLOCKS = 3  # how long a dead ID lies unused before it can be recycled


class Population:
    """A fixed number of members, whose popularity follows Zipf's law. One who dies is replaced by a newcomer.

    Each member has an ID, a category, and traits: those of the category, plus noise of the standard deviation `spread`.
    A member is known by its index in the arrays, which is also its rank in popularity.

    Recycling and drift draw from a second generator, `events`. So turning them on changes no other random draw.
    """

    def __init__(
        self,
        random: np.random.Generator,
        size: int,
        lifetime: float,
        popularity: float,
        category_traits: Float64Array,
        spread: float,
    ) -> None:
        self._random = random
        self._category_traits = category_traits
        self._spread = spread
        self._death_rate = 1 - math.exp(-BLOCK_ROWS / lifetime)
        self._cumulative_popularity = np.cumsum(np.arange(1, size + 1) ** -float(popularity))

        self.ids = np.zeros(size, np.int64)
        self.categories = np.zeros(size, np.int64)
        self.traits = np.zeros((size, category_traits.shape[1]))
        self.has_recycled_id = np.zeros(size, bool)

        self._next_id = 0
        self._resting_ids = deque[Int64Array]()  # those that died in each of the last few blocks
        self._free_ids = deque[int](maxlen=size)
        self._replace(np.arange(size))

    def sample(self) -> Int64Array:
        """Return the member in each example of a block."""
        draws = self._random.random(BLOCK_ROWS) * self._cumulative_popularity[-1]
        return np.searchsorted(self._cumulative_popularity, draws)

    def replace_dead(self, events: np.random.Generator, recycling: float) -> None:
        """Let one block's share of the members die. The share `recycling` of the newcomers get a used ID."""
        dead = np.flatnonzero(self._random.random(len(self.ids)) < self._death_rate)
        self._resting_ids.append(self.ids[dead])
        if len(self._resting_ids) > _RESTING_BLOCKS:
            self._free_ids.extend(self._resting_ids.popleft().tolist())
        self._replace(dead)

        recycled = dead[events.random(len(dead)) < recycling][: len(self._free_ids)]
        self.has_recycled_id[dead] = False
        self.has_recycled_id[recycled] = True
        self.ids[recycled] = [self._free_ids.popleft() for _ in recycled]

    def drift(self, events: np.random.Generator, kept: float) -> None:
        """Multiply every trait by `kept`, and add as much noise as keeps its variance the same."""
        if kept >= 1:
            return
        noise = math.sqrt(1 - kept**2)
        own_traits = self.traits - self._category_traits[self.categories]
        # Users have a single category, which must stay at 0: moving it would move the base rate.
        category_noise = noise if len(self._category_traits) > 1 else 0.0
        category_change = events.normal(0, category_noise, self._category_traits.shape)
        own_change = events.normal(0, noise * self._spread, own_traits.shape)
        self._category_traits = kept * self._category_traits + category_change
        self.traits = self._category_traits[self.categories] + kept * own_traits + own_change

    def set_category_traits(self, category_traits: Float64Array) -> None:
        """Change the categories' traits at once. Each member keeps its difference from its category."""
        self.traits += (category_traits - self._category_traits)[self.categories]
        self._category_traits = category_traits

    def _replace(self, members: Int64Array) -> None:
        self.ids[members] = self._next_id + np.arange(len(members))
        self._next_id += len(members)
        self.categories[members] = self._random.integers(len(self._category_traits), size=len(members))
        own_traits = self._random.normal(0, self._spread, (len(members), self.traits.shape[1]))
        self.traits[members] = self._category_traits[self.categories[members]] + own_traits
