"""A seeded click stream whose true probabilities are known."""

import math
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ..common.arrays import Float64Array, Int64Array
from ..featurizer import InputError, Spec
from ..featurizer.files.base import COMPRESSIONS, open_binary
from .population import BLOCK_ROWS, Population

START_TIME = 1_700_000_000

# The columns that a learner must not see.
TRUTH = "probability"
DELAY = "click_delay"
RECYCLED = "item_id_is_recycled"

TRAITS = 5  # the first is a bias; a user's and an item's other four are multiplied together
DEVICES = np.array(["phone", "desktop", "tablet"])
_DEVICE_EFFECTS = np.array([0.2, -0.2, 0.0])
_JSON_LINES_SUFFIXES = {".jsonl", ".ndjson", ".json"}


@dataclass(frozen=True)
class ClickStream:
    """Users click on items, and both come and go. The same settings always give the same examples.

    The log-odds of a click are the sum of a bias for the user and one for the item, the dot product of their other
    traits, an effect of the device, and a curved effect of the price. An item's traits are mostly its category's.

    >>> next(ClickStream(seed=1).chunks(3)).columns
    ['click', 'timestamp', 'user_id', 'item_id', 'category', 'device', 'price', 'probability']
    """

    seed: int = 0
    users: int = 2_000  # alive at any one time
    items: int = 1_000
    categories: int = 20
    user_lifetime: float = 400_000  # the mean, in examples
    item_lifetime: float = 100_000
    popularity: float = 0.8  # the exponent of Zipf's law
    rows_per_second: float = 10
    recycling: float = 0  # the share of newcomers who get the ID of someone long dead
    drift_rows: float = math.inf  # traits wander, so that their correlation falls to 1/e over this many examples
    shift_at: int | None = None  # the example at which the categories suddenly swap their traits
    click_delay: float = 0  # the mean time from an impression to its click, in seconds

    def __post_init__(self) -> None:
        sizes = (self.users, self.items, self.categories, self.user_lifetime, self.item_lifetime, self.rows_per_second)
        if min(*sizes, self.drift_rows) <= 0 or min(self.seed, self.recycling, self.click_delay) < 0:
            raise InputError("A stream's sizes, lifetimes and rate should be above 0, and the rest 0 or more.")

    def spec(self, **settings: Any) -> Spec:
        """Return a spec that reads this stream. `settings` replace its top-level keys."""
        slots = {
            "user_id": {"id": 1},
            "item_id": {"id": 2},
            "category": {"id": 3},
            "device": {"id": 4},
            "price": {"id": 5, "type": "number"},
        }
        defaults = {"name": "simulation", "label": "click", "time": "timestamp", "counts": True, "slots": slots}
        return Spec.from_dict(defaults | settings)

    def chunks(self, rows: int, *, hidden: bool = False) -> Iterator[pl.DataFrame]:
        """Yield the first `rows` examples as data frames. The column `probability` is the truth, and not a feature.

        `hidden` adds two more columns that a learner cannot know: the click's delay, and whether the item's ID is
        recycled.
        """
        random = np.random.default_rng(self.seed)
        events = np.random.default_rng([self.seed, 1])
        category_traits = random.normal(size=(self.categories, TRAITS))
        users = Population(random, self.users, self.user_lifetime, self.popularity, np.zeros((1, TRAITS)), spread=1)
        items = Population(random, self.items, self.item_lifetime, self.popularity, category_traits, spread=0.5)

        for start in range(0, rows, BLOCK_ROWS):
            if self.shift_at is not None and start <= self.shift_at < start + BLOCK_ROWS:
                items.set_category_traits(category_traits[events.permutation(self.categories)])
            user = users.sample()
            item = items.sample()
            device = random.integers(len(DEVICES), size=BLOCK_ROWS)
            price = np.round(random.lognormal(3, 1, BLOCK_ROWS), 2)
            probability = click_probability(users.traits[user], items.traits[item], device, price)
            columns = {
                "click": (random.random(BLOCK_ROWS) < probability).astype(np.int8),
                "timestamp": START_TIME + ((start + np.arange(BLOCK_ROWS)) / self.rows_per_second).astype(np.int64),
                "user_id": "u" + pl.Series(users.ids[user]).cast(pl.String),
                "item_id": "i" + pl.Series(items.ids[item]).cast(pl.String),
                "category": "c" + pl.Series(items.categories[item]).cast(pl.String),
                "device": DEVICES[device],
                "price": price,
                TRUTH: probability,
            }
            delays = events.exponential(self.click_delay, BLOCK_ROWS)  # always drawn, so `hidden` changes nothing else
            if hidden:
                columns |= {DELAY: delays, RECYCLED: items.has_recycled_id[item]}
            yield pl.DataFrame(columns).head(rows - start)

            for population in (users, items):
                population.replace_dead(events, self.recycling)
                population.drift(events, kept=math.exp(-BLOCK_ROWS / self.drift_rows))

    def write(self, path: Path, rows: int) -> None:
        """Write examples without their true probabilities. The suffix gives the format; `-` is JSON Lines on stdout."""
        chunks = (chunk.drop(TRUTH) for chunk in self.chunks(rows))
        if path.suffix == ".parquet":
            _write_parquet(path, chunks)
        else:
            _write_text(path, chunks)


def click_probability(user: Float64Array, item: Float64Array, device: Int64Array, price: Float64Array) -> Float64Array:
    biases = -1.4 + 0.6 * user[:, 0] + 0.7 * item[:, 0] + _DEVICE_EFFECTS[device]
    affinity = 0.3 * (user[:, 1:] * item[:, 1:]).sum(axis=1)
    price_penalty = 0.2 * (np.log1p(price) - 3) ** 2
    log_odds = biases + (affinity - price_penalty)
    return 1 / (1 + np.exp(-log_odds))


def _write_parquet(path: Path, chunks: Iterator[pl.DataFrame]) -> None:
    first = next(chunks).to_arrow()
    with open_binary(path, "wb") as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for chunk in chunks:
            writer.write_table(chunk.to_arrow())


def _write_text(path: Path, chunks: Iterator[pl.DataFrame]) -> None:
    to_stdout = str(path) == "-"
    as_json_lines = to_stdout or any(suffix in _JSON_LINES_SUFFIXES for suffix in path.suffixes)
    separator = "\t" if ".tsv" in path.suffixes else ","
    if to_stdout:
        output = nullcontext(sys.stdout.buffer)
    else:
        output = pa.output_stream(open_binary(path, "wb"), compression=COMPRESSIONS.get(path.suffix))
    with output as file:
        for number, chunk in enumerate(chunks):
            if as_json_lines:
                text = chunk.write_ndjson()
            else:
                text = chunk.write_csv(include_header=number == 0, separator=separator)
            file.write(text.encode())
