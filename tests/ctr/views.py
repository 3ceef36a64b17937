"""A simulated log with three outcomes: a click, a like that only clicked views have, and a watch time."""

import numpy as np
import polars as pl

TASKS = {"click": {}, "like": {}, "seconds": {"loss": "mse"}}
SLOTS = {"user": {"id": 1}, "item": {"id": 2}, "length": {"id": 3, "type": "number", "dense": True}}
SPEC = {"slots": SLOTS, "tasks": TASKS, "counts": True}


def views(rows, seed=0):
    """Each outcome has tastes of its own. `true_*` are the expected labels, and the watch time's noise is 1."""
    users, items = np.random.default_rng(99).normal(size=(2, 3, 50))
    random = np.random.default_rng(seed)
    user, item = random.integers(50, size=(2, rows))
    length = random.lognormal(3, 1, rows)
    scores = users[:, user] + items[:, item]
    click_rate, like_rate = 1 / (1 + np.exp(-scores[:2] + [[0], [1]]))
    seconds = 50 + scores[2] + np.log(length)
    click = random.random(rows) < click_rate
    columns = {"user": user, "item": item, "length": length, "click": click.astype(int)}
    columns["like"] = np.where(click, random.random(rows) < like_rate, np.nan)
    columns["seconds"] = seconds + random.normal(size=rows)
    columns |= {"true_click": click_rate, "true_like": like_rate, "true_seconds": seconds}
    return pl.DataFrame(columns).fill_nan(None)


def errors(predicted, rows):
    """Return each task's RMSE against the truth, over that of the best constant."""
    truth = rows.select("true_click", "true_like", "true_seconds").to_numpy()
    return np.sqrt(((predicted - truth) ** 2).mean(0)) / truth.std(0)
