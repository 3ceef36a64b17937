"""Deep hash embedding (Kang et al., KDD 2021): a FID is hashed many times, and a small MLP decodes that to its vector.

There is no embedding table. The MLP's weights are laid end to end and cut into embedding rows, so that they are stored,
cached and optimized like any others. Every lookup reads all of them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.bits import GOLDEN, mix
from ..rows import vectors
from ..rows.layout import Layout, row_size, stored_bytes
from ..rows.stored import StoredRows
from ..table.records import Records
from .base import CodedFids, Mode, Pool, Scheme, Step

ROW_FLOATS = 64  # the MLP's weights in each embedding row
# Every stored weight starts with this standard deviation, and each layer scales its output by its number of inputs.
# So one learning rate suits both these weights and the ordinary embedding rows of other slots.
STORED_SCALE = 0.3
OUTPUT_SCALE = 0.1
_HASHES_PER_HIDDEN_UNIT = 4
_DEFAULT_HIDDEN_SIZES = range(128, 3, -1)  # the first that fits the budget is taken
_FIDS_PER_CHUNK = 512  # few enough for their activations to stay in the processor's cache
_LAYER_NORM_EPS = np.float32(1e-5)


class DeepHash(Mode):
    """The MLP has `hashes` inputs, and `layers` hidden layers of `hidden` units (by default what fits, up to 128)."""

    encoding: Literal["uniform", "gaussian"] = "uniform"
    layers: Annotated[int, Field(ge=1, le=8)] = 2
    hidden: Annotated[int, Field(ge=2, le=2048)] | None = None
    hashes: Annotated[int, Field(ge=2, le=8192)] | None = None

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        half = pool.setting("dtype") == "float16"
        row_bytes = stored_bytes(row_size(ROW_FLOATS, half, pool.optimizer))

        def layer_sizes(hidden: int) -> list[int]:
            return [self.hashes or _HASHES_PER_HIDDEN_UNIT * hidden, *[hidden] * self.layers, pool.setting("dim")]

        def needed_bytes(hidden: int) -> int:
            return _rows_needed(layer_sizes(hidden)) * row_bytes

        candidates = [self.hidden] if self.hidden else _DEFAULT_HIDDEN_SIZES
        pool.require_bytes(needed_bytes(candidates[-1]))
        hidden = next(size for size in candidates if needed_bytes(size) <= pool.budget)
        return [Decoder(pool, layer_sizes(hidden), gaussian=self.encoding == "gaussian", half=half)]


def _rows_needed(sizes: list[int]) -> int:
    weights = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    return math.ceil(weights / ROW_FLOATS)


class _Activation(NamedTuple):
    """What the backward pass needs of a hidden layer's layer norm and Mish."""

    normalised: Float32Array
    deviation: Float32Array
    exponential: Float32Array
    gate: Float32Array


class _Forward(NamedTuple):
    outputs: Float32Array
    inputs: list[Float32Array]  # of each layer
    activations: list[_Activation]  # of each hidden layer


