"""A row of its own for each FID."""

from collections.abc import Callable
from typing import ClassVar

from ...featurizer.arrays import Float32Array, Int64Array
from ..layout import Region
from .base import Mode, Pool, Scheme


class Full(Mode):
    budgeted: ClassVar[bool] = False

    def fit(self, pool: Pool) -> Scheme:
        return PrivateRows(pool)


class PrivateRows(Scheme):
    parts = 1

    def __init__(self, pool: Pool) -> None:
        self.regions = [
            Region(pool.spec.setting(slot, "id"), (slot,), *(pool.spec.setting(slot, key) for key in _SETTINGS))
            for slot in pool.slots
        ]

    def keys(self, fids: Int64Array) -> Int64Array:
        return fids

    def vectors(self, rows: Float32Array) -> Float32Array:
        return rows

    def gradients(self, gradients: Float32Array, rows: Callable[[], Float32Array]) -> Float32Array:
        return gradients


_SETTINGS = ("dim", "ttl", "min_count", "counts")
