"""What every mode provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ...featurizer import Spec
from ...featurizer.arrays import Float32Array, Int64Array
from ...featurizer.options import Options
from ..layout import Region
from ..optimizers import Optimizer


@dataclass(frozen=True)
class Pool:
    """The slots that one scheme serves. `budget` is in bytes, and `where` names it in messages."""

    spec: Spec
    optimizer: Optimizer
    slots: tuple[str, ...]
    budget: int
    where: str


class Scheme(ABC):
    """A mode fitted to its slots. Each of N FIDs reads `parts` rows, of the spec's width W, padded with zeros."""

    regions: Sequence[Region]
    parts: int

    @abstractmethod
    def keys(self, fids: Int64Array) -> Int64Array:
        """Return (N * parts,) row keys, FID by FID."""

    @abstractmethod
    def vectors(self, rows: Float32Array) -> Float32Array:
        """Join (N * parts, W) rows into (N, W) vectors."""

    @abstractmethod
    def gradients(self, gradients: Float32Array, rows: Callable[[], Float32Array]) -> Float32Array:
        """Turn the vectors' gradients into the rows'. `rows` reads the rows, for a join that needs them."""


class Mode(Options):
    """A mode's options."""

    budgeted: ClassVar[bool] = True

    @abstractmethod
    def fit(self, pool: Pool) -> Scheme: ...
