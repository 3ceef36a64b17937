"""A slot's column to its texts or its numbers. `scalars.py` reads single values, and `lists.py` reads lists."""

from collections.abc import Callable

import polars as pl

from ...common.arrays import Float64Array, Int32Array
from ..fids.hashing import Texts
from ..spec.features import Feature
from . import lists, scalars
from .columns import Column


def texts(
    feature: Feature, column: Column, expect: Callable[[int], None] = lambda count: None
) -> tuple[Texts, Int32Array | None]:
    """Return a column's texts, row after row, and how many each row has: None when every row has one.

    If the column holds lists, `expect` is called with the number of texts before they are made.
    """
    column = _blank_missing_words(feature, column)
    if feature.split is None and feature.pooling != "none":
        single = scalars.single_texts(feature, column)
        if single is not None:
            return single, None
    return lists.list_texts(feature, column, expect)


def slot_numbers(feature: Feature, column: Column) -> Float64Array:
    """Return a slot's column as floats, NaN where missing."""
    return scalars.numbers(_blank_missing_words(feature, column), feature.column or "", decimal=feature.decimal)


def _blank_missing_words(feature: Feature, column: Column) -> Column:
    """Empty the cells that hold one of the slot's words for missing, such as "NA"."""
    if not feature.missing:
        return column
    if not isinstance(column, pl.Series):
        return [None if isinstance(cell, str) and cell in feature.missing else cell for cell in column]
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String).replace(dict.fromkeys(feature.missing))
    return column
