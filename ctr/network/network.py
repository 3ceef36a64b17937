"""Everything dense that a prediction needs: what a trainer publishes, and a predictor loads."""

import math
from collections import defaultdict
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Float64Array, joined
from ...common.errors import quote, suggest
from ...common.options import Options
from ...featurizer import Batch, Featurizer, InputError, Spec
from ...store import Store
from ..models import MODELS
from ..numeric import ENCODERS, Encoder, choose_encoder
from ..numeric.ramps import Ramps
from ..numeric.scaler import Scaler
from .core import Core, Inputs, LinearCore, Shape, State, prefixed, under
from .newton import Wide
from .signals import BaseRate, CountFeatures

_SURE = 15.0  # log-odds are cut here, so that no probability is exactly 0 or 1


class Design(Options):
    """What a network is built from, with the spec. It names its slots, so a new slot does not disturb it."""

    model: str
    slots: list[str]
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0


class Network:
    """`device` is where torch runs the core, and `seed` gives that its first weights."""

    def __init__(self, spec: Spec, design: Design, device: str = "cpu", seed: int = 0) -> None:
        if design.model not in MODELS:
            raise InputError(f"There is no model {quote(design.model)}. {suggest(design.model, MODELS)}")
        self.design, self.featurizer = design, Featurizer(spec, slots=design.slots, outcomes="ignored")
        layout = self.featurizer([])
        dim, numbers = max(feature.dim for feature in layout.features), len(layout.number_slots)
        self._counted = any(spec.setting(slot, "counts") for slot in layout.slots)
        self._encoders = _encoders(spec, layout)

        self.base_rate, self._scaler = BaseRate(), Scaler(np.zeros((3, numbers)))
        self._count_features = CountFeatures(len(layout.slots) * self._counted, len(spec.half_lives))
        columns = len(self._count_features.centre)
        columns += sum(each.shape[1] for each in self._number_columns(np.zeros((1, numbers), np.float32)))
        self.shape = Shape(len(layout.slots), 1, columns)
        self.core: Core = LinearCore()
        if design.model != "lr" or any(each.module(len(own), dim) for each, own, _ in self._encoders):
            from .deep import DeepCore

            self.shape = self.shape._replace(dim=dim)
            self.core = DeepCore(design.model, self.shape, self._encoders, device, seed)
        self.wide = Wide(columns, self.core.terms)

    def look_up(self, store: Store, batch: Batch) -> tuple[Float32Array, Float32Array | None]:
        """Return the cells of an `averaged` batch: its vectors, and its counts if there are any."""
        if not self._counted:
            return batch.to_cells(store.lookup(batch, dim=self.shape.dim)), None
        vectors, counts = store.lookup(batch, dim=self.shape.dim, counts=True)
        return batch.to_cells(vectors), batch.to_cells(counts.reshape(len(counts), 2 * counts.shape[2]))

    def by_row(self, cells: Float32Array) -> Float32Array:
        """Return a (rows, fields, dim) view."""
        return cells.reshape(self.shape.fields, -1, self.shape.dim).swapaxes(0, 1)

    def inputs(self, batch: Batch, cells: Float32Array, counts: Float32Array | None) -> Inputs:
        scores = self._scaler(batch.numbers) if self._encoders else np.zeros((len(batch), 0), np.float32)
        columns = self._number_columns(scores)
        if counts is not None:
            columns.insert(0, self._count_features(counts.reshape(self.shape.fields, len(batch), -1), self.base_rate))
        return Inputs(self.by_row(cells), joined(columns or [scores], axis=1), scores)

    def _number_columns(self, scores: Float32Array) -> list[Float32Array]:
        columns = (encoder.columns(scores.take(numbers, 1)) for encoder, numbers, _ in self._encoders)
        return [np.where(np.isnan(each), np.float32(0), each) for each in columns]

    def observe(self, batch: Batch, inputs: Inputs, labels: Float32Array, weights: Float32Array) -> None:
        """Take a batch into the statistics that inputs are scaled by."""
        self.base_rate.observe(labels, weights)
        if self._encoders:
            self._scaler.observe(batch.numbers)
        if self._counted:
            self._count_features.observe(inputs.columns[:, : len(self._count_features.centre)], self.base_rate.rows)

    def log_odds(self, inputs: Inputs, terms: Float32Array) -> Float32Array:
        return self.wide(inputs.columns, terms, self.base_rate.log_odds)

    def probabilities(self, log_odds: Float32Array) -> Float64Array:
        """Return the probabilities of the stream as it was before any negatives were dropped."""
        against = -math.log(self.design.negative_rate) - log_odds.astype(np.float64)
        return 1 / (1 + np.exp(np.minimum(np.maximum(against, -_SURE), _SURE)))

    def predict(self, store: Store, batch: Batch) -> Float64Array:
        if not len(batch):
            return np.zeros(0)
        inputs = self.inputs(batch, *self.look_up(store, batch.averaged()))
        return self.probabilities(self.log_odds(inputs, self.core(inputs)))

    def soft_buckets(self) -> dict[str, Any]:
        """Return, for each slot under AutoDis, standard scores and each bucket's share at them."""
        return {self.design.slots[field]: drawn for field, drawn in self.core.soft_buckets().items()}

    def _statistics(self) -> State:
        return {
            "base_rate": self.base_rate.totals,
            "number_moments": self._scaler.moments,
            "count_centre": self._count_features.centre,
            "wide.weights": self.wide.weights,
            "wide.curvature": self.wide.curvature,
        }

    def state(self) -> State:
        return self._statistics() | prefixed("core.", self.core.state())

    def restore(self, state: State) -> None:
        for name, array in self._statistics().items():
            array[...] = state[name].reshape(array.shape)
        self.core.restore(under("core.", state))


def _encoders(spec: Spec, layout: Batch) -> list[tuple[Encoder, list[int], list[int]]]:
    """Return each encoder with the positions of its slots among the numbers, and among the fields."""
    slots: dict[Encoder, list[str]] = defaultdict(list)
    for name in (name for name in layout.slots if name in layout.number_slots):
        slot = spec.slots[name]
        if slot.encoder is not None and slot.encoder.kind in ENCODERS:
            slots[choose_encoder(slot.encoder, f"slots.{name}.encoder")].append(name)
        if slot.dense:
            slots[Ramps()].append(name)
    return [
        (encoder, [*map(layout.number_slots.index, names)], [*map(layout.slots.index, names)])
        for encoder, names in slots.items()
    ]
