"""A seeded click stream whose true probabilities are known."""

import math
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ..common.arrays import Float64Array, Int64Array
from ..featurizer import InputError, Spec

START_TIME = 1_700_000_000
TRUTH, DELAY, REBORN = "probability", "click_delay", "item_id_is_recycled"
_REST_BLOCKS = 3  # that a dead ID lies unused before it can be recycled
_BLOCK_ROWS = 2048
_TASTES = 4
_DEVICES = np.array(["phone", "desktop", "tablet"])
_DEVICE_EFFECTS = np.array([0.2, -0.2, 0.0])


@dataclass(frozen=True)
class ClickStream:
    """Users click on items, and both come and go.

    The log-odds of a click add up the user's keenness, the item's appeal, the match of the user's tastes with the
    item's traits, the device, and a curve in the price. Items are planted in categories: most of an item's appeal and
    traits are its category's. Lifetimes are means, in rows. The same settings always give the same rows.

    A `recycling` share of newcomers get the ID of someone long dead. Traits wander, and forget themselves within about
    `drift_rows`. At row `shift_at` the categories change places. A click comes `click_delay` seconds late on average.

    >>> next(ClickStream(seed=1).chunks(3)).columns
    ['click', 'timestamp', 'user_id', 'item_id', 'category', 'device', 'price', 'probability']
    """

    seed: int = 0
    users: int = 2_000
    items: int = 1_000
    categories: int = 20
    user_lifetime: float = 400_000
    item_lifetime: float = 100_000
    popularity: float = 0.8  # Zipf's exponent
    rows_per_second: float = 10
    recycling: float = 0
    drift_rows: float = math.inf
    shift_at: int | None = None
    click_delay: float = 0

    def __post_init__(self) -> None:
        sizes = (self.users, self.items, self.categories, self.user_lifetime, self.item_lifetime, self.rows_per_second)
        if min(*sizes, self.drift_rows) <= 0 or min(self.seed, self.recycling, self.click_delay) < 0:
            raise InputError("A stream's sizes, lifetimes and rate should be above 0, and the rest 0 or more.")

    def spec(self, **settings: Any) -> Spec:
        """Return a spec that reads this stream. `settings` replace its top-level keys."""
        slots: dict[str, dict[str, Any]] = {
            name: {"id": number} for number, name in enumerate(["user_id", "item_id", "category", "device"], start=1)
        }
        slots["price"] = {"id": 5, "type": "number"}
        defaults = {"name": "simulation", "label": "click", "time": "timestamp", "counts": True, "slots": slots}
        return Spec.from_dict(defaults | settings)

    def chunks(self, rows: int, *, hidden: bool = False) -> Iterator[pl.DataFrame]:
        """Yield the first `rows` rows in frames. The column `probability` holds the truth, and is not a feature.

        `hidden` adds what else a learner cannot know: each click's delay, and whether the item's ID is recycled.
        """
        random, fate = np.random.default_rng(self.seed), np.random.default_rng([self.seed, 1])
        planted = random.normal(size=(self.categories, 1 + _TASTES))
        users = _Crowd(random, self.users, self.user_lifetime, self.popularity, np.zeros((1, 1 + _TASTES)), spread=1)
        items = _Crowd(random, self.items, self.item_lifetime, self.popularity, planted, spread=0.5)
        for start in range(0, rows, _BLOCK_ROWS):
            if self.shift_at is not None and start <= self.shift_at < start + _BLOCK_ROWS:
                items.replace_kinds(planted[fate.permutation(self.categories)])
            user, item = users.visitors(), items.visitors()
            device = random.integers(len(_DEVICES), size=_BLOCK_ROWS)
            price = np.round(random.lognormal(3, 1, _BLOCK_ROWS), 2)
            user_traits, item_traits = users.traits[user], items.traits[item]
            log_odds = -1.4 + 0.6 * user_traits[:, 0] + 0.7 * item_traits[:, 0] + _DEVICE_EFFECTS[device]
            log_odds += 0.3 * (user_traits[:, 1:] * item_traits[:, 1:]).sum(axis=1) - 0.2 * (np.log1p(price) - 3) ** 2
            probability = 1 / (1 + np.exp(-log_odds))
            columns = {
                "click": (random.random(_BLOCK_ROWS) < probability).astype(np.int8),
                "timestamp": START_TIME + ((start + np.arange(_BLOCK_ROWS)) / self.rows_per_second).astype(np.int64),
                "user_id": "u" + pl.Series(users.ids[user]).cast(pl.String),
                "item_id": "i" + pl.Series(items.ids[item]).cast(pl.String),
                "category": "c" + pl.Series(items.kinds[item]).cast(pl.String),
                "device": _DEVICES[device],
                "price": price,
                TRUTH: probability,
            }
            unknown = {DELAY: fate.exponential(self.click_delay, _BLOCK_ROWS), REBORN: items.reborn[item]}
            yield pl.DataFrame(columns | (unknown if hidden else {})).head(rows - start)
            for crowd in (users, items):
                crowd.turn_over(fate, self.recycling)
                crowd.drift(fate, math.exp(-_BLOCK_ROWS / self.drift_rows))

    def write(self, path: Path, rows: int) -> None:
        """Write the rows without their truth, in the format of the name's ending; `-` is JSON Lines on stdout."""
        chunks = (chunk.drop(TRUTH) for chunk in self.chunks(rows))
        if path.suffix == ".parquet":
            with pq.ParquetWriter(path, (first := next(chunks).to_arrow()).schema) as writer:
                for table in chain([first], (chunk.to_arrow() for chunk in chunks)):
                    writer.write_table(table)
            return
        with nullcontext(sys.stdout.buffer) if str(path) == "-" else pa.output_stream(str(path)) as file:
            for number, chunk in enumerate(chunks):
                as_csv = chunk.write_csv(include_header=not number, separator="\t" if ".tsv" in path.suffixes else ",")
                lines = str(path) == "-" or not {".jsonl", ".ndjson", ".json"}.isdisjoint(path.suffixes)
                file.write((chunk.write_ndjson() if lines else as_csv).encode())


