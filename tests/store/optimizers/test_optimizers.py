import numpy as np
import pytest
import torch

from ..rows import ids

DIMS = {1: 19, 2: 3}
SLOTS = {"wide": {"id": 1, "dim": 19}, "narrow": {"id": 2, "dim": 3}}
FIDS = np.concatenate([ids(1, 2, 3), ids(1, slot=2)])


def from_torch(kind, **options):
    def start(weights):
        parameter = torch.tensor(weights, requires_grad=True)
        optimizer = kind([parameter], **options)

        def step(gradient):
            parameter.grad = torch.tensor(gradient)
            optimizer.step()
            return parameter.detach().numpy()

        return step

    return start


def rowwise_adagrad(weights, lr=0.1):
    total = 0.1

    def step(gradient):
        nonlocal weights, total
        total += np.mean(gradient**2)
        weights = weights - lr * gradient / np.sqrt(total)
        return weights

    return step


def ftrl(weights, lr=0.1, beta=0.5, l1=0.8, l2=0.2):
    z = -weights * (beta / lr + l2) - np.sign(weights) * l1
    n = np.zeros_like(weights)

    def step(gradient):
        nonlocal weights, z, n
        z = z + gradient - (np.sqrt(n + gradient**2) - np.sqrt(n)) / lr * weights
        n = n + gradient**2
        weights = np.where(np.abs(z) <= l1, 0, -(z - np.sign(z) * l1) / ((beta + np.sqrt(n)) / lr + l2))
        return weights

    return step


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"kind": "sgd"}, from_torch(torch.optim.SGD, lr=0.1)),
        ({"kind": "adagrad"}, from_torch(torch.optim.Adagrad, lr=0.1, initial_accumulator_value=0.1)),
        ({"kind": "adagrad", "initial_accumulator": 0}, from_torch(torch.optim.Adagrad, lr=0.1)),
        ({"kind": "adam"}, from_torch(torch.optim.Adam, lr=0.1)),
        ({"kind": "adam", "beta1": 0.5, "eps": 0.1}, from_torch(torch.optim.Adam, lr=0.1, betas=(0.5, 0.999), eps=0.1)),
        ({"kind": "rowwise_adagrad"}, rowwise_adagrad),
        ({"kind": "ftrl", "beta": 0.5, "l1": 0.8, "l2": 0.2}, ftrl),
    ],
)
def test_optimizer_matches_its_reference(new_store, options, reference):
    store = new_store(SLOTS, optimizer={"lr": 0.1, **options})
    random = np.random.default_rng(0)
    expected = store.lookup(FIDS).astype(np.float64)
    steps = [reference(row[: DIMS[fid >> 48]].copy()) for fid, row in zip(FIDS, expected, strict=True)]
    for _ in range(30):
        picks = random.integers(4, size=5)
        gradients = random.normal(size=(5, 19))
        store.update(FIDS[picks], gradients)
        for row in set(picks):
            dim = DIMS[FIDS[row] >> 48]
            expected[row, :dim] = steps[row](gradients[picks == row, :dim].sum(0))
    np.testing.assert_allclose(store.lookup(FIDS), expected, atol=2e-5)
