import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from fidstore.ctr.network.last_layer import NewtonHeads
from fidstore.ctr.network.tasks import Tasks
from fidstore.featurizer import Spec


def test_one_pass_over_collinear_features_comes_close_to_the_batch_solution():
    random = np.random.default_rng(0)
    dense = np.float32(random.normal(size=(30_000, 1)) + 0.2 * random.normal(size=(30_000, 3)))
    terms = np.float32(random.normal(size=(30_000, 1)))  # pure noise, though its weight starts at 1
    labels = np.float32(random.random(30_000) < 1 / (1 + np.exp(1 - dense @ [2, -2, 1])))
    weights = np.ones(250, np.float32)
    tasks = Tasks(Spec.for_columns(["user"], label="y"), 1.0)
    layer = NewtonHeads(tasks, 3, 1, (2, 0, 1), 0)
    for part in np.split(np.arange(30_000), 120):
        tasks.observe(labels[part, None], weights)
        supervision = tasks.supervision(labels[part, None], weights)
        layer.learn(layer.derivatives(dense[part], terms[part], supervision), np.ones((250, 1), bool))
    solution = LogisticRegression(C=0.1).fit(dense, labels).decision_function(dense)
    assert np.abs(logit(layer.outputs(dense, terms)[:, 0]) - solution).mean() < 0.05
