import math

import pytest
import torch
from torch.nn.functional import leaky_relu

from fidstore.ctr import AutoDis
from fidstore.ctr.numeric import ENCODERS
from fidstore.featurizer.buckets import MODEL_ENCODERS


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("aggregation", ["weighted", "max", "top_k"])
def test_batched_result_follows_the_equations_field_by_field(aggregation):
    module = AutoDis(3, 5, normalise=False, aggregation=aggregation, top_k=3, skip=0.7, biases=False)
    numbers = torch.randn(50, 3) + torch.arange(3)
    vectors = module(numbers)
    for field, column in enumerate(numbers.T):
        statistics = torch.cat([column.mean()[None], (column[:, None] <= module.points).float().mean(0)])
        for x, vector in zip(column, vectors[:, field], strict=True):
            h = leaky_relu(module.slopes[field, 0] * x, 0.3)
            hidden = leaky_relu(torch.cat([x[None], statistics]) @ module.temperature_in[field])
            temperature = 0.25 + 0.5 * torch.sigmoid(hidden @ module.temperature_out[field])
            p, rows = ((h @ module.mixing[field] + 0.7 * h) / temperature).softmax(0), module.meta_embeddings[field]
            expected = {"weighted": p @ rows, "max": rows[p.argmax()], "top_k": rows[p.topk(3).indices].sum(0)}
            torch.testing.assert_close(vector, expected[aggregation])


def test_different_values_win_different_buckets():
    module, numbers = AutoDis(1, 4), torch.logspace(0, 6, 500)[:, None]
    module(numbers)
    assert len(module.soft_buckets(numbers).argmax(2).unique()) >= 10


@pytest.mark.parametrize("aggregation", ["weighted", "max", "top_k"])
def test_awkward_values_get_their_own_finite_vectors_and_every_weight_learns(aggregation):
    module = AutoDis(1, 4, aggregation=aggregation)
    vectors = module(torch.tensor([0, math.nan, -1e300, math.inf, 3], dtype=torch.float64)[:, None])
    vectors.square().sum().backward()
    assert vectors.isfinite().all() and vectors[0].any()
    assert len(vectors[:4].unique(dim=0)) == 4
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in module.parameters())


def test_in_eval_mode_a_vector_does_not_depend_on_its_batch():
    module, numbers = AutoDis(2, 4), torch.randn(100, 2)
    module(numbers)
    torch.testing.assert_close(module.eval()(numbers[:1]), module(numbers * torch.arange(1, 101)[:, None])[:1])


def test_featurizer_knows_each_of_the_models_encoders():
    assert set(MODEL_ENCODERS) == set(ENCODERS)
