"""A spec's slots as the featurizer reads them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..buckets import Buckets

ValueType = Literal["text", "id", "int", "bool", "number"]
Pooling = Literal["mean", "sum", "none"]


@dataclass(frozen=True)
class Feature:
    """How one slot is read and pooled, with defaults and sharing worked out."""

    name: str
    id: int
    dim: int
    column: str | None
    type: ValueType
    encoder: Buckets | None
    dense: bool
    decimal: str | None
    missing: tuple[str, ...]
    split: str | None
    pooling: Pooling
    max_length: int | None
    cross: tuple[str, ...]
    companions: tuple[str, ...]
    content: str | None
    brackets: bool = False
    element: int | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The slots that must be read from columns to make this one: itself or its parts, and its companions."""
        return (*(self.cross or [self.name]), *self.companions)

    @property
    def is_plain_text(self) -> bool:
        """Whether a cell that holds a text is hashed just as it stands, to one FID. An ID such as "7.0" is not."""
        is_single = self.pooling != "none" and not self.split and not self.brackets
        return self.type in ("text", "id") and is_single and not self.missing


class Features(tuple[Feature, ...]):
    """The slots of a batch, in order. Facts that every batch needs about them are worked out once, here."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self)

    @cached_property
    def sequences(self) -> tuple[int, ...]:
        """The positions of the slots that are not pooled."""
        return tuple(position for position, feature in enumerate(self) if feature.pooling == "none")

    @cached_property
    def narrowest(self) -> int:
        """The smallest `dim`."""
        return min((feature.dim for feature in self), default=0)
