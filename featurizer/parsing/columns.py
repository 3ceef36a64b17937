"""Every accepted form of rows, turned into named columns."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from ...common.errors import CellError, InputError, quote
from ..tally import FidTally

Column = Sequence[Any] | pl.Series

_BLOCK_ROWS = 2048
_FEW_CELLS = 1500


class Columns(NamedTuple):
    """The wanted columns that some row has."""

    by_name: dict[str, Column]
    rows: int


def plain_name(name: str) -> str:
    """Return a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


class ColumnPicker:
    """Takes the wanted columns out of rows, and refuses a key that looks like a misspelling of an absent one."""

    def __init__(self, wanted: Iterable[str], known: Iterable[str], read: Iterable[str] = ()) -> None:
        """`read` are columns that every row is known to have."""
        self.wanted, self._read = tuple(dict.fromkeys(wanted)), frozenset(read)
        self._wanted, self._known = frozenset(self.wanted), frozenset(known)

    def __call__(self, rows: Any, tally: FidTally | None = None) -> Columns:
        if isinstance(rows, list | tuple):
            return self._from_dicts(rows)
        if isinstance(rows, Mapping):
            return self._from_columns(rows, rows, tally)
        if isinstance(rows, pl.DataFrame):
            every = dict(zip(rows.columns, rows.get_columns(), strict=True))
            if every.keys() >= self._wanted or (every and self._known.issuperset(every)):
                return Columns({name: every[name] for name in self.wanted if name in every}, rows.height)
            return self._from_columns(every, every, tally)
        if hasattr(type(rows), "iloc") and hasattr(rows, "columns"):  # pandas
            return self._from_columns(rows.columns.tolist(), rows, tally)
        if hasattr(type(rows), "column_names"):  # pyarrow, whose other columns are left alone
            return self._from_columns(rows.column_names, rows, tally)
        if hasattr(rows, "__arrow_c_stream__"):
            return self(_from_arrow(rows, pl.DataFrame))
        raise InputError(
            f"Rows cannot be a {type(rows).__name__}. "
            "Give a list of dicts, a dict of columns, or a pandas, polars or Arrow table."
        )

    def _from_dicts(self, rows: Sequence[Any]) -> Columns:
        if rows and {dict}.issuperset(map(type, rows)):
            names = [name for name in self.wanted if name in rows[0]]
            if len(names) == len(self.wanted) or self._have_only(rows, names):
                with suppress(KeyError):
                    # With a second key the result is a tuple.
                    cells = list(chain.from_iterable(map(_getter(rows[0], names + names[:1]), rows))) if names else []
                    return Columns({name: cells[at :: len(names) + 1] for at, name in enumerate(names)}, len(rows))
        for number, row in enumerate(rows):
            if not isinstance(row, dict | Mapping):
                raise InputError(f"row {number} is {quote(row)}. Each row should map column names to values.")
        keys = set().union(*rows)
        for key in keys - self._known:
            for column in _lookalikes(key, self.wanted):
                for number, row in enumerate(rows):
                    if key in row and column not in row:
                        raise CellError(number, column, _misspelt(key))
        return Columns({name: [row.get(name) for row in rows] for name in self.wanted if name in keys}, len(rows))

    def _have_only(self, rows: Sequence[Any], names: list[str]) -> bool:
        """Whether rows that all have these wanted columns have no other, nor a key that looks like another."""
        keys = rows[0].keys()
        if not (self._read.issuperset(keys - names) and {len(keys)}.issuperset(map(len, rows))):
            keys = set().union(*rows)
        absent = self._wanted.difference(names)
        unknown = (key for key in keys if key not in self._known)
        return absent.isdisjoint(keys) and all(absent.isdisjoint(_lookalikes(key, self.wanted)) for key in unknown)

    def _from_columns(self, keys: Collection[Any], table: Any, tally: FidTally | None) -> Columns:
        if not keys:
            return Columns({}, 0)
        columns = {name: as_column(name, table[name], tally) for name in self.wanted if name in keys}
        if len(columns) < len(self.wanted):
            for key in set(keys) - self._known:
                for column in _lookalikes(key, self.wanted):
                    if column not in columns:
                        raise InputError(f"column {quote(column)}: {_misspelt(key)}")
        first = next(iter(columns or keys))
        rows = len(columns[first] if columns else as_column(first, table[first], tally))
        for name, column in columns.items():
            if len(column) != rows:
                raise InputError(f"Column {quote(name)} has {len(column)} values, but {quote(first)} has {rows}.")
        return Columns(columns, rows)


