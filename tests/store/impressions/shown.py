"""Impressions for tests. Under event time no test has to wait for a window."""

from fidstore.featurizer import Featurizer

START = 1_700_000_000
LOOP = {"label": "click", "time": "at", "join_window": "60s", "counts": True, "half_lives": [10**12]}
TASKS = {
    "click": {},
    "like": {"column": "rating", "positive": ">=4"},
    "seconds": {"loss": "mse"},
    "stars": {"column": "rating", "loss": "mse", "needs_feedback": True},
}
TASKS_LOOP = LOOP | {"label": None, "tasks": TASKS}


def page(store, second=0, user="ann", items="abc"):
    context = {"user": user} | ({"at": START + second} if store.spec.time else {})
    return Featurizer(store.spec)([{"item": item} for item in items], context=context)


def show(store, id, second=0, places=None, probabilities=None, **row):
    return store.impression_log.record(id, page(store, second, **row), places, probabilities)


def advance(store, second):
    """Move the log's clock with two impressions of one row each."""
    for number in range(2):
        show(store, f"tick {second} {number}", second, user="tick", items=["tick"])