class Decoder(Scheme):
    """The MLP. `sizes` are those of its input, its hidden layers and its output.

    A hidden layer is linear, then layer norm, then Mish. Batch norm would make a vector depend on its batch.
    """

    def __init__(self, pool: Pool, sizes: list[int], gaussian: bool, half: bool) -> None:
        region = pool.region(ROW_FLOATS, half=half)
        self.regions = [region]
        self.sizes = sizes
        self.scales = [np.float32(1 / (STORED_SCALE * inputs**0.5)) for inputs in sizes[:-1]]
        self.scales[-1] *= np.float32(OUTPUT_SCALE)
        self._gaussian = gaussian
        self._seed = pool.spec.seed
        self._keys = region.key() + np.arange(_rows_needed(sizes))

    def keys(self, ids: CodedFids) -> Int64Array:
        return self._keys

    def encode(self, fids: Int64Array) -> Float32Array:
        """Return the MLP's input, (FIDs, hashes): uniform between -1 and 1, or standard normal."""
        hashes = self.sizes[0]
        if not self._gaussian:
            return _uniform_hashes(fids, hashes, self._seed, -1)
        radius, angle = np.split(_uniform_hashes(fids, 2 * hashes, self._seed, 0), 2, axis=1)  # for Box-Muller
        return np.sqrt(-2 * np.log(radius)) * np.cos(np.float32(2 * np.pi) * angle)

    def read(self, layout: Layout, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Float32Array:
        layers = self._as_layers(vectors.read(layout, stored, offsets, ROW_FLOATS, STORED_SCALE))
        result = np.zeros((len(ids.fids), layout.width), np.float32)
        for chunk in _chunks(len(result)):
            result[chunk, : self.sizes[-1]] = self._forward(layers, ids.fids[chunk]).outputs
        return result

    def step(self, layout: Layout, step: Step) -> Records:
        offsets, _ = step.stored.locate(layout)
        rows = vectors.read(layout, step.stored, offsets, ROW_FLOATS, STORED_SCALE)
        row_gradients = np.zeros_like(rows)
        layers = self._as_layers(rows)
        layer_gradients = self._as_layers(row_gradients)
        with np.errstate(over="ignore", invalid="ignore"):  # `step_rows` refuses a result that is not finite
            for chunk in _chunks(len(step.gradients)):
                self._backward(layers, step.ids.fids[chunk], step.gradients[chunk, : self.sizes[-1]], layer_gradients)
        return step.step_rows(layout, row_gradients, STORED_SCALE)

    def _as_layers(self, rows: Float32Array) -> list[Float32Array]:
        """Return a view of `rows` for each layer: an (inputs + 1, outputs) matrix, whose last row is the bias."""
        flat = rows.reshape(-1)
        layers = []
        start = 0
        for inputs, outputs in pairwise(self.sizes):
            stop = start + (inputs + 1) * outputs
            layers.append(flat[start:stop].reshape(inputs + 1, outputs))
            start = stop
        return layers

    def _forward(self, layers: list[Float32Array], fids: Int64Array) -> _Forward:
        values = self.encode(fids)
        inputs = []
        activations = []
        for weights, scale in zip(layers, self.scales, strict=True):
            inputs.append(values)
            values = values @ weights[:-1]
            values += weights[-1]
            values *= scale
            if weights is not layers[-1]:
                values, activation = _layer_norm_and_mish(values)
                activations.append(activation)
        return _Forward(values.astype(np.float32, copy=False), inputs, activations)

    def _backward(
        self, layers: list[Float32Array], fids: Int64Array, gradient: Float32Array, layer_gradients: list[Float32Array]
    ) -> None:
        """Backpropagate the gradient of the FIDs' vectors, and add the result to `layer_gradients`."""
        forward = self._forward(layers, fids)
        for layer in reversed(range(len(layers))):
            if layer < len(forward.activations):
                _backward_through(gradient, *forward.activations[layer])
            gradient = gradient * self.scales[layer]
            layer_gradients[layer][:-1] += forward.inputs[layer].T @ gradient
            layer_gradients[layer][-1] += gradient.sum(axis=0)
            if layer > 0:
                gradient = gradient @ layers[layer][:-1].T


def _layer_norm_and_mish(values: Float32Array) -> tuple[Float32Array, _Activation]:
    """Return the activated values. `values` itself is normalised in place."""
    values -= values.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.square(values).mean(axis=1, keepdims=True) + _LAYER_NORM_EPS)
    values /= deviation
    exponential = np.exp(np.minimum(values, 20))
    gate: Any = 1 - 2 / (np.square(1 + exponential) + 1)  # tanh(softplus(x)); Mish is x times this
    return values * gate, _Activation(values, deviation, exponential, gate)


@kernel
def _backward_through(
    gradient: Float32Array,
    normalised: Float32Array,
    deviation: Float32Array,
    exponential: Float32Array,
    gate: Float32Array,
) -> None:
    """Turn the gradient of a hidden layer's output into that of its layer norm's input, in place."""
    one = np.float32(1)
    units = gradient.shape[1]
    for i in range(len(gradient)):
        total = np.float32(0)
        along_normalised = np.float32(0)
        for j in range(units):
            sigmoid = exponential[i, j] / (one + exponential[i, j])
            gradient[i, j] *= gate[i, j] + normalised[i, j] * (one - gate[i, j] * gate[i, j]) * sigmoid
            total += gradient[i, j]
            along_normalised += gradient[i, j] * normalised[i, j]
        mean = total / np.float32(units)
        slope = along_normalised / np.float32(units)
        inverse_deviation = one / deviation[i, 0]
        for j in range(units):
            gradient[i, j] = (gradient[i, j] - mean - normalised[i, j] * slope) * inverse_deviation


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _FIDS_PER_CHUNK) for start in range(0, count, _FIDS_PER_CHUNK)]


@kernel
def _uniform_hashes(fids: Int64Array, hashes: int, seed: int, least: int) -> Float32Array:
    """Return (FIDs, hashes) numbers strictly between `least` and 1.

    They come from SplitMix64 seeded with the FID. The paper's `a * id + b` would overflow for a 64-bit FID.
    """
    numbers = np.empty((len(fids), hashes), np.float32)
    step = np.float32((1 - least) * 2.0**-20)
    for i in range(len(fids)):
        generator_state = mix(np.uint64(fids[i]) ^ mix(seed + 1))
        for j in range(hashes):
            draw = np.int32(mix(generator_state + np.uint64(j + 1) * GOLDEN) >> np.uint64(44))  # 20 bits
            numbers[i, j] = (np.float32(draw) + np.float32(0.5)) * step + np.float32(least)
    return numbers
