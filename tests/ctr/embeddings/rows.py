"""Two input rows, and a loss whose gradient is -1 for every pooled vector."""

from fidstore.featurizer import fid

ROWS = [{"user": "a", "item": ["x", "y"]}, {"user": "a", "item": "x"}]
FIDS = [fid(1, "a"), fid(2, "x"), fid(2, "y")]


def total(vectors):
    return -sum(tensor.sum(1) for tensor in vectors.values())
