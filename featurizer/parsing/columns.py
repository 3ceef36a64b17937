"""Every accepted form of rows, turned into named columns.

pandas and torch are recognised by their attributes, and pyarrow is imported only when it is needed, so that a
program pays for importing none that it does not use.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...common.errors import CellError, InputError, quote
from ..forking import polars_is_usable
from ..tally import FidTally
from .names import lookalikes
from .nested import ABSENT, prefixes, value_in, with_paths

Column = Sequence[Any] | pl.Series

_BLOCK_ROWS = 2048  # few enough for their cells to stay in the processor's cache
_FEW_CELLS = 1500  # fewer are hashed quicker without polars
_USUAL_DTYPES = frozenset((pl.String, pl.Int64, pl.Float64))  # which need no closer look


class Columns(NamedTuple):
    """The wanted columns that some row has, and the number of rows."""

    by_name: dict[str, Column]
    rows: int


class ColumnPicker:
    """Takes the wanted columns out of rows, and refuses a key that looks like a misspelling of an absent one.

    A wanted column may be a dotted path into nested objects or structs, as `nested.py` explains.
    `known` are all the columns of the spec, none of which is taken for a misspelling.
    `already_read` are columns that every row is known to have, and that the caller has taken out itself.
    """

    def __init__(self, wanted: Iterable[str], known: Iterable[str], already_read: Iterable[str] = ()) -> None:
        self.wanted = tuple(dict.fromkeys(wanted))
        self._wanted_set = frozenset(self.wanted)
        self._paths = tuple(name for name in self.wanted if prefixes(name))
        known = frozenset(known)
        self._known = known.union(*map(prefixes, known))
        self._already_read = frozenset(already_read)

    def __call__(self, rows: Any, tally: FidTally | None = None) -> Columns:
        """With a `tally`, each Arrow column is measured, and counted there, before it is decoded."""
        if isinstance(rows, list | tuple):
            if self._paths:
                rows = [with_paths(row, self._paths) for row in rows]
            return self._from_uniform_dicts(rows) or self._from_any_dicts(rows)
        if isinstance(rows, Mapping):
            return self._from_table(rows, rows, tally)
        if isinstance(rows, pl.DataFrame):
            by_name = dict(zip(rows.columns, rows.get_columns(), strict=True))
            if by_name.keys() >= self._wanted_set:  # the usual case, in which there is nothing to check
                return Columns({name: _polars_column(name, by_name[name]) for name in self.wanted}, rows.height)
            return self._from_table(by_name, by_name, tally)
        if hasattr(type(rows), "iloc") and hasattr(rows, "columns"):  # pandas
            return self._from_table(rows.columns.tolist(), rows, tally)
        if hasattr(type(rows), "column_names"):  # pyarrow
            return self._from_table(rows.column_names, rows, tally)
        if hasattr(rows, "__arrow_c_stream__"):
            import pyarrow

            try:
                table = pyarrow.table(rows)
            except pyarrow.ArrowException as error:
                raise InputError(f"This table cannot be read: {str(error).splitlines()[0]}") from None
            return self(table, tally)
        raise InputError(
            f"Rows cannot be a {type(rows).__name__}. "
            "Give a list of dicts, a dict of columns, or a pandas, polars or Arrow table."
        )

    def _from_uniform_dicts(self, rows: Sequence[Any]) -> Columns | None:
        """The quick way, for dicts that all have the same wanted columns. Return None for other rows."""
        if not rows or not {dict}.issuperset(map(type, rows)):
            return None
        names = [name for name in self.wanted if name in rows[0]]
        if len(names) < len(self.wanted) and not self._others_are_absent(rows, names):
            return None
        if not names:
            return Columns({}, len(rows))
        keys = names + names[:1]  # with at least two keys, itemgetter always returns a tuple
        try:
            cells = list(chain.from_iterable(map(_item_getter(rows[0], keys), rows)))
        except KeyError:
            return None
        return Columns({name: cells[position :: len(keys)] for position, name in enumerate(names)}, len(rows))

    def _others_are_absent(self, rows: Sequence[Any], names: list[str]) -> bool:
        """Given that every row has `names`, return whether none has another wanted column, or a misspelling of one."""
        keys = rows[0].keys()
        # If the first row has only keys that every row has, and all rows have as many keys, they have the same ones.
        if not (self._already_read.issuperset(keys - names) and {len(keys)}.issuperset(map(len, rows))):
            keys = set().union(*rows)
        absent = self._wanted_set.difference(names)
        unknown = (key for key in keys if key not in self._known)
        return absent.isdisjoint(keys) and all(absent.isdisjoint(lookalikes(key, self.wanted)) for key in unknown)

    def _from_any_dicts(self, rows: Sequence[Any]) -> Columns:
        for number, row in enumerate(rows):
            if not isinstance(row, dict | Mapping):
                raise InputError(f"row {number} is {quote(row)}. Each row should map column names to values.")
        keys = set().union(*rows)
        for key in keys - self._known:
            for column in lookalikes(key, self.wanted):
                for number, row in enumerate(rows):
                    if key in row and column not in row:
                        raise CellError(number, column, _misspelt(key))
        return Columns({name: [row.get(name) for row in rows] for name in self.wanted if name in keys}, len(rows))

    def _from_table(self, names: Collection[Any], table: Any, tally: FidTally | None) -> Columns:
        if not names:
            return Columns({}, 0)
        columns = {name: table_column(table, name, tally) for name in self.wanted if name in names}
        for path in self._paths:
            for holder in prefixes(path):
                if path not in columns and holder in names:
                    nested = _nested_column(table, holder, path, tally)
                    if nested is not None:
                        columns[path] = nested
        if len(columns) < len(self.wanted):
            for key in set(names) - self._known:
                for column in lookalikes(key, self.wanted):
                    if column not in columns:
                        raise InputError(f"column {quote(column)}: {_misspelt(key)}")
        if not columns:
            return Columns({}, len(table_column(table, next(iter(names)), tally)))
        first = next(iter(columns))
        rows = len(columns[first])
        for name, column in columns.items():
            if len(column) != rows:
                raise InputError(f"Column {quote(name)} has {len(column)} values, but {quote(first)} has {rows}.")
        return Columns(columns, rows)


def _misspelt(key: Any) -> str:
    return f"absent, but there is a {quote(key)}. Rename that, or give this column as null if both are meant."


def texts_by_row(rows: Any, names: Sequence[str]) -> list[str] | pl.Series | None:
    """The quickest way to read a list of dicts: return the named cells, row after row.

    Return None unless every row has all the names, and each of those cells is a text or None.
    """
    if type(rows) is not list or not rows or len(names) < 2 or not {dict}.issuperset(map(type, rows)):
        return None
    with suppress(KeyError, TypeError, UnicodeEncodeError):
        get_cells = _item_getter(rows[0], names) if len(rows) > 8 else itemgetter(*names)
        if not {str, NoneType}.issuperset(map(type, get_cells(rows[0]))):
            return None
        if len(rows) * len(names) < _FEW_CELLS or not polars_is_usable():
            cells = ["" if cell is None else cell for cell in chain.from_iterable(map(get_cells, rows))]
            "".join(cells)  # raises TypeError unless all are text, and is the quickest way to learn that
            return cells
        blocks = []
        for start in range(0, len(rows), _BLOCK_ROWS):
            cells = list(chain.from_iterable(map(get_cells, rows[start : start + _BLOCK_ROWS])))
            cells.insert(0, "")  # polars takes the type from the first cell, and then refuses any other type
            blocks.append(pl.Series(values=cells, dtype=pl.String).slice(1))
        return pl.concat(blocks)
    return None


def _item_getter(first_row: dict[str, Any], names: Sequence[str]) -> Any:
    """Look keys up by the first row's own strings. Rows mostly share those, and a dict compares by identity first."""
    own_keys = {key: key for key in first_row}
    return itemgetter(*(own_keys[name] for name in names))


