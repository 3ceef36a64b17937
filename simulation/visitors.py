"""Simulated visitors of a service. Each is shown the candidates that the service ranks first, and may click on them."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..featurizer import Spec
from ..store.http.client import HttpStore
from .population import Population
from .stream import DEVICES, TRAITS, ClickStream, click_probability

CANDIDATES = 50
SHOWN = 10


class Visit(NamedTuple):
    """The clicks of one visit. `at_random` and `at_best` are those expected of a random and of a perfect ranking."""

    clicks: int
    at_random: float
    at_best: float


def visitors_spec() -> Spec:
    """Return the simulated stream's spec, on the wall clock and with a join window. Visitors click at once."""
    return ClickStream().spec(name="visitors", time=None, join_window="2s")


def visits(service: HttpStore, seed: int = 0) -> Iterator[Visit]:
    """Visit a service for ever. Users and items have the traits of a `ClickStream`'s, but none comes or goes."""
    stream = ClickStream()
    random = np.random.default_rng(seed)
    category_traits = random.normal(size=(stream.categories, TRAITS))
    users = Population(random, stream.users, stream.user_lifetime, stream.popularity, np.zeros((1, TRAITS)), spread=1)
    items = Population(random, stream.items, stream.item_lifetime, stream.popularity, category_traits, spread=0.5)
    prices = np.round(random.lognormal(3, 1, stream.items), 2)

    while True:
        for user in users.sample():
            device = random.integers(len(DEVICES), size=1)
            candidates = random.choice(stream.items, CANDIDATES, replace=False)
            context = {"user_id": f"u{users.ids[user]}", "device": str(DEVICES[device[0]])}
            rows = [
                {"item_id": f"i{items.ids[item]}", "category": f"c{items.categories[item]}", "price": prices[item]}
                for item in candidates
            ]
            impression = secrets.token_hex(8)
            shown = service.predict(rows, context=context, top=SHOWN, id=impression).order

            truth = click_probability(users.traits[[user]], items.traits[candidates], device, prices[candidates])
            clicked = [row for row in shown or () if random.random() < truth[row]]
            for row in clicked:
                service.feedback(impression, row)
            yield Visit(len(clicked), SHOWN * float(truth.mean()), float(np.sort(truth)[-SHOWN:].sum()))
