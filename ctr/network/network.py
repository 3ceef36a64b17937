"""Everything dense that a prediction needs. A trainer publishes it, and a predictor loads it.

    stored vectors ------------------------+
    numbers -> standardised -> encoders ---+--> core --> terms --+
                                  |        |                     +--> last layer --> an output for each task
    counts ---------------------> dense features ----------------+

The core is the model that the user chose. The last layer is the same for all built-in models.
"""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Float64Array, joined
from ...common.errors import InputError, quote, suggest
from ...common.options import Options
from ...featurizer import Batch, Featurizer, Spec
from ...featurizer.spec.features import Features
from ...store import Store
from ..models import MODELS
from ..models.attended import find_histories, require_history
from ..models.custom import is_custom
from ..models.shape import Shape
from ..numeric.groups import encoder_groups
from ..numeric.scaler import Scaler
from .core import Core, Inputs, LinearCore
from .count_features import CountFeatures
from .fade_in import FadeIn
from .last_layer import LastLayer, NewtonHeads, PlainOutputs
from .state import State, copied, load_into, prefixed, under
from .tasks import Tasks


class Design(Options):
    """What a network is built from, beside the spec. It lists its slots, so a slot added later does not disturb it."""

    model: str
    slots: list[str]
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0


class Network:
    """Owns the core, the last layer, and the statistics that scale their inputs. Predicting changes none of them.

    `device` is where torch runs the core, and `seed` gives the core its first weights. If the design names a user's
    class, that is imported: for a design that was read from a store, first call `require_flag`.
    """

    def __init__(self, spec: Spec, design: Design, device: str = "cpu", seed: int = 0) -> None:
        if design.model not in MODELS and not is_custom(design.model):
            raise InputError(
                f"There is no model {quote(design.model)}. {suggest(design.model, MODELS)} "
                "A class of your own is named as package.module:Class."
            )
        self.design = design
        self.featurizer = Featurizer(spec, slots=design.slots, outcomes="ignored")
        self.tasks = Tasks(spec, design.negative_rate)
        self.targets = self.tasks.targets
        self.base_rate = self.tasks.base_rates[0]
        empty = self.featurizer([])
        slots = len(empty.slots)
        self._counted = any(spec.setting(slot, "counts") for slot in empty.slots)
        self._groups = encoder_groups(spec, empty)
        self._reads_numbers = bool(self._groups) or is_custom(design.model)

        self._scaler = Scaler(np.zeros((3, len(empty.number_slots))))
        self._count_features = CountFeatures(slots if self._counted else 0, spec.half_lives, self.tasks)
        self._fade_in = FadeIn(slots)

        numbers = len(empty.number_slots) if self._reads_numbers else 0
        number_features = self._number_features(np.zeros((1, numbers), np.float32))
        dense = self._count_features.width + sum(each.shape[1] for each in number_features)
        dim = max(feature.dim for feature in empty.features)
        self._histories = find_histories(spec, empty.features)
        attended = ()
        if design.model == "din":
            require_history(self._histories)
            attended = self._histories
        self.shape = Shape(slots, dim, dense, numbers, len(self.tasks), attended, self._count_features.thinned)
        self._features = self._features_as_read(empty)
        self.core = self._make_core(empty, device, seed)
        self.last_layer: LastLayer = PlainOutputs(self.tasks)
        if not is_custom(design.model):
            self.last_layer = NewtonHeads(self.tasks, dense, self.core.terms, self._count_features.shape)

    def _features_as_read(self, empty: Batch) -> Features:
        """Return the slots with each sequence averaged, unless the model reads it item by item."""
        if is_custom(self.design.model):
            return empty.features
        features = list(empty.averaged().features)
        for sequence, _ in self.shape.attended:
            features[sequence] = empty.features[sequence]
        return Features(features)

    def _make_core(self, empty: Batch, device: str, seed: int) -> Core:
        model = self.design.model
        shape = self.shape
        if is_custom(model):
            from .custom_core import CustomCore  # imports torch

            tasks = [target.name for target in self.targets]
            return CustomCore(model, shape, empty, tasks, self._groups, self._count_features.shape, device, seed)
        if model == "lr" and all(group.encoder.module(len(group.slots), shape.dim) is None for group in self._groups):
            self.shape = shape._replace(dim=min(shape.dim, shape.tasks))  # it reads one coordinate for each task
            return LinearCore(self.shape)
        from .deep import DeepCore  # imports torch

        return DeepCore(model, shape, self._groups, device, seed)

    def predict(self, store: Store, batch: Batch) -> Float64Array:
        """Return (examples,) for one task, and (examples, tasks) for several: probabilities, or values."""
        if not len(batch):
            return self.squeezed(np.zeros((0, len(self.tasks))))
        batch = self.prepare(batch)
        return self.outputs(batch, *self.look_up(store, batch))

    def prepare(self, batch: Batch) -> Batch:
        """Return the batch with its sequences pooled as this model reads them. The methods below take the result."""
        return replace(batch, features=self._features) if batch.features.sequences else batch

    def look_up(self, store: Store, batch: Batch) -> tuple[Float32Array, Float32Array | None]:
        """Return the batch's pooled matrix, and its counts if the spec keeps any.

        The counts have one line for each slot and example: slot by slot, then example by example.
        """
        if not self._counted:
            return batch.pool_matrix(store.lookup(batch, dim=self.shape.dim)), None
        vectors, counts = store.lookup(batch, dim=self.shape.dim, counts=True)
        flat_counts = counts.reshape(len(counts), 2 * len(self.tasks) * counts.shape[-1])
        return batch.pool_matrix(vectors), batch.averaged().pool_matrix(flat_counts)

    def outputs(self, batch: Batch, pooled: Float32Array, counts: Float32Array | None) -> Float64Array:
        """Predict from what `look_up` returned."""
        inputs = self.inputs(batch, pooled, counts)
        return self.probabilities(inputs, self.core(inputs))

    def inputs(self, batch: Batch, pooled: Float32Array, counts: Float32Array | None) -> Inputs:
        """Turn what `look_up` returned into the core's inputs."""
        nothing = np.zeros((len(batch), 0), np.float32)
        numbers = self._scaler(batch.numbers) if self._reads_numbers else nothing
        dense = self._number_features(numbers)
        if counts is not None:
            dense.insert(0, self._count_features(counts.reshape(self.shape.slots, len(batch), -1)))
        pooled = self._fade_in(pooled, batch, self.base_rate.rows)
        return Inputs(pooled, joined(dense, axis=1) if dense else nothing, numbers, batch)

    def _number_features(self, numbers: Float32Array) -> list[Float32Array]:
        features = (group.encoder.dense_features(numbers.take(group.numbers, 1)) for group in self._groups)
        return [np.where(np.isnan(each), np.float32(0), each) for each in features]

    def probabilities(self, inputs: Inputs, terms: Float32Array) -> Float64Array:
        """Return what `predict` does, from the core's terms."""
        return self.squeezed(self.last_layer.outputs(inputs.dense, terms))

    def squeezed(self, by_task: np.ndarray) -> np.ndarray:
        """Turn (examples, tasks) into (examples,) if there is one task."""
        return by_task[:, 0] if self.shape.tasks == 1 else by_task

    def observe(self, inputs: Inputs, labels: Float32Array, weights: Float32Array) -> None:
        """Add a batch to the `statistics`. The labels, (examples, tasks), and weights may be of a larger batch."""
        self.tasks.observe(labels, weights)
        if self._reads_numbers:
            self._scaler.observe(inputs.batch.numbers)
        if self._counted:
            self._count_features.observe(inputs.dense[:, : self._count_features.width], self.base_rate.rows)

    def count_weights(self, batch: Batch, weights: Float32Array) -> Float32Array | None:
        """Return each FID's weight in the store's counts, or None if that is just its example's weight.

        An item in a history was not shown. Counting it would dilute the click rate that it has as a candidate.
        """
        if not (self._counted and self._histories):
            return None
        by_slot = np.tile(weights, (self.shape.slots, 1))
        by_slot[[each.sequence for each in self._histories]] = 0
        return by_slot.ravel().repeat(batch.lengths.ravel())

    def statistics(self) -> State:
        """Return the live arrays that `observe` changes. The names are part of the published format."""
        return {
            "base_rate": self.tasks.totals,
            "number_moments": self._scaler.moments,
            "count_centre": self._count_features.centre,
        }

    def soft_buckets(self) -> dict[str, Any]:
        """Return, for each slot under AutoDis, some of its column's values and each bucket's share at them."""
        number_slots = self.featurizer([]).number_slots
        curves = {}
        for slot, (standardised, shares) in self.core.soft_buckets().items():
            name = self.design.slots[slot]
            values = self._scaler.raw(number_slots.index(name), standardised)
            curves[name] = {"values": values.tolist(), "shares": shares.tolist()}
        return curves

    def state(self) -> State:
        """Return a copy of all that a prediction needs, and no more."""
        arrays = copied(self.statistics() | self.last_layer.weights())
        return arrays | self._fade_in.state() | prefixed("core.", self.core.state())

    def restore(self, state: State) -> None:
        totals = state.get("base_rate")
        if totals is not None and totals.shape == (3,):  # from 0.1.0, where every example had a label
            state = state | {"base_rate": np.array([*totals, totals[0], totals[2]])}
        self.core.restore(under("core.", state))
        load_into(self.statistics() | self.last_layer.weights(), state)
        self._fade_in.restore(state)
