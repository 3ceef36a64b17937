"""A column of single values to texts or numbers.

`text.py` holds the rules, which read one value at a time. The short cuts here convert a whole column at once, and
take only the columns for which that is known to give the same result.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from ...common.arrays import Float64Array
from ...common.errors import CellError
from ..fids.hashing import Texts
from ..forking import polars_is_usable
from ..spec.features import Feature
from . import ids
from .columns import Column
from .text import EXACT_BELOW, TEXT_RULES, to_bool_text, to_int_text, to_number

LIST_TYPES = (list, tuple, np.ndarray)

_WORTH_A_SERIES = 200  # a shorter column is read quicker in Python than in polars
_SERIES_TYPES = {str: pl.String, int: pl.Int64, float: pl.Float64}
_Result = TypeVar("_Result")


def read_each(rule: Callable[[Any], _Result], column: Column, name: str) -> list[_Result]:
    """Apply a rule to every cell. Its `ValueError` becomes an error that names the row and column."""
    cells = _single_cells(column) if isinstance(column, pl.Series) else column
    results: list[_Result] = []
    try:
        # Texts repeat, so each is read once. Other types cannot be keys: 1, 1.0 and True are one key in a dict.
        if {str, NoneType}.issuperset(map(type, cells)):
            known = {}
            results.extend(known[cell] if cell in known else known.setdefault(cell, rule(cell)) for cell in cells)
        else:
            results.extend(map(rule, cells))
    except (ValueError, OverflowError) as error:
        raise CellError(len(results), name, str(error)) from None
    return results


def _single_cells(column: pl.Series) -> list[Any]:
    """No rule for single values accepts a list, so a list's values, which may be very many, are left out."""
    if column.dtype in (pl.List, pl.Array):
        return [None if missing else [] for missing in column.is_null().to_list()]
    return column.to_list()


def numbers(
    column: Column, name: str, rule: Callable[..., float] = to_number, decimal: str | None = None
) -> Float64Array:
    """Return a column as floats, NaN where missing. `rule` reads the cells that are not plainly numbers."""
    if isinstance(column, pl.Series):
        if column.dtype.is_integer() or column.dtype.is_float() or (column.dtype == pl.String and decimal != ","):
            floats = column.cast(pl.Float64, strict=False)
            if floats.null_count() == column.null_count():
                return floats.to_numpy()
    elif {int, float, NoneType}.issuperset(map(type, column)):
        with suppress(OverflowError):
            return np.array(column, np.float64)
    if decimal:
        rule = partial(rule, decimal=decimal)
    return np.array(read_each(rule, column, name), np.float64)


def text_rule(feature: Feature) -> Callable[[Any], str]:
    """Return the function that gives the text of one of a slot's values."""
    if feature.type == "int" and feature.decimal:
        return partial(to_int_text, decimal=feature.decimal)
    return TEXT_RULES[feature.type]


def is_long(column: Column) -> bool:
    """Return whether a column is long enough to be worth reading in polars."""
    return len(column) >= _WORTH_A_SERIES


def series_if_long(column: Column) -> Column:
    """Turn a long list into a Series, if one type holds all of its cells unchanged."""
    if isinstance(column, pl.Series) or not is_long(column) or not polars_is_usable():
        return column
    types = set(map(type, column)) - {NoneType}
    if len(types) == 1 and types <= _SERIES_TYPES.keys():
        with suppress(TypeError, OverflowError, UnicodeEncodeError):
            return pl.Series(values=column, dtype=_SERIES_TYPES[types.pop()])
    return column


def single_texts(feature: Feature, column: Column) -> Texts | None:
    """Return the text of each cell, or None if some cell is a list."""
    column = series_if_long(column)
    if isinstance(column, pl.Series):
        if column.dtype in (pl.List, pl.Array):
            return None
        texts = cast_to_texts(feature, column)
        if texts is not None:
            return texts
        column = column.to_list()

    name = feature.column or ""
    types = set(map(type, column))
    if feature.type in ("text", "id") and types <= {str, NoneType}:
        texts = [cell or "" for cell in column] if NoneType in types else column
        if feature.type == "text" or not ids.any_float(texts):
            return texts
    if feature.type != "bool" and types == {int}:
        return read_each(str, column, name)
    if any(issubclass(each, LIST_TYPES) for each in types):
        return None
    return read_each(text_rule(feature), column, name)


def cast_to_texts(feature: Feature, column: pl.Series) -> pl.Series | None:
    """Return a column of single values as strings, null where missing; or None if the rules must read it."""
    dtype = column.dtype
    if dtype == pl.Boolean:
        return column.cast(pl.String) if feature.type != "int" else None
    if feature.type == "bool":
        if dtype == pl.String and is_long(column):
            with suppress(ValueError):
                return column.replace({word: to_bool_text(word) for word in column.drop_nulls().unique()})
        return None
    if dtype == pl.String and feature.type == "text":
        return column
    if dtype in (pl.String, pl.Categorical, pl.Enum) and feature.type == "id":
        return ids.series_texts(column.cast(pl.String))
    if dtype.is_integer() or dtype == pl.Null or (dtype in (pl.Categorical, pl.Enum) and feature.type == "text"):
        return column.cast(pl.String)
    if dtype == pl.String:
        integers = column.cast(pl.Int64, strict=False)
        return integers.cast(pl.String) if integers.null_count() == column.null_count() else None
    if dtype.is_float():
        floats = column.cast(pl.Float64).to_numpy()
        whole = (np.abs(floats) < EXACT_BELOW) & (floats == np.trunc(floats))
        if (whole | np.isnan(floats)).all():
            return column.fill_nan(None).cast(pl.Int64).cast(pl.String)
    return None


def join_text_columns(columns: Sequence[Column], rows: int) -> Texts | None:
    """Return the columns end to end, if each has `rows` cells and every cell is already a text. Else return None."""
    is_series = {type(column) is pl.Series for column in columns}
    if is_series == {True}:
        series = cast(Sequence[pl.Series], columns)
        if series[0].dtype != pl.String:
            return None
        try:
            cells = pl.concat(series)
        except pl.exceptions.PolarsError:  # a later column is of another type
            return None
    elif is_series == {False}:
        cells = list(chain.from_iterable(columns))
        try:
            "".join(cells)  # the quickest way to learn that all are text
        except TypeError:
            return None
    else:
        return None
    return cells if len(cells) == rows * len(columns) else None
