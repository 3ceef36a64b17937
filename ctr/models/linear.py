"""The linear term, which every model has. The first coordinate of a FID's vector is its linear weight."""

from typing import Any

from ...common.arrays import Float32Array

# Every slot of an example gets the same gradient, so a plain sum over many slots would overshoot.
# The term is therefore a mean over the slots, times this.
LINEAR_SCALE = 5.0


def linear_term(vectors: Any) -> Any:
    """Map (examples, slots, dim) vectors to (examples, 1), in NumPy or torch."""
    return vectors[:, :, 0].sum(1)[:, None] * (LINEAR_SCALE / vectors.shape[1])


def write_linear_gradient(term_gradients: Float32Array, vector_gradients: Float32Array) -> None:
    """The backward pass of `linear_term` without torch: from (examples,) into (examples, slots, dim)."""
    vector_gradients[:, :, 0].T[:] = term_gradients * (LINEAR_SCALE / vector_gradients.shape[1])
