"""Which encoder handles which number slots. Slots with the same encoder and options are encoded in one call."""

from collections import defaultdict
from typing import NamedTuple

from ...featurizer import Batch, Spec
from . import ENCODERS, choose_encoder
from .base import Encoder
from .ramps import Ramps


class EncoderGroup(NamedTuple):
    """An encoder, with the indices of its slots in `Batch.number_slots` and in `Batch.slots`."""

    encoder: Encoder
    numbers: list[int]
    slots: list[int]


def encoder_groups(spec: Spec, batch: Batch) -> list[EncoderGroup]:
    """Group the number slots of a batch. A `dense` slot with an encoder of its own is in two groups."""
    members: dict[Encoder, list[str]] = defaultdict(list)
    for name in batch.slots:
        if name not in batch.number_slots:
            continue
        slot = spec.slots[name]
        if slot.encoder is not None and slot.encoder.kind in ENCODERS:
            members[choose_encoder(slot.encoder, f"slots.{name}.encoder")].append(name)
        if slot.dense:
            members[Ramps()].append(name)
    return [
        EncoderGroup(encoder, list(map(batch.number_slots.index, names)), list(map(batch.slots.index, names)))
        for encoder, names in members.items()
    ]
