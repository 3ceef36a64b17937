"""Deep hash embedding (Kang et al., KDD 2021): no table, but many hashes of the FID, decoded by a small MLP."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.bits import GOLDEN, mix
from ..rows import vectors as rows
from ..rows.layout import Layout, row_size, stored_bytes
from ..rows.stored import StoredRows
from ..table.records import Records
from .base import Ids, Mode, Pool, Scheme, Step

ROW_FLOATS = 64  # the decoder's weights, end to end, are cut into rows of this many
# Stored weights start with this spread, and are scaled to a layer's inputs on use. So a step that suits an ID's row
# suits them too.
STORED_SCALE = 0.3
OUTPUT_SCALE = 0.1
_HASHES_PER_HIDDEN = 4
_WIDEST_BY_DEFAULT = 128
_FIDS_AT_ONCE = 4096


class DeepHash(Mode):
    """Without `hidden` and `hashes`, the decoder is as wide as the budget allows, up to 128."""

    encoding: Literal["uniform", "gaussian"] = "uniform"
    layers: Annotated[int, Field(ge=1, le=8)] = 2
    hidden: Annotated[int, Field(ge=2, le=2048)] | None = None
    hashes: Annotated[int, Field(ge=2, le=8192)] | None = None

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        half = pool.setting("dtype") == "float16"
        row_bytes = stored_bytes(row_size(ROW_FLOATS, half, pool.optimizer))

        def sizes(hidden: int) -> list[int]:
            return [self.hashes or _HASHES_PER_HIDDEN * hidden, *[hidden] * self.layers, pool.setting("dim")]

        widths = [self.hidden] if self.hidden else range(_WIDEST_BY_DEFAULT, 3, -1)
        pool.require(_rows(sizes(widths[-1])) * row_bytes)
        fitting = next(sizes(hidden) for hidden in widths if _rows(sizes(hidden)) * row_bytes <= pool.budget)
        return [Decoder(pool, fitting, self.encoding == "gaussian", half)]


def _rows(sizes: list[int]) -> int:
    return -(-sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes)) // ROW_FLOATS)


class Decoder(Scheme):
    """Each hidden layer is linear, then layer norm, then Mish. Batch norm would make a vector depend on its batch."""

    def __init__(self, pool: Pool, sizes: list[int], gaussian: bool, half: bool) -> None:
        self.sizes, self._gaussian, self._seed = sizes, gaussian, pool.spec.seed
        self.regions = [region := pool.region(ROW_FLOATS, half=half)]
        self._keys = region.key() + np.arange(_rows(sizes))
        self.scales = [np.float32(1 / (STORED_SCALE * inputs**0.5)) for inputs in sizes[:-1]]
        self.scales[-1] *= np.float32(OUTPUT_SCALE)

    def keys(self, ids: Ids) -> Int64Array:
        return self._keys

    def encode(self, fids: Int64Array) -> Float32Array:
        return _encode(fids, self.sizes[0], self._seed, self._gaussian)

    def layers(self, stored: Float32Array) -> list[Float32Array]:
        """Return views of each layer's (inputs + 1, outputs) weights; the last row is the bias."""
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.sizes)]
        pieces = np.split(stored.reshape(-1), np.cumsum([inputs * outputs for inputs, outputs in shapes]))
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=False)]

    def read(self, layout: Layout, ids: Ids, view: StoredRows, offsets: Int64Array) -> Float32Array:
        layers = self.layers(rows.read(layout, view, offsets, ROW_FLOATS, STORED_SCALE))
        vectors = np.zeros((len(ids.fids), layout.width), np.float32)
        for part in _parts(len(vectors)):
            vectors[part, : self.sizes[-1]] = self._forward(layers, ids.fids[part])[0]
        return vectors

    def step(self, layout: Layout, step: Step) -> Records:
        stored = rows.read(layout, step.view, step.view.locate(layout)[0], ROW_FLOATS, STORED_SCALE)
        total = np.zeros_like(stored)
        layers, gradients = self.layers(stored), self.layers(total)
        with np.errstate(over="ignore", invalid="ignore"):  # the step refuses what is not finite
            for part in _parts(len(step.gradients)):
                self._backward(layers, step.ids.fids[part], step.gradients[part, : self.sizes[-1]], gradients)
        return step.learn(layout, total, STORED_SCALE)

    def _forward(self, layers: list[Float32Array], fids: Int64Array) -> tuple[Float32Array, list[list[Float32Array]]]:
        """Return the vectors, and for each layer its input and what its backward pass needs."""
        values, kept = self.encode(fids), []
        for weights, scale in zip(layers, self.scales, strict=True):
            kept.append([values])
            values = (values @ weights[:-1] + weights[-1]) * scale
            if weights is not layers[-1]:
                values -= values.mean(axis=1, keepdims=True)
                spread = np.sqrt(np.square(values).mean(axis=1, keepdims=True) + np.float32(1e-5))
                values /= spread
                grown = np.exp(np.minimum(values, 20))
                gate = 1 - 2 / (np.square(1 + grown) + 1)  # tanh(softplus(x))
                kept[-1] += [values, spread, gate + values * (1 - gate * gate) * grown / (1 + grown)]
                values = values * gate
        return values.astype(np.float32, copy=False), kept

    def _backward(
        self, layers: list[Float32Array], fids: Int64Array, back: Float32Array, gradients: list[Float32Array]
    ) -> None:
        for number, (inputs, *activation) in reversed(list(enumerate(self._forward(layers, fids)[1]))):
            if activation:
                normed, spread, slope = activation
                back = back * slope
                back -= back.mean(axis=1, keepdims=True) + normed * (back * normed).mean(axis=1, keepdims=True)
                back /= spread
            back = back * self.scales[number]
            gradients[number][:-1] += inputs.T @ back
            gradients[number][-1] += back.sum(axis=0)
            if number:
                back = back @ layers[number][:-1].T


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _FIDS_AT_ONCE) for start in range(0, count, _FIDS_AT_ONCE)]


def _encode(fids: Int64Array, hashes: int, seed: int, gaussian: bool) -> Float32Array:
    if not gaussian:
        return _uniform(fids, hashes, seed) * np.float32(2) - np.float32(1)
    radius, angle = np.split(_uniform(fids, 2 * hashes, seed), 2, axis=1)  # Box and Muller's transform
    return np.sqrt(-2 * np.log(radius)) * np.cos(np.float32(2 * np.pi) * angle)


@kernel
def _uniform(fids: Int64Array, hashes: int, seed: int) -> Float32Array:
    """Return numbers strictly between 0 and 1. A salted mixer cannot overflow, as `a * fid + b` would."""
    numbers = np.empty((len(fids), hashes), np.float32)
    for i in range(len(fids)):
        state = mix(np.uint64(fids[i]) ^ mix(seed + 1))
        for j in range(hashes):
            draw = np.int32(mix(state + np.uint64(j + 1) * GOLDEN) >> np.uint64(44))
            numbers[i, j] = (np.float32(draw) + np.float32(0.5)) * np.float32(2.0**-20)
    return numbers
