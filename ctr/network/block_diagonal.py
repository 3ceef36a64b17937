"""A symmetric matrix that keeps only square blocks along its diagonal, so that its cost is linear in its size.

It is stored as (size, block size): each row has its entries in the columns of its own block. The last block may be
smaller than the others. A matrix of one block is stored as it is.

    a a . .        a a
    a a . .   ->   a a
    . . b b        b b
    . . b b        b b
"""

import math
from collections.abc import Iterator

import numpy as np

from ...common.arrays import Float32Array, Int64Array

LARGEST_BLOCK = 512


def zeros(size: int) -> Float32Array:
    """Return a matrix of as few blocks as can be, of about equal size.

    >>> zeros(300).shape, zeros(1200).shape
    ((300, 300), (1200, 400))
    """
    return np.zeros((size, math.ceil(size / math.ceil(size / LARGEST_BLOCK))), np.float32)


def blocks(matrix: Float32Array) -> Iterator[tuple[slice, Float32Array]]:
    """Yield the rows of each block, and a square view of it."""
    size, block_size = matrix.shape
    for start in range(0, size, block_size):
        stop = min(start + block_size, size)
        yield slice(start, stop), matrix[start:stop, : stop - start]


def copy_entries(source: Float32Array, target: Float32Array, positions: Int64Array, scales: Float32Array) -> None:
    """Fill `target` with the entries of `source` that it has room for, and zeros.

    Row and column i move to `positions[i]`, and are multiplied by `scales[i]`.
    """
    target[...] = 0
    block_size = target.shape[1]
    for rows, block in blocks(source):
        scaled = block * np.outer(scales[rows], scales[rows])
        places = positions[rows]
        for number in np.unique(places // block_size):
            own = np.flatnonzero(places // block_size == number)
            target[np.ix_(places[own], places[own] % block_size)] = scaled[np.ix_(own, own)]
