"""A two-tower model, whose item vectors are made for finding neighbours.

    python examples/two_tower.py [STORE]

Each tower is one slot's vector. A user's must be nearer to that of the item she chose than to the other items of the
batch (Yi et al., 2019). Items that the same people choose are so pulled to the same place.
"""

import sys

import numpy as np
import polars as pl
import torch
from torch.nn.functional import cross_entropy, normalize

from fidstore.ctr import RemoteEmbeddings
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import Store, open_store

SPEC = Spec.loads("""
name = "two_tower"
dim = 32
init_scale = 0.05
optimizer = { lr = 0.05 }

[slots.user]
id = 1

[slots.item]
id = 2
""")
TEMPERATURE = 0.2
BATCH_SIZE = 512
TOPICS = 10
ITEMS = 300


def train(store: Store, choices: pl.DataFrame, epochs: int) -> None:
    """Learn from rows of a "user" and an "item" that she chose."""
    embeddings = RemoteEmbeddings(store)
    # A popular item is in many batches, and so is pushed away too often. Its log-frequency corrects for that.
    choices = choices.with_columns(log_frequency=pl.len().over("item").log().cast(pl.Float32))
    for epoch in range(epochs):
        for rows in choices.sample(fraction=1, shuffle=True, seed=epoch).iter_slices(BATCH_SIZE):
            vectors = embeddings(rows)
            cosines = normalize(vectors["user"]) @ normalize(vectors["item"]).T  # (users, items)
            logits = cosines / TEMPERATURE - torch.tensor(rows["log_frequency"].to_numpy())
            cross_entropy(logits, torch.arange(len(rows))).backward()
            embeddings.optimizer.step()


def neighbours(store: Store, items: list, slot: str = "item") -> np.ndarray:
    """Return, for each item, the places of all the others in `items`, from the nearest by cosine to the farthest."""
    batch = Featurizer(store.spec, slots=[slot])({slot: items})
    vectors = normalize(torch.from_numpy(batch.pool(store.lookup(batch))[slot]))
    cosines = (vectors @ vectors.T).fill_diagonal_(-2)
    return cosines.argsort(descending=True)[:, :-1].numpy()


def simulated_choices(count: int = 30_000, users: int = 2000) -> pl.DataFrame:
    """An item's topic is its last digit, which no model is told. Half of a user's choices are of her own topic."""
    random = np.random.default_rng(0)
    user = random.integers(users, size=count)
    topic = np.where(random.random(count) < 0.5, user % TOPICS, random.integers(TOPICS, size=count))
    rank = (ITEMS // TOPICS * random.random(count) ** 2).astype(int)  # a topic's first items are the popular ones
    return pl.DataFrame({"user": user, "item": rank * TOPICS + topic})


def main(url: str = "memory://") -> None:
    with open_store(url, SPEC) as store:
        train(store, simulated_choices(), epochs=5)
        nearest = neighbours(store, list(range(ITEMS)))[:, :5]
    same_topic = nearest % TOPICS == np.arange(ITEMS)[:, None] % TOPICS
    print(f"The items nearest to item 7 are {nearest[7].tolist()}.")
    print(f"Share of neighbours that have the item's own topic, where chance gives 0.1: {same_topic.mean():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
