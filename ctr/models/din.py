"""A deep interest network (Zhou et al., 2018): `dcn`, where the candidate attends over a history.

For each sequence that shares the candidate's embedding rows, with q the candidate and k a past item, both of length 1:

    score = sharpness * (q . k) + MLP(q * k, k, how recent the item is)
    share = softmax(score), over the items of the sequence

The sequence's vector becomes the items' vectors averaged by these shares. The same average of q * k is one more vector,
the match. Its sum, the cosine between the candidate and what it attends to, is a fourth term of the logit. That term
draws an item towards the items that are clicked after it from the first batch on, before any layer has learned to.
"""

import numpy as np
import torch
from torch import nn

from ...featurizer import Batch
from .arrays import Array, concatenate, like, linear, relu, softmax
from .base import zero_output
from .dcn import DeepCross
from .shape import Shape

HIDDEN = 16
SHARPNESS = 2.0  # at the start. A softer attention lets the gradient reach every item while the vectors are young.
MATCH_SCALE = 2.0
_SHORTEST = 0.02  # a vector much shorter than this is not stretched to length 1, so that zeros stay zeros
_MASKED = np.float32(-1e9)


class Attention(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * dim + 1, HIDDEN)
        self.output = zero_output(HIDDEN, 1)
        self.sharpness = nn.Parameter(torch.ones(()))

    def forward(self, candidate: Array, items: Array, lengths: np.ndarray) -> tuple[Array, Array]:
        """Map (examples, dim) and (examples, depth, dim) to the attended vector and the match, both (examples, 1, dim).

        Items beyond an example's length are zeros, so an empty sequence gives zeros.
        """
        age = lengths[:, None] - np.arange(items.shape[1])  # 1 for the last item
        recency = like((1 / np.maximum(age, 1)).astype(np.float32)[:, :, None], items)
        mask = like(np.where(age > 0, np.float32(0), _MASKED), items)

        keys = _unit(items)
        products = keys * _unit(candidate)[:, None]
        learned = linear(self.output, relu(linear(self.hidden, concatenate([products, keys, recency], 2))))
        scores = SHARPNESS * (like(self.sharpness, items) * products.sum(2) + learned[:, :, 0])
        shares = softmax(scores + mask)[:, None]
        return shares @ items, shares @ products


def _unit(vectors: Array) -> Array:
    return vectors * (((vectors * vectors).sum(-1) + _SHORTEST**2) ** -0.5)[..., None]


class DeepInterest(DeepCross):
    """All sequences share one `Attention`."""

    terms = 4

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.attention = Attention(shape.dim)

    def gather(self, pooled: Array, batch: Batch) -> Array:
        blocks = list(batch.by_slot(pooled, narrow=False).values())
        vectors = [block[:, None] for block in blocks]
        for sequence, candidate in self.shape.attended:
            lengths = batch.sequence_lengths[batch.slots[sequence]]
            vectors[sequence], match = self.attention(blocks[candidate], blocks[sequence], lengths)
            vectors.append(match)
        return concatenate(vectors)

    def forward(self, vectors: Array, dense: Array) -> Array:
        match = vectors[:, self.shape.slots :].sum((1, 2))[:, None] * MATCH_SCALE
        return concatenate([super().forward(vectors, dense), *[match] * self.shape.tasks])