def texts_by_row(rows: Any, names: Sequence[str]) -> list[str] | pl.Series | None:
    """Return the cells of dicts row after row, if each has all these columns, and they hold only texts and None."""
    if type(rows) is not list or not rows or len(names) < 2 or not {dict}.issuperset(map(type, rows)):
        return None
    with suppress(KeyError, TypeError, UnicodeEncodeError):
        whole_row = _getter(rows[0], names) if len(rows) > 8 else itemgetter(*names)
        if not {str, NoneType}.issuperset(map(type, whole_row(rows[0]))):
            return None
        blocks = []
        for start in range(0, len(rows), _BLOCK_ROWS):  # so that the cells are still in the processor's cache
            cells = list(chain.from_iterable(map(whole_row, rows[start : start + _BLOCK_ROWS])))
            if len(rows) * len(names) < _FEW_CELLS:
                cells = ["" if cell is None else cell for cell in cells]
                "".join(cells)  # the quickest way to learn that all are text
                return cells
            cells.insert(0, "")  # polars goes by the first cell, and then refuses any of another type
            blocks.append(pl.Series(values=cells, dtype=pl.String).slice(1))
        return pl.concat(blocks)


def _getter(row: dict[str, Any], names: Sequence[str]) -> Any:
    """Rows mostly have their keys in common, and a dict finds a key sooner if given the very same object."""
    return itemgetter(*map({key: key for key in row}.__getitem__, names))


def as_column(name: str, values: Any, tally: FidTally | None = None) -> Column:
    kind = type(values)  # asked in place of the values, since a table's column is slow to say that it lacks a name
    values = values.detach().cpu().numpy() if hasattr(kind, "detach") else values  # torch
    if isinstance(values, list | tuple | range | pl.Series):
        return values
    if isinstance(values, np.ndarray) and values.ndim:
        if values.dtype.kind in "iub" or values.dtype.char in "fd":
            return pl.Series(values) if values.ndim == 1 and values.dtype.isnative else values.tolist()
        return list(values) if values.dtype.kind in "mM" else values.tolist()
    if hasattr(kind, "iloc") and values.ndim == 1:
        if getattr(values.dtype, "storage", None) == "pyarrow":
            return _from_arrow(cast(Any, values).array.__arrow_array__(), pl.Series)
        # An object column can mix types, which Arrow would coerce or refuse.
        mixed = values.dtype == object or values.dtype == "category"
        return values.tolist() if mixed else _from_arrow(values, pl.Series)
    if hasattr(values, "type") and hasattr(values, "to_pylist"):
        if tally is not None:
            from .arrow_size import count_decoded_values  # only Arrow input pays for importing pyarrow

            count_decoded_values(values, tally)
        return _from_arrow(values, pl.Series)
    raise InputError(
        f"Column {quote(name)} is a {type(values).__name__}, not a list of values. To give one row, put it in a list."
    )


def _from_arrow(data: Any, convert: Any) -> Any:
    try:
        return convert(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"This table cannot be read: {str(error).splitlines()[0]}") from None


def _misspelt(key: Any) -> str:
    return f"absent, but there is a {quote(key)}. Rename that, or give this column as null if both are meant."


def _lookalikes(key: Any, columns: tuple[str, ...]) -> tuple[str, ...]:
    return _similar_names(str(key)[:300], columns)


@lru_cache(maxsize=4096)
def _similar_names(key: str, columns: tuple[str, ...]) -> tuple[str, ...]:
    """Names that differ in their digits, as C1 and C11 do, are different columns and not slips."""
    plain = plain_name(key)
    digits = re.findall(r"\d", plain)
    candidates = {plain_name(column): column for column in columns if re.findall(r"\d", column) == digits}
    return tuple(candidates[name] for name in difflib.get_close_matches(plain, candidates, cutoff=0.9))
