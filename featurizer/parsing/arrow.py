"""An Arrow array to a column that the rules can read.

Most arrays become a polars Series, without a copy. But polars would change the meaning of some types: it drops the
mark of a UUID, makes a date64 a datetime, and loses nanoseconds on the way to Python. Those become Python values
here. So does every array in a forked process, where polars cannot be used.
"""

import datetime
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...common.errors import InputError, quote
from ..forking import polars_is_usable
from .nested import prefixes
from .text import NanosecondDatetime, NanosecondTime

_PERIOD = b"pandas.period"
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_PLAIN = (*_TEXTS, pa.bool_(), pa.null(), pa.date32())
LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
LIST_VIEW_TYPES = (pa.ListViewType, pa.LargeListViewType)
_CONVERSION_ERRORS = (
    pa.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    ValueError,
    TypeError,  # a map whose keys are lists
    OverflowError,
)


def from_arrow(name: str, array: Any, field: Any = None) -> Sequence[Any] | pl.Series:
    """Convert an Array or a ChunkedArray. `field` is its entry in the schema of its table, if it has one."""
    field = field or pa.field("", array.type)
    try:
        if polars_is_usable() and polars_keeps_meaning(field):
            return pl.Series(array)
        chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        return [cell for chunk in chunks for cell in _to_python(chunk, field)]
    except _CONVERSION_ERRORS as error:
        raise InputError(f"Column {quote(name)} cannot be read: {str(error).splitlines()[0]}") from None


def from_pandas(name: str, series: Any) -> Sequence[Any] | pl.Series:
    try:
        array = pa.array(series)
    except (pa.ArrowException, TypeError, ValueError):  # a type that Arrow lacks, such as a sparse column's
        return series.tolist()
    return from_arrow(name, array)


def from_polars(name: str, series: pl.Series) -> Sequence[Any] | pl.Series:
    """Convert a Series whose values `to_list` would change."""
    return from_arrow(name, pa.chunked_array(series), pa.schema(pl.Schema({name: series.dtype})).field(0))


def into_structs(array: Any, path: str) -> tuple[Any, str]:
    """Follow a dotted path as far as it leads through structs. Return the array there, and the rest of the path."""
    while path and isinstance(array.type, pa.StructType):
        names = [field.name for field in array.type]
        key = next((key for key in (path, *prefixes(path)) if key in names), None)
        if key is None:
            break
        array = array.flatten()[names.index(key)]  # unlike `field`, this makes the field null where the struct is
        path = path[len(key) + 1 :]
    return array, path


def polars_keeps_meaning(field: Any) -> bool:
    """Return whether a field's values come out of a polars Series as they went in."""
    arrow_type = field.type
    if pa.types.is_integer(arrow_type):
        return _period_frequency(field) is None
    if isinstance(arrow_type, LIST_TYPES) and not isinstance(arrow_type, pa.MapType):
        return polars_keeps_meaning(arrow_type.value_field)
    if isinstance(arrow_type, pa.DictionaryType):
        return arrow_type.value_type in _TEXTS
    return arrow_type in _PLAIN or pa.types.is_floating(arrow_type)


def _to_python(array: Any, field: Any) -> list[Any]:
    arrow_type = array.type
    frequency = _period_frequency(field)
    if frequency is not None:
        return _periods(array, frequency)
    if isinstance(arrow_type, pa.MapType):
        return [None if pairs is None else dict(pairs) for pairs in array.to_pylist()]
    if isinstance(arrow_type, pa.StructType) and arrow_type.num_fields:
        names = [child.name for child in arrow_type]
        children = zip(*map(_to_python, array.flatten(), arrow_type), strict=True)
        objects = (dict(zip(names, values, strict=True)) for values in children)
        return [each if valid else None for each, valid in zip(objects, array.is_valid().to_pylist(), strict=True)]
    if isinstance(arrow_type, (*LIST_TYPES, *LIST_VIEW_TYPES)):
        items = _to_python(array.flatten(), arrow_type.value_field)
        ends = np.cumsum(array.value_lengths().fill_null(0).to_numpy()).tolist()
        return [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    if isinstance(arrow_type, pa.DictionaryType):
        entries = _to_python(array.dictionary, pa.field("", arrow_type.value_type))
        return [None if index is None else entries[index] for index in array.indices.to_pylist()]
    if isinstance(arrow_type, pa.TimestampType):
        return _datetimes(array)
    if arrow_type == pa.time64("ns"):
        moments = _datetimes(array.view(pa.timestamp("ns")))
        return [moment and NanosecondTime.of(moment.time(), getattr(moment, "nanosecond", 0)) for moment in moments]
    if pa.types.is_interval(arrow_type):  # its values are tuples, which would pass for lists
        raise ValueError("it holds intervals. Save it as text or as a number.")
    return array.to_pylist()


def _datetimes(array: Any) -> list[Any]:
    """pyarrow's own conversion is slow, and needs pandas for nanoseconds."""
    counts = array.view(pa.int64()).fill_null(np.iinfo(np.int64).min).to_numpy()  # the least integer is NumPy's NaT
    exact = counts.view(f"M8[{array.type.unit}]")
    moments = exact.astype("M8[us]").tolist()
    if int in set(map(type, moments)):  # which NumPy gives for what Python cannot hold
        raise ValueError("it has a time outside the years 1 to 9999.")
    if array.type.tz:
        moments = [moment and moment.replace(tzinfo=datetime.UTC) for moment in moments]
    if array.type.unit == "ns":
        for row in np.flatnonzero((counts % 1000 != 0) & ~np.isnat(exact)).tolist():
            moments[row] = NanosecondDatetime.of(moments[row], int(counts[row] % 1000))
    return moments


def _period_frequency(field: Any) -> str | None:
    """Return the frequency of a column of pandas periods, or None for any other column.

    Until pandas has registered the type, Arrow shows such a column as integers, with a mark in the field's metadata.
    """
    if isinstance(field.type, pa.ExtensionType) and field.type.extension_name == _PERIOD.decode():
        return field.type.freq
    metadata = field.metadata
    if metadata and metadata.get(b"ARROW:extension:name") == _PERIOD:
        return json.loads(metadata.get(b"ARROW:extension:metadata", b"")).get("freq")
    return None


def _periods(array: Any, frequency: str) -> list[Any]:
    try:
        import pandas
    except ImportError:
        raise ValueError("it holds pandas periods. Install pandas, or save the column as text.") from None

    @cache
    def period(ordinal: int | None) -> Any:
        return None if ordinal is None else pandas.Period(ordinal=ordinal, freq=frequency)

    ordinals = array.storage if isinstance(array, pa.ExtensionArray) else array
    return list(map(period, ordinals.to_pylist()))
