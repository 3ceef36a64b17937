import numpy as np
import torch

from fidstore.featurizer import Featurizer

from ..conftest import make_spec

SLOTS = {
    "mean": {"id": 1},
    "sum": {"id": 2, "pooling": "sum", "dim": 2},
    "sequence": {"share": "mean", "pooling": "none", "max_length": 3},
    "open": {"id": 3, "pooling": "none"},
}
ROWS = [{"mean": [1, 2], "sum": [1, 2, 3], "sequence": [5], "open": [1, 2]}, {"mean": 3, "sequence": [6, 7]}]


def test_pooling_and_its_gradient_match_autograd():
    batch = Featurizer(make_spec(SLOTS))(ROWS)
    vectors = torch.randn(len(batch.fids), 4, requires_grad=True)
    runs = batch.split(vectors)

    def padded(slot, length):
        return torch.stack([torch.cat([run, torch.zeros(length - len(run), 4)]) for run in runs[slot]])

    expected = {
        "mean": torch.stack([run.mean(0) for run in runs["mean"]]),
        "sum": torch.stack([run.sum(0)[:2] for run in runs["sum"]]),
        "sequence": padded("sequence", 3),
        "open": padded("open", 2),
    }
    pooled = batch.pool(vectors.detach().numpy())
    gradients = {slot: torch.randn_like(tensor) for slot, tensor in expected.items()}
    sum((expected[slot] * gradients[slot]).sum() for slot in expected).backward()
    for slot, tensor in expected.items():
        np.testing.assert_allclose(pooled[slot], tensor.detach().numpy(), atol=1e-6)
    unpooled = batch.unpool({slot: each.numpy() for slot, each in gradients.items()}, 4)
    np.testing.assert_allclose(unpooled, vectors.grad.numpy(), atol=1e-6)


def test_no_rows_give_an_empty_batch():
    batch = Featurizer(make_spec(SLOTS | {"n": {"id": 9, "type": "number"}}))([])
    assert batch.pool(np.zeros((0, 4)))["sequence"].shape == (0, 3, 4)
