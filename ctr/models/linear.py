"""The linear term, which every model has.

Coordinate t of a FID's vector is its linear weight for task t. Tasks beyond the vectors' width go round again.
"""

from typing import Any

import numpy as np

from ...common.arrays import Float32Array
from .shape import Shape

# Every slot of an example gets the same gradient, so a plain sum over many slots would overshoot.
# The term is therefore a mean over the slots, times this.
LINEAR_SCALE = 5.0


def linear_term(vectors: Any, shape: Shape) -> Any:
    """Map (examples, vectors, dim) to (examples, tasks), in NumPy or torch."""
    term = vectors[:, : shape.slots, : shape.tasks].sum(1) * (LINEAR_SCALE / shape.slots)
    return term if shape.tasks <= shape.dim else term[:, [task % shape.dim for task in range(shape.tasks)]]


def linear_gradient(term_gradients: Float32Array, shape: Shape) -> Float32Array:
    """The backward pass of `linear_term` without torch: from (examples, tasks) to the pooled matrix."""
    gradients = np.zeros((len(term_gradients), shape.dim), np.float32)
    for task in range(shape.tasks):
        gradients[:, task % shape.dim] += term_gradients[:, task]
    gradients *= LINEAR_SCALE / shape.slots
    return gradients[None].repeat(shape.slots, 0).reshape(-1, shape.dim)


def by_example(pooled: Any, shape: Shape) -> Any:
    """Return an (examples, slots, dim) view of a pooled matrix that has no sequences, in NumPy or torch."""
    return pooled.reshape(shape.slots, -1, shape.dim).swapaxes(0, 1)
