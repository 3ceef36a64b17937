"""`RemoteEmbeddings` in a model of your own: attention over a click history that shares the item slot.

python examples/attention.py [STORE]
"""

import sys

import numpy as np
import torch

from fidstore.ctr import Metrics, RemoteEmbeddings
from fidstore.featurizer import Spec
from fidstore.store import Store, open_store

SPEC = Spec.loads("""
name = "attention"
init_scale = 0.1
optimizer = { lr = 0.2 }

[slots.item]
id = 1

[slots.history]
share = "item"
pooling = "none"
max_length = 8
""")


class Attention(torch.nn.Module):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self.embeddings = RemoteEmbeddings(store)
        self.output = torch.nn.Linear(store.spec.dim, 1)

    def forward(self, rows: list[dict]) -> torch.Tensor:
        vectors = self.embeddings(rows)
        item = vectors["item"]  # (rows, dim)
        history = vectors["history"]  # (rows, 8, dim)
        padding = torch.arange(history.shape[1]) >= vectors.lengths["history"][:, None]
        attention = torch.einsum("rd,rhd->rh", item, history).masked_fill(padding, -1e9).softmax(1)
        return self.output(item * torch.einsum("rh,rhd->rd", attention, history))[:, 0]


def clicks(random: np.random.Generator, count: int) -> tuple[list[dict], np.ndarray]:
    """Items have one of ten topics. People mostly click an item whose topic is in their history."""
    rows = [
        {"item": random.integers(100), "history": random.integers(100, size=random.integers(9))} for _ in range(count)
    ]
    familiar = np.array([row["item"] % 10 in row["history"] % 10 for row in rows])
    return rows, random.random(count) < np.where(familiar, 0.8, 0.1)


def main(url: str = "memory://") -> None:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    metrics = Metrics()
    with open_store(url, SPEC) as store:
        model = Attention(store)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for _ in range(400):
            rows, labels = clicks(random, 256)
            logits = model(rows)
            metrics.add(logits.detach().sigmoid().numpy(), labels)
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(labels).float()).backward()
            optimizer.step()
            model.embeddings.optimizer.step()  # sends the vectors' gradients to the store
        print(f"{len(store)} rows serve both slots. AUC of the last rows: {metrics.recent().auc:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
