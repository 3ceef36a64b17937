"""A simulated click log, and a way to take a trainer through it."""

import numpy as np
import polars as pl

from fidstore.ctr import models
from fidstore.simulation import ClickStream

MODELS = [name for name in models.MODELS if name != "din"]  # which needs a history
CLICKS = pl.concat(ClickStream(users=200, items=100).chunks(20_000))
SPEC = {key: value for key, value in ClickStream().spec().to_dict().items() if key != "name"}
WEIGHTED = SPEC | {"weight": "w"}
# With a weight, and an encoder that has parameters and statistics, a trainer has every kind of state.
EVERYTHING = WEIGHTED | {
    "slots": SPEC["slots"] | {"price": {"id": 5, "type": "number", "encoder": "autodis", "dense": True}}
}


def learn(trainer, rows, size=256):
    return np.concatenate([trainer.learn(part) for part in rows.iter_slices(size)])


def weighted(rows, weights):
    return rows.with_columns(w=pl.Series(np.broadcast_to(weights, len(rows)).astype(float)))
