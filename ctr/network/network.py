"""Everything dense that a prediction needs. A trainer publishes it, and a predictor loads it.

    stored vectors ------------------------+
    numbers -> standardised -> encoders ---+--> core --> terms --+
                                  |        |                     +--> last layer --> probability
    counts ---------------------> dense features ----------------+

The core is the model that the user chose. The last layer, in `newton.py`, is the same for all.
"""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Float64Array, joined
from ...common.errors import InputError, quote, suggest
from ...common.options import Options
from ...featurizer import Batch, Featurizer, Spec
from ...store import Store
from ..models import MODELS
from ..models.shape import Shape
from ..numeric.groups import encoder_groups
from ..numeric.scaler import Scaler
from .base_rate import BaseRate
from .core import Core, Inputs, LinearCore
from .count_features import CountFeatures
from .fade_in import FadeIn
from .newton import NewtonLayer
from .state import State, copied, load_into, prefixed, under

_MAX_LOGIT = 15.0  # logits are clipped here, so that no probability is exactly 0 or 1


class Design(Options):
    """What a network is built from, beside the spec. It lists its slots, so a slot added later does not disturb it."""

    model: str
    slots: list[str]
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0


class Network:
    """Owns the core, the last layer, and the statistics that scale their inputs. Predicting changes none of them.

    `device` is where torch runs the core, and `seed` gives the core its first weights.
    """

    def __init__(self, spec: Spec, design: Design, device: str = "cpu", seed: int = 0) -> None:
        if design.model not in MODELS:
            raise InputError(f"There is no model {quote(design.model)}. {suggest(design.model, MODELS)}")
        self.design = design
        self.featurizer = Featurizer(spec, slots=design.slots, outcomes="ignored")
        empty = self.featurizer([])
        slots = len(empty.slots)
        self._counted = any(spec.setting(slot, "counts") for slot in empty.slots)
        self._groups = encoder_groups(spec, empty)

        self.base_rate = BaseRate()
        self._scaler = Scaler(np.zeros((3, len(empty.number_slots))))
        self._count_features = CountFeatures(slots if self._counted else 0, len(spec.half_lives))
        self._fade_in = FadeIn(slots)

        numbers = len(empty.number_slots) if self._groups else 0
        number_features = self._number_features(np.zeros((1, numbers), np.float32))
        dense = self._count_features.width + sum(each.shape[1] for each in number_features)
        dim = max(feature.dim for feature in empty.features)
        self.core: Core
        if design.model == "lr" and all(group.encoder.module(len(group.slots), dim) is None for group in self._groups):
            self.shape = Shape(slots, 1, dense, numbers)  # it reads only the first coordinate of each vector
            self.core = LinearCore()
        else:
            from .deep import DeepCore  # imports torch

            self.shape = Shape(slots, dim, dense, numbers)
            self.core = DeepCore(design.model, self.shape, self._groups, device, seed)
        self.last_layer = NewtonLayer(dense, self.core.terms, self.base_rate)

    def predict(self, store: Store, batch: Batch) -> Float64Array:
        if not len(batch):
            return np.zeros(0)
        inputs = self.inputs(batch, *self.look_up(store, batch.averaged()))
        return self.probabilities(inputs, self.core(inputs))

    def look_up(self, store: Store, batch: Batch) -> tuple[Float32Array, Float32Array | None]:
        """Return the pooled vectors of an `averaged` batch, and its pooled counts if the spec keeps any.

        Both have one line for each slot and example: slot by slot, then example by example.
        """
        if not self._counted:
            return batch.pool_matrix(store.lookup(batch, dim=self.shape.dim)), None
        vectors, counts = store.lookup(batch, dim=self.shape.dim, counts=True)
        return batch.pool_matrix(vectors), batch.pool_matrix(counts.reshape(len(counts), 2 * counts.shape[2]))

    def by_example(self, pooled: Float32Array) -> Float32Array:
        """Return an (examples, slots, dim) view of pooled vectors."""
        return pooled.reshape(self.shape.slots, -1, self.shape.dim).swapaxes(0, 1)

    def inputs(self, batch: Batch, pooled: Float32Array, counts: Float32Array | None) -> Inputs:
        """Turn what `look_up` returned into the core's inputs."""
        nothing = np.zeros((len(batch), 0), np.float32)
        numbers = self._scaler(batch.numbers) if self._groups else nothing
        dense = self._number_features(numbers)
        if counts is not None:
            by_slot = counts.reshape(self.shape.slots, len(batch), -1)
            dense.insert(0, self._count_features(by_slot, self.base_rate))
        vectors = self.by_example(self._fade_in(pooled, self.base_rate.rows))
        return Inputs(vectors, joined(dense, axis=1) if dense else nothing, numbers)

    def _number_features(self, numbers: Float32Array) -> list[Float32Array]:
        features = (group.encoder.dense_features(numbers.take(group.numbers, 1)) for group in self._groups)
        return [np.where(np.isnan(each), np.float32(0), each) for each in features]

    def probabilities(self, inputs: Inputs, terms: Float32Array) -> Float64Array:
        """Return the probabilities of the stream as it was before any negatives were dropped."""
        logits = self.last_layer.logits(inputs.dense, terms).astype(np.float64) + math.log(self.design.negative_rate)
        return 1 / (1 + np.exp(-np.minimum(np.maximum(logits, -_MAX_LOGIT), _MAX_LOGIT)))

    def observe(self, batch: Batch, inputs: Inputs, labels: Float32Array, weights: Float32Array) -> None:
        """Add a batch to the `statistics`. `labels` and `weights` may be those of a larger batch that it is part of."""
        self.base_rate.observe(labels, weights)
        if self._groups:
            self._scaler.observe(batch.numbers)
        if self._counted:
            self._count_features.observe(inputs.dense[:, : self._count_features.width], self.base_rate.rows)

    def statistics(self) -> State:
        """Return the live arrays that `observe` changes."""
        return {
            "base_rate": self.base_rate.totals,
            "number_moments": self._scaler.moments,
            "count_centre": self._count_features.centre,
        }

    def soft_buckets(self) -> dict[str, Any]:
        """Return, for each slot under AutoDis, a grid of standardised numbers and each bucket's share at them."""
        return {self.design.slots[slot]: curves for slot, curves in self.core.soft_buckets().items()}

    def _arrays(self) -> State:
        """The names are part of the published format."""
        return self.statistics() | {"wide.weights": self.last_layer.weights, "wide.curvature": self.last_layer.hessian}

    def state(self) -> State:
        return copied(self._arrays()) | self._fade_in.state() | prefixed("core.", self.core.state())

    def restore(self, state: State) -> None:
        load_into(self._arrays(), state)
        self._fade_in.restore(state)
        self.core.restore(under("core.", state))
