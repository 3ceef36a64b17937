"""Everything dense that a prediction needs: what a trainer publishes, and a predictor loads."""

import math
from collections import defaultdict
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from ..featurizer import Batch, Featurizer, InputError, Spec
from ..featurizer.errors import quote, suggest
from ..featurizer.options import Options
from ..store import Store
from .models import MODELS, Shape
from .numeric import ENCODERS, Encoder
from .numeric.ramps import Ramps
from .numeric.scaler import Scaler
from .signals import BaseRate, CountFeatures
from .wide import Wide

_SURE = 15.0  # log-odds are cut here, so that no probability is exactly 0 or 1


class Design(Options):
    """What a network is built from, with the spec. It names its slots, so a new slot does not disturb it."""

    model: str
    slots: list[str]
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0


class Inputs(NamedTuple):
    """(rows, fields, dim) stored vectors; (rows, columns) fixed features; (rows, numbers) standard scores."""

    vectors: Tensor
    columns: Tensor
    scores: Tensor


class Core(nn.Module):
    """The part that learns by gradient steps: the model, and the encoders that have weights."""

    def __init__(self, model: str, shape: Shape, encoders: list[tuple[Encoder, list[int], list[int]]]) -> None:
        super().__init__()
        self.model = MODELS[model](shape)
        self.encoders, self.places = nn.ModuleList(), []
        for encoder, numbers, fields in encoders:
            if (module := encoder.module(len(numbers), shape.dim)) is not None:
                self.encoders.append(module)
                self.places.append((numbers, fields))

    def forward(self, inputs: Inputs) -> Tensor:
        vectors = inputs.vectors
        for module, (numbers, fields) in zip(self.encoders, self.places, strict=True):
            vectors = vectors.index_add(
                1, torch.tensor(fields, device=vectors.device), module(inputs.scores[:, numbers])
            )
        return self.model(vectors, inputs.columns)


class Network(nn.Module):
    def __init__(self, spec: Spec, design: Design) -> None:
        super().__init__()
        if design.model not in MODELS:
            raise InputError(f"There is no model {quote(design.model)}. {suggest(design.model, MODELS)}")
        self.design, self.featurizer = design, Featurizer(spec, slots=design.slots, outcomes="ignored")
        layout = self.featurizer([])
        self._dim = max(feature.dim for feature in layout.features)
        self._counted = any(spec.setting(slot, "counts") for slot in layout.slots)
        self._encoders = _encoders(spec, layout)

        self.base_rate, self.scaler = BaseRate(), Scaler(len(layout.number_slots))
        self.count_features = CountFeatures(len(layout.slots) * self._counted, len(spec.half_lives))
        columns = (
            len(self.count_features.centre) + self._number_columns(torch.zeros(1, len(layout.number_slots))).shape[1]
        )
        self.shape = Shape(len(layout.slots), self._dim, columns)
        self.core = Core(design.model, self.shape, self._encoders)
        self.wide = Wide(columns, self.core.model.terms)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.wide.weights.device)

    def look_up(self, store: Store, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Return the batch's cells of vectors, and its counts as (rows, fields, 2, half-lives)."""
        if not self._counted:
            return self.tensor(batch.to_cells(store.lookup(batch))), None
        vectors, counts = store.lookup(batch, counts=True)
        cells = self.tensor(batch.to_cells(counts.reshape(len(counts), 2 * counts.shape[2])))
        return self.tensor(batch.to_cells(vectors)), self._fields(batch, cells).unflatten(2, counts.shape[1:])

    def inputs(self, batch: Batch, cells: Tensor, counts: Tensor | None) -> Inputs:
        scores = self.scaler(self.tensor(batch.numbers))
        columns = self._number_columns(scores)
        if counts is not None:
            columns = torch.cat([self.count_features(counts, self.base_rate), columns], 1)
        return Inputs(self._fields(batch, cells)[:, :, : self._dim].contiguous(), columns, scores)

    def log_odds(self, inputs: Inputs, terms: Tensor) -> Tensor:
        rate = self.base_rate.rate
        return self.wide(inputs.columns, terms) + math.log(rate / (1 - rate))

    def probabilities(self, log_odds: Tensor) -> np.ndarray:
        """Return the probabilities of the stream as it was before any negatives were dropped."""
        return (log_odds.double() + math.log(self.design.negative_rate)).clamp(-_SURE, _SURE).sigmoid().cpu().numpy()

    @torch.no_grad()
    def predict(self, store: Store, batch: Batch) -> np.ndarray:
        inputs = self.inputs(batch, *self.look_up(store, batch))
        return self.probabilities(self.log_odds(inputs, self.core(inputs)))

    def _fields(self, batch: Batch, cells: Tensor) -> Tensor:
        """Return (rows, fields, width), with the mean of each sequence."""
        if not (lengths := batch.sequence_lengths):
            return cells.view(len(batch.features), len(batch), cells.shape[1]).transpose(0, 1)
        by_slot = batch.by_slot(cells, narrow=False)
        for slot in lengths:
            by_slot[slot] = by_slot[slot].sum(1) / self.tensor(lengths[slot]).clamp(min=1)[:, None]
        return torch.stack(list(by_slot.values()), 1)

    def _number_columns(self, scores: Tensor) -> Tensor:
        return torch.cat([scores[:, :0], *(each.columns(scores[:, numbers]) for each, numbers, _ in self._encoders)], 1)


def _encoders(spec: Spec, layout: Batch) -> list[tuple[Encoder, list[int], list[int]]]:
    """Return each encoder with the positions of its slots among the numbers, and among the fields."""
    slots: dict[Encoder, list[str]] = defaultdict(list)
    for name in (name for name in layout.slots if name in layout.number_slots):
        slot = spec.slots[name]
        if slot.encoder is not None and slot.encoder.kind in ENCODERS:
            slots[slot.encoder.build(ENCODERS, f"slots.{name}.encoder")].append(name)
        if slot.dense:
            slots[Ramps()].append(name)
    return [
        (encoder, [*map(layout.number_slots.index, names)], [*map(layout.slots.index, names)])
        for encoder, names in slots.items()
    ]
