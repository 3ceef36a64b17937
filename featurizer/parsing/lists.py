"""A column of lists, or of text to be split, to the texts of all its values.

Each path here counts the values, and reports the count, before it makes them.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import chain, islice
from operator import iadd
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from ...common.arrays import Int32Array, Int64Array
from ...common.errors import CellError, LimitError, quote
from ..fids.hashing import Texts
from ..forking import polars_is_usable
from ..spec.features import Feature
from ..spec.slot import MAX_LIST_LENGTH
from . import brackets, scalars
from .columns import Column
from .text import to_text

# polars splits all of a column before max_length can cut it. Past this many pieces, it is cut row by row in Python.
_MOST_DROPPED_PIECES = 2**22
_WORTH_A_QUERY = 32  # fewer lists are quicker to measure one by one
_BLOCK_VALUES = 4096  # few enough to stay in the processor's cache while they are gathered, checked and copied


def list_texts(feature: Feature, column: Column, expect: Callable[[int], None]) -> tuple[Texts, Int32Array]:
    """Return the texts of a column's values, row after row, and how many each row has.

    `expect` is called once, with the number of texts, before they are made. A row of a pooled slot has at least one.
    """
    lists = _python_lists(column)
    if lists is None:
        column = _series_if_quicker(feature, column)
    uncut_lengths = _count_values(feature, column) if lists is None else _lengths(lists)
    lengths = _kept_lengths(feature, uncut_lengths)
    count = int(lengths.sum())
    expect(count)

    if isinstance(column, pl.Series):
        if column.dtype == pl.Array:
            column = column.arr.to_list()
        few_dropped = uncut_lengths.sum() - count <= _MOST_DROPPED_PIECES
        if column.dtype == pl.String and feature.split and scalars.is_long(column) and few_dropped:
            column = column.replace("", None).str.split(feature.split)
        if column.dtype == pl.List and feature.max_length is not None and (uncut_lengths > lengths).any():
            column = column.list.tail(feature.max_length)
        if column.dtype == pl.List and scalars.is_long(column):
            pooled = feature.pooling != "none"
            texts = scalars.cast_to_texts(feature, column.explode(empty_as_null=pooled, keep_nulls=pooled))
            if texts is not None:
                return texts, lengths
        column = column.to_list()
        lists = _python_lists(column)

    name = feature.column or ""
    if lists is None and feature.brackets:
        lists = scalars.read_each(partial(_cell_items, feature), column, name)
    if lists is not None:
        with suppress(CellError):  # it would name the wrong row, so leave the error to the path below
            texts = scalars.single_texts(feature, _flatten(feature, lists, count))
            if texts is not None:
                return texts, lengths
    rows = scalars.read_each(partial(_cell_texts, feature, scalars.text_rule(feature)), column, name)
    return list(chain.from_iterable(rows)), lengths


def _python_lists(column: Column) -> Sequence[Sequence[Any]] | None:
    """Return the cells if each is a Python list or is missing, with an empty list for a missing one."""
    if isinstance(column, pl.Series):
        return None
    types = set(map(type, column))
    if not types <= {list, tuple, NoneType}:
        return None
    return [cell or () for cell in column] if NoneType in types else column


def _series_if_quicker(feature: Feature, column: Column) -> Column:
    if not feature.brackets:
        return scalars.series_if_long(column)
    # Text in brackets is read in Python.
    return column.to_list() if isinstance(column, pl.Series) and column.dtype == pl.String else column


def _lengths(lists: Sequence[Sequence[Any]]) -> Int64Array:
    return np.fromiter(map(len, lists), np.int64, len(lists))


def _count_values(feature: Feature, column: Column) -> Int64Array:
    """Return how many values each cell holds, before `max_length` cuts them."""
    if isinstance(column, pl.Series):
        if scalars.is_long(column) and column.dtype == pl.String and feature.split:
            separators = column.str.count_matches(feature.split, literal=True).fill_null(0).to_numpy()
            has_text = column.str.len_bytes().fill_null(0).to_numpy() > 0
            return np.where(has_text, separators.astype(np.int64) + 1, 0)
        if column.dtype in (pl.List, pl.Array) and len(column) < _WORTH_A_QUERY:
            cells = (column[row] for row in range(len(column)))  # each is a Series, so no value is copied
            return np.array([0 if cell is None else len(cell) for cell in cells], np.int64)
        if column.dtype in (pl.List, pl.Array):
            lengths = column.list.len() if column.dtype == pl.List else column.arr.len()
            return lengths.fill_null(0).to_numpy().astype(np.int64)
        column = column.to_list()
    return np.array(scalars.read_each(partial(_count_in_cell, feature), column, feature.column or ""), np.int64)


def _count_in_cell(feature: Feature, cell: Any) -> int:
    if isinstance(cell, scalars.LIST_TYPES):
        return len(np.atleast_1d(cell) if isinstance(cell, np.ndarray) else cell)
    text = cell if type(cell) is str else to_text(cell)
    if not text:
        return 0
    if feature.brackets and brackets.inside(text) is not None:
        return len(_cell_items(feature, text))
    return text.count(feature.split) + 1 if feature.split else 1


def _kept_lengths(feature: Feature, lengths: Int64Array) -> Int32Array:
    if feature.max_length is not None:
        lengths = np.minimum(lengths, feature.max_length)
    elif lengths.max(initial=0) > MAX_LIST_LENGTH:
        raise LimitError(
            f"Column {quote(feature.column)} has a list of {lengths.max():,} values; "
            f"the limit is {MAX_LIST_LENGTH:,}. Give the slot a max_length."
        )
    if feature.pooling != "none":
        lengths = np.maximum(lengths, 1)
    return lengths.astype(np.int32)


def _flatten(feature: Feature, rows: Sequence[Sequence[Any]], count: int) -> Column:
    """Return the `count` values that the rows keep, end to end."""
    if feature.max_length is not None:
        rows = [row[-feature.max_length :] for row in rows]
    if feature.pooling != "none" and not all(rows):
        rows = [row or [None] for row in rows]
    if count >= _BLOCK_VALUES and polars_is_usable():
        step = max(1, len(rows) * _BLOCK_VALUES // count)
        with suppress(TypeError, OverflowError, UnicodeEncodeError):
            return _as_series(rows, step)
    return reduce(iadd, rows, [])


def _as_series(rows: Sequence[Sequence[Any]], step: int) -> pl.Series:
    """Copy the values into polars, `step` rows at a time. Raise `TypeError` unless all are text, or all integers."""
    first = next((value for value in chain.from_iterable(rows) if value is not None), "")
    blocks = []
    for start in range(0, len(rows), step):
        # polars takes the type from the first value, and then refuses any other, except a boolean among integers.
        values = reduce(iadd, rows[start : start + step], [0 if type(first) is int else ""])
        if type(first) is int and not {int, NoneType}.issuperset(map(type, values)):
            raise TypeError("The values are of several types.")
        blocks.append(pl.Series(values=values, dtype=pl.Int64 if type(first) is int else pl.String).slice(1))
    return pl.concat(blocks)


def _cell_texts(feature: Feature, rule: Callable[[Any], str], cell: Any) -> list[str]:
    items = _cell_items(feature, cell)
    if feature.max_length is not None:
        items = items[-feature.max_length :]
    if not items and feature.pooling != "none":
        return [""]
    return list(map(rule, items))


def _cell_items(feature: Feature, cell: Any) -> Sequence[Any]:
    if isinstance(cell, scalars.LIST_TYPES):
        return _array_items(np.atleast_1d(cell)) if isinstance(cell, np.ndarray) else cell
    text = to_text(cell)
    if not text:
        return []
    listed = brackets.items(text) if feature.brackets else None
    if listed is not None:
        return listed
    return _split(text, feature.split) if feature.split else [cell]


def _array_items(array: np.ndarray) -> list[Any]:
    return list(array) if array.dtype.kind in "mM" else array.tolist()  # tolist turns nanoseconds into integers


def _split(text: str, separator: str) -> list[str]:
    """Return the last `MAX_LIST_LENGTH` pieces of a text, without making the others."""
    dropped = text.count(separator) + 1 - MAX_LIST_LENGTH if len(text) >= MAX_LIST_LENGTH else 0
    if dropped > 0:
        # Not rsplit, which cuts "aaa" at another "aa" than split does.
        last_dropped = next(islice(re.finditer(re.escape(separator), text), dropped - 1, None))
        text = text[last_dropped.end() :]
    return text.split(separator)
