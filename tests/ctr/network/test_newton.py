import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fidstore.ctr.network import block_diagonal
from fidstore.ctr.network.last_layer import NewtonHeads
from fidstore.ctr.network.state import load_hessians
from fidstore.ctr.network.tasks import Tasks
from fidstore.featurizer import Spec


def test_one_pass_over_collinear_features_comes_close_to_the_batch_solution():
    random = np.random.default_rng(0)
    dense = np.float32(random.normal(size=(30_000, 1)) + 0.2 * random.normal(size=(30_000, 3)))
    terms = np.float32(random.normal(size=(30_000, 1)))  # pure noise, though its weight starts at 1
    labels = np.float32(random.random(30_000) < 1 / (1 + np.exp(1 - dense @ [2, -2, 1])))
    weights = np.ones(250, np.float32)
    tasks = Tasks(Spec.for_columns(["user"], label="y"), 1.0)
    layer = NewtonHeads(tasks, 3, 1, (2, 0, 1))
    for part in np.split(np.arange(30_000), 120):
        tasks.observe(labels[part, None], weights)
        supervision = tasks.supervision(labels[part, None], weights)
        layer.learn(layer.derivatives(dense[part], terms[part], supervision), np.ones((250, 1), bool))
    solution = LogisticRegression(C=0.1).fit(dense, labels).decision_function(dense)
    assert np.abs(logit(layer.outputs(dense, terms)[:, 0]) - solution).mean() < 0.05


def mean_loss_of_one_pass(dense, labels):
    weights = np.ones(250, np.float32)
    tasks = Tasks(Spec.for_columns(["user"], label="y"), 1.0)
    layer = NewtonHeads(tasks, dense.shape[1], 1, (2, 0, 1))
    terms = np.zeros((250, 1), np.float32)
    predicted = []
    for part in np.arange(len(labels)).reshape(-1, 250):
        tasks.observe(labels[part, None], weights)
        predicted.append(layer.outputs(dense[part], terms)[:, 0])
        supervision = tasks.supervision(labels[part, None], weights)
        layer.learn(layer.derivatives(dense[part], terms, supervision), np.ones((250, 1), bool))
    return log_loss(labels, np.concatenate(predicted))


def test_blocks_that_all_say_the_same_learn_about_as_well_as_a_whole_hessian(monkeypatch):
    random = np.random.default_rng(0)
    causes = random.normal(size=(10_000, 3))
    dense = np.float32(np.tile(causes, 100) + 0.3 * random.normal(size=(10_000, 300)))
    labels = np.float32(random.random(10_000) < 1 / (1 + np.exp(1 - causes @ [1, -1, 0.5])))
    whole = mean_loss_of_one_pass(dense, labels)
    monkeypatch.setattr(block_diagonal, "LARGEST_BLOCK", 38)
    assert mean_loss_of_one_pass(dense, labels) < whole + 0.003


def test_whole_hessian_of_an_older_model_loads_into_blocks():
    whole = np.arange(1201 * 1201, dtype=np.float32).reshape(1201, 1201)
    hessian = block_diagonal.zeros(1201)
    load_hessians({"wide.curvature": hessian}, {"network.wide.curvature": whole})
    found = list(block_diagonal.blocks(hessian))
    assert len(found) == 3
    for rows, block in found:
        np.testing.assert_array_equal(block, whole[rows, rows])
