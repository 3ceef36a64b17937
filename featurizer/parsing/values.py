"""A whole column to texts or numbers.

`text.py` holds the rules. The short cuts here take only columns for which a cast is known to give the same result.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any, TypeVar

import numpy as np
import polars as pl

from ...common.arrays import Float64Array, Int32Array
from ...common.errors import CellError, LimitError, quote
from ..fids.hashing import Texts
from ..spec.features import Feature
from ..spec.spec import MAX_LIST_LENGTH
from .columns import Column, as_series
from .text import EXACT_BELOW, TEXT_RULES, to_bool_text, to_int_text, to_number, to_text

_WORTH_A_SERIES = 200  # cells
_LISTS = (list, tuple, np.ndarray)
_Result = TypeVar("_Result")


def each(rule: Callable[[Any], _Result], column: Column, name: str) -> list[_Result]:
    """Apply a rule to every cell. Its `ValueError` becomes an error that names the row and column."""
    cells = column.to_list() if isinstance(column, pl.Series) else column
    results: list[_Result] = []
    try:
        if {str, NoneType}.issuperset(map(type, cells)):
            known = {}
            results.extend(known[cell] if cell in known else known.setdefault(cell, rule(cell)) for cell in cells)
        else:
            results.extend(map(rule, cells))
    except (ValueError, OverflowError) as error:
        raise CellError(len(results), name, str(error)) from None
    return results


def numbers(
    column: Column, name: str, rule: Callable[..., float] = to_number, decimal: str | None = None
) -> Float64Array:
    """Return a column as floats, NaN where missing. `rule` reads the cells that are not plainly numbers."""
    if isinstance(column, pl.Series):
        if column.dtype.is_integer() or column.dtype.is_float() or (column.dtype == pl.String and decimal != ","):
            cast = column.cast(pl.Float64, strict=False)
            if cast.null_count() == column.null_count():
                return cast.to_numpy()
    elif {int, float, NoneType}.issuperset(map(type, column)):
        try:
            return np.array(column, np.float64)
        except OverflowError:
            pass
    return np.array(each(partial(rule, decimal=decimal) if decimal else rule, column, name), np.float64)


def slot_numbers(feature: Feature, column: Column) -> Float64Array:
    return numbers(_blanked(feature, column), feature.column or "", decimal=feature.decimal)


def _blanked(feature: Feature, column: Column) -> Column:
    """Empty the cells that hold one of the slot's words for missing."""
    if not feature.missing:
        return column
    if isinstance(column, pl.Series):
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        return column.cast(pl.String).replace(dict.fromkeys(feature.missing)) if is_text else column
    return [None if isinstance(cell, str) and cell in feature.missing else cell for cell in column]


def texts(feature: Feature, column: Column) -> tuple[Texts, Int32Array | None]:
    """Return a column's texts, row after row, and how many each row has: None when every row has one."""
    plain, column = feature.split is None and feature.pooling != "none", _blanked(feature, column)
    if len(column) >= _WORTH_A_SERIES and not isinstance(column, pl.Series):
        column = as_series(column)
    if isinstance(column, pl.Series):
        if plain and (cast := _cast(column, feature)) is not None:
            return cast, None
        if len(column) >= _WORTH_A_SERIES and (exploded := _explode(column, feature)) is not None:
            return exploded
        column = column.to_list()

    name, rule, kinds = feature.column or "", _rule(feature), set(map(type, column))
    if plain and feature.type == "text" and kinds <= {str, NoneType}:
        return [cell or "" for cell in column] if NoneType in kinds else column, None
    if plain and kinds == {int} and feature.type != "bool":
        return each(str, column, name), None
    if plain and not any(issubclass(kind, _LISTS) for kind in kinds):
        return each(rule, column, name), None
    if kinds == {list} and (flattened := _flatten(column, feature)) is not None:
        return flattened
    rows = each(lambda cell: _items(cell, feature, rule), column, name)
    lengths = _checked(np.fromiter(map(len, rows), np.int32, len(rows)), feature)
    return list(chain.from_iterable(rows)), lengths


def _rule(feature: Feature) -> Callable[[Any], str]:
    if feature.type == "int" and feature.decimal:
        return partial(to_int_text, decimal=feature.decimal)
    return TEXT_RULES[feature.type]


