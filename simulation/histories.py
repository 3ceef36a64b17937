"""A simulated log in which one item of a user's history decides the click."""

import numpy as np
import polars as pl

from ..featurizer import Spec

HISTORY_SPEC = Spec.from_dict(
    {
        "name": "histories",
        "label": "click",
        "counts": True,
        "slots": {"item": {"id": 1}, "history": {"share": "item", "pooling": "none"}},
    }
)


def clicks_with_history(rows: int, *, items: int, topics: int, length: int, seed: int = 0) -> pl.DataFrame:
    """Return the columns item, history, probability and click.

    Each history has `length` items, and half of the histories have exactly one of the candidate's topic. The click rate
    is then 0.8, and otherwise 0.1. With as many topics as items, that one is the candidate itself.
    """
    random = np.random.default_rng(seed)
    topic = random.integers(topics, size=rows)
    past_topics = (topic[:, None] + random.integers(1, topics, size=(rows, length))) % topics
    is_familiar = random.random(rows) < 0.5
    past_topics[is_familiar, random.integers(length, size=is_familiar.sum())] = topic[is_familiar]
    probability = np.where(is_familiar, 0.8, 0.1)
    columns = {
        "item": topic + topics * random.integers(items // topics, size=rows),
        "history": (past_topics + topics * random.integers(items // topics, size=(rows, length))).tolist(),
        "probability": probability,
        "click": random.random(rows) < probability,
    }
    return pl.DataFrame(columns)
