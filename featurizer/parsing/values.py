"""A slot's column to its texts or its numbers. `scalars.py` reads single values, and `lists.py` reads lists."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from ...common.arrays import Float64Array, Int32Array
from ..fids.hashing import Texts
from ..spec.features import Feature
from . import lists, scalars
from .columns import Column
from .vectors import Vectors


def texts(
    feature: Feature, column: Column, expect: Callable[[int], None] = lambda count: None
) -> tuple[Texts, Int32Array | None]:
    """Return a column's texts, row after row, and how many each row has: None when every row has one.

    If the column holds lists, `expect` is called with the number of texts before they are made.
    """
    column = _blank_missing_words(feature, column)
    if feature.split is None and not feature.brackets and feature.pooling != "none":
        single = scalars.single_texts(feature, column)
        if single is not None:
            return single, None
    return lists.list_texts(feature, column, expect)


def slot_numbers(feature: Feature, column: Column) -> Float64Array:
    """Return a slot's column as floats, NaN where missing."""
    if feature.element is not None:
        return _vectors(feature, column).element(feature.element)
    return scalars.numbers(_blank_missing_words(feature, column), feature.column or "", decimal=feature.decimal)


def all_numbers(features: Sequence[Feature], columns: Mapping[str, Column], rows: int) -> Float64Array:
    """Return `slot_numbers` of each slot, as (slots, rows). A column of vectors is parsed once for all its slots."""
    numbers = np.empty((len(features), rows))
    parsed: dict[tuple[str, tuple[str, ...]], Vectors] = {}
    for position, feature in enumerate(features):
        name = feature.column or ""
        if feature.element is None:
            numbers[position] = slot_numbers(feature, columns[name])
            continue
        if (name, feature.missing) not in parsed:
            parsed[name, feature.missing] = _vectors(feature, columns[name])
        numbers[position] = parsed[name, feature.missing].element(feature.element)
    return numbers


def _vectors(feature: Feature, column: Column) -> Vectors:
    return Vectors.read(_blank_missing_words(feature, column), feature.column or "")


def _blank_missing_words(feature: Feature, column: Column) -> Column:
    """Empty the cells that hold one of the slot's words for missing, such as "NA"."""
    if not feature.missing:
        return column
    if not isinstance(column, pl.Series):
        return [None if isinstance(cell, str) and cell in feature.missing else cell for cell in column]
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String).replace(dict.fromkeys(feature.missing))
    return column
