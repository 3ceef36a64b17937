"""Buckets between edges. They are fitted once and then frozen, since moving one would change what a FID means."""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from ...common.arrays import Float32Array, Float64Array, Int64Array
from ...common.errors import SpecError
from .base import Buckets

MAX_BINS = 4096


def _rising(edges: tuple[float, ...]) -> tuple[float, ...]:
    if not np.isfinite(edges).all() or any(low >= high for low, high in pairwise(edges)):
        raise ValueError("edges should be finite, and each larger than the one before.")
    return edges


def unfitted_error(slot: str) -> SpecError:
    return SpecError(
        f"slots.{slot}.encoder: its edges are not fitted. Write them in, or run: fidstore fit FILE --spec SPEC"
    )


class Edges(Buckets):
    """The token is "e" and the number of edges that are at most x, so values beyond the edges join the end buckets."""

    bins: Annotated[int, Field(ge=2, le=MAX_BINS)] = 32
    edges: Annotated[tuple[float, ...], Field(strict=False, max_length=MAX_BINS), AfterValidator(_rising)] | None = None

    @abstractmethod
    def fit(self, numbers: Float64Array, labels: Float32Array | None) -> dict[str, Any]:
        """Return the fitted options, such as `edges`, given a sample of the column. NaN is missing."""

    def buckets(self, numbers: Float64Array) -> Int64Array:
        return np.where(np.isnan(numbers), 0, 1 + np.searchsorted(self.edges or (), numbers, side="right"))

    @staticmethod
    def token(bucket: int) -> str:
        return f"e{bucket - 1}"
