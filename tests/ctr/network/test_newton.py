import numpy as np
from sklearn.linear_model import LogisticRegression

from fidstore.ctr.network.base_rate import BaseRate
from fidstore.ctr.network.newton import NewtonLayer


def test_one_pass_over_collinear_features_comes_close_to_the_batch_solution():
    random = np.random.default_rng(0)
    dense = np.float32(random.normal(size=(30_000, 1)) + 0.2 * random.normal(size=(30_000, 3)))
    terms = np.float32(random.normal(size=(30_000, 1)))  # pure noise, though its weight starts at 1
    labels = np.float32(random.random(30_000) < 1 / (1 + np.exp(1 - dense @ [2, -2, 1])))
    weights = np.ones(250, np.float32)
    base_rate = BaseRate()
    layer = NewtonLayer(3, 1, base_rate)
    for part in np.split(np.arange(30_000), 120):
        base_rate.observe(labels[part], weights)
        layer.learn(layer.derivatives(dense[part], terms[part], labels[part], weights))
    solution = LogisticRegression(C=0.1).fit(dense, labels).decision_function(dense)
    assert np.abs(layer.logits(dense, terms) - solution).mean() < 0.05