def _flatten(rows: Sequence[list[Any]], feature: Feature) -> tuple[Texts, Int32Array] | None:
    if feature.max_length is not None:
        rows = [row[-feature.max_length :] for row in rows]
    if feature.pooling != "none" and not all(rows):
        rows = [row or [None] for row in rows]
    lengths = _checked(np.fromiter(map(len, rows), np.int32, len(rows)), feature)
    single = replace(feature, split=None, pooling="mean", missing=())
    with suppress(CellError):  # which would name the wrong row
        items, nested = texts(single, list(chain.from_iterable(rows)))
        return (items, lengths) if nested is None else None


def as_they_stand(columns: Sequence[Column], rows: int) -> Texts | None:
    """Return whole columns end to end, if every cell is a text already."""
    if type(columns[0]) is pl.Series:
        if all(type(column) is pl.Series for column in columns) and columns[0].dtype == pl.String:  # pyright: ignore
            with suppress(pl.exceptions.PolarsError):  # from a column of another type
                return cells if len(cells := pl.concat(columns)) == rows * len(columns) else None  # pyright: ignore
    elif pl.Series not in set(map(type, columns)):
        cells = list(chain.from_iterable(columns))
        with suppress(TypeError):
            "".join(cells)  # the quickest way to learn that all are text
            return cells if len(cells) == rows * len(columns) else None
    return None


def _items(cell: Any, feature: Feature, rule: Callable[[Any], str]) -> list[str]:
    items: Sequence[Any]
    if isinstance(cell, _LISTS):
        items = np.atleast_1d(cell).tolist() if isinstance(cell, np.ndarray) else cell
    elif text := to_text(cell):
        items = text.split(feature.split) if feature.split else [cell]
    else:
        items = []
    if feature.max_length is not None:
        items = items[-feature.max_length :]
    return list(map(rule, items)) or ([] if feature.pooling == "none" else [""])


def _cast(column: pl.Series, feature: Feature) -> pl.Series | None:
    """Return a column of single values as strings, null where missing, or None if the rules must read it."""
    dtype = column.dtype
    if dtype == pl.Boolean:
        return column.cast(pl.String) if feature.type != "int" else None
    if feature.type == "bool":
        if dtype == pl.String and len(column) >= _WORTH_A_SERIES:
            with suppress(ValueError):
                return column.replace({word: to_bool_text(word) for word in column.drop_nulls().unique()})
        return None
    if dtype == pl.String and feature.type == "text":
        return column
    if dtype.is_integer() or dtype == pl.Null or (dtype in (pl.Categorical, pl.Enum) and feature.type == "text"):
        return column.cast(pl.String)
    if dtype == pl.String:
        whole = column.cast(pl.Int64, strict=False)
        return whole.cast(pl.String) if whole.null_count() == column.null_count() else None
    if dtype.is_float():
        values = column.cast(pl.Float64).to_numpy()
        if ((np.abs(values) < EXACT_BELOW) & (values == np.trunc(values)) | np.isnan(values)).all():
            return column.fill_nan(None).cast(pl.Int64).cast(pl.String)
    return None


def _explode(column: pl.Series, feature: Feature) -> tuple[Texts, Int32Array] | None:
    if column.dtype == pl.String and feature.split is not None:
        column = column.replace("", None).str.split(feature.split)
    if column.dtype != pl.List:
        return None
    if feature.max_length is not None:
        column = column.list.tail(feature.max_length)
    pooled = feature.pooling != "none"
    items = _cast(column.explode(empty_as_null=pooled, keep_nulls=pooled), feature)
    if items is None:
        return None
    lengths = np.maximum(column.list.len().fill_null(0).to_numpy().astype(np.int32), pooled)
    return items, _checked(lengths, feature)


def _checked(lengths: Int32Array, feature: Feature) -> Int32Array:
    if (longest := lengths.max(initial=0)) > MAX_LIST_LENGTH:
        raise LimitError(
            f"Column {quote(feature.column)} has a list of {longest:,} values; the limit is {MAX_LIST_LENGTH:,}. "
            "Give the slot a max_length."
        )
    return lengths