class _Crowd:
    """A fixed number of seats, some more popular than others. Whoever dies leaves a seat to someone with a new ID."""

    def __init__(
        self,
        random: np.random.Generator,
        size: int,
        lifetime: float,
        popularity: float,
        kinds: Float64Array,
        spread: float,
    ) -> None:
        self._random, self._kind_traits, self._spread = random, kinds, spread
        self._death_rate = 1 - math.exp(-_BLOCK_ROWS / lifetime)
        self._cumulative = np.cumsum(np.arange(1, size + 1) ** -float(popularity))
        self.ids, self.kinds = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self.traits, self._born = np.zeros((size, kinds.shape[1])), 0
        self.reborn, self._resting, self._free = np.zeros(size, bool), deque[Int64Array](), deque[int](maxlen=size)
        self._seat(np.arange(size))

    def visitors(self) -> Int64Array:
        return np.searchsorted(self._cumulative, self._random.random(_BLOCK_ROWS) * self._cumulative[-1])

    def turn_over(self, fate: np.random.Generator, recycling: float) -> None:
        seats = np.flatnonzero(self._random.random(len(self.ids)) < self._death_rate)
        self._resting.append(self.ids[seats])
        if len(self._resting) > _REST_BLOCKS:
            self._free.extend(self._resting.popleft().tolist())
        self._seat(seats)
        reborn = seats[fate.random(len(seats)) < recycling][: len(self._free)]
        self.reborn[seats], self.reborn[reborn] = False, True
        self.ids[reborn] = [self._free.popleft() for _ in reborn]

    def drift(self, fate: np.random.Generator, kept: float) -> None:
        """Keep that share of every trait, and add as much noise as holds the spread steady."""
        if kept < 1:
            own, noise = self.traits - self._kind_traits[self.kinds], math.sqrt(1 - kept**2)
            wander = fate.normal(0, noise * (len(self._kind_traits) > 1), self._kind_traits.shape)
            self._kind_traits = kept * self._kind_traits + wander
            self.traits = self._kind_traits[self.kinds] + kept * own + fate.normal(0, noise * self._spread, own.shape)

    def replace_kinds(self, traits: Float64Array) -> None:
        self.traits += (traits - self._kind_traits)[self.kinds]
        self._kind_traits = traits

    def _seat(self, seats: Int64Array) -> None:
        self.ids[seats] = self._born + np.arange(len(seats))
        self._born += len(seats)
        self.kinds[seats] = self._random.integers(len(self._kind_traits), size=len(seats))
        own = self._random.normal(0, self._spread, (len(seats), self.traits.shape[1]))
        self.traits[seats] = self._kind_traits[self.kinds[seats]] + own