def table_column(table: Any, name: str, tally: FidTally | None = None) -> Column:
    """Return one column of a dict, or of a pandas, polars or Arrow table."""
    if type(table) is not dict and hasattr(type(table), "column_names"):  # pyarrow
        return _arrow_column(name, table[name], table.field(name), tally)
    return as_column(name, table[name], tally)


def _nested_column(table: Any, holder: str, path: str, tally: FidTally | None) -> Column | None:
    """Return the values at a path that starts with the column `holder`, or None if no row has one."""
    column = table[holder]
    if isinstance(column, pl.Series):
        column = column.to_arrow() if polars_is_usable() else column.to_list()
    rest = path[len(holder) + 1 :]
    if hasattr(type(column), "to_pylist"):
        from .arrow import into_structs

        column, rest = into_structs(column, rest)
        if not rest:
            return as_column(path, column, tally)
    cells = as_column(holder, column, tally)
    values = [value_in(cell, rest) for cell in (cells.to_list() if isinstance(cells, pl.Series) else cells)]
    if all(value is ABSENT for value in values):
        return None
    return [None if value is ABSENT else value for value in values]


def as_column(name: str, values: Any, tally: FidTally | None = None) -> Column:
    """Return any one-dimensional container of values as a Series, or as a sequence of Python values."""
    if isinstance(values, pl.Series):
        return _polars_column(name, values)
    if isinstance(values, list | tuple | range):
        return values
    # Attributes are looked up on the class, since a pandas Series searches its index for a name that it lacks.
    container = type(values)
    if hasattr(container, "detach"):  # torch
        values = values.detach().cpu().numpy()
    if isinstance(values, np.ndarray) and values.ndim:
        return _numpy_column(values)
    if hasattr(container, "iloc") and values.ndim == 1:
        return _pandas_column(name, values)
    if hasattr(container, "type") and hasattr(container, "to_pylist"):
        return _arrow_column(name, values, None, tally)
    raise InputError(
        f"Column {quote(name)} is a {container.__name__}, not a list of values. To give one row, put it in a list."
    )


def _polars_column(name: str, series: pl.Series) -> Column:
    dtype = series.dtype
    if type(dtype) not in _USUAL_DTYPES and _needs_arrow(dtype):
        from .arrow import from_polars

        return from_polars(name, series)
    return series if polars_is_usable() else series.to_list()


def _needs_arrow(dtype: Any) -> bool:
    """Return whether `to_list` could lose something of this type: nanoseconds, or that it holds periods."""
    while isinstance(dtype, pl.List | pl.Array):
        dtype = dtype.inner
    return isinstance(dtype, pl.Datetime | pl.Time | pl.BaseExtension)


def _numpy_column(array: np.ndarray) -> Column:
    if array.dtype.kind in "mM":
        return list(array)  # tolist would turn nanoseconds into integers
    is_numeric = array.dtype.kind in "iub" or array.dtype.char in "fd"
    if is_numeric and array.ndim == 1 and array.dtype.isnative and polars_is_usable():
        return pl.Series(array)
    return array.tolist()


def _pandas_column(name: str, series: Any) -> Column:
    from .arrow import from_pandas

    # These can mix types, which Arrow would coerce or refuse.
    if series.dtype == object or series.dtype == "category":
        return series.tolist()
    return from_pandas(name, series)


def _arrow_column(name: str, array: Any, field: Any, tally: FidTally | None) -> Column:
    from .arrow import from_arrow
    from .arrow_size import count_decoded_values

    if tally is not None:
        count_decoded_values(array, tally)
    return from_arrow(name, array, field)
