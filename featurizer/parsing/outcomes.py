"""The columns that are not features: labels, weights, times and groups."""

import datetime
import math
import re
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
import polars as pl

from ...common.arrays import BoolArray, Float32Array, Float64Array, UInt64Array
from ...common.errors import CellError, quote
from ..fids.hashing import hash_column
from ..spec.tasks import Comparison, Target
from .columns import Column
from .digit_dates import as_digit_dates
from .scalars import numbers, read_each
from .text import to_number, to_text

MAX_WEIGHT = 1e9
MAX_LABEL = 1e12  # the size of the largest value that a task with the loss "mse" may have
UNIX = "unix"  # the time_format under which a number is never a date

_LABEL_HELP = (
    "Write 0 or 1, -1 or 1, true or false, or yes or no. Or say what counts as a click with --positive (in a spec, "
    'a task\'s positive), such as ">=4" or buy,cart. To predict the number itself, give the task loss = "mse".'
)
_NO_LABEL_WORDS = frozenset(("na", "n/a", "null", "none", "\\n"))  # as R, SQL, Python and Hive write a missing number
_TIME_HELP = "If its day and month could be swapped, or it is spelt another way, give the spec a time_format."
_LABEL_WORDS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
_ZERO_FRACTION = re.compile(r"^(-?[0-9]+)\.0+$")
_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y")
_WORDY_DATES = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
TIME_FORMATS = [date + clock for date in (*_DATES, *_WORDY_DATES) for clock in _CLOCKS]
# A time's size tells its unit: as seconds, 1e11 would be in the year 5138, and as milliseconds it is in 1973.
_UNIT_FROM = np.array([1e11, 1e14, 1e17])
_UNITS = np.array([1, 1e3, 1e6, 1e9])


def labels(column: Column, name: str) -> Float32Array:
    """Return 0 or 1 for each cell.

    >>> labels(["yes", "FALSE", -1, 1.0], "click").tolist()
    [1.0, 0.0, 0.0, 1.0]
    """
    return task_labels(column, Target(name, name))


def task_labels(
    column: Column, target: Target, decimal: str | None = None, may_be_missing: bool = False
) -> Float32Array:
    """Return a task's label for each cell: 0 or 1, or the number for the loss "mse". A missing label is NaN.

    >>> task_labels([5, "3.5", None], Target("liked", "rating", positive=">=4"), may_be_missing=True).tolist()
    [1.0, 0.0, nan]
    >>> task_labels(["view", " Buy"], Target("bought", "event", positive=("buy", "cart"))).tolist()
    [0.0, 1.0]
    """
    name = target.column
    if isinstance(target.positive, tuple):
        words = frozenset(map(_word, target.positive))
        values = np.array(read_each(partial(_is_among, words), column, name), np.float64)
        good = ~np.isnan(values)
        expected = "a label. Give each row one."
    elif target.positive is not None:
        values = numbers(column, name, _label_number, decimal)
        good = np.isfinite(values)
        expected = f"a number, which --positive (a task's positive) {quote(target.positive)} needs."
    elif target.loss == "mse":
        values = numbers(column, name, _label_number, decimal)
        good = np.abs(values) <= MAX_LABEL
        expected = 'a label for loss = "mse". Write a number from -1e12 to 1e12.'
    else:
        values = numbers(column, name, _label)
        good = (values == 0) | (np.abs(values) == 1)
        expected = f"a label. {_LABEL_HELP}"
    _require(good | np.isnan(values) if may_be_missing else good, column, name, expected)
    if target.loss == "mse":
        return values.astype(np.float32)
    comparison = Comparison.parse(target.positive) if isinstance(target.positive, str) else None
    positive = comparison.holds(values) if comparison else values > 0
    return (np.where(good, positive, np.nan) if may_be_missing else positive).astype(np.float32)


def weights(column: Column, name: str, decimal: str | None = None) -> Float32Array:
    """Return each example's weight, from 0 to `MAX_WEIGHT`."""
    values = numbers(column, name, decimal=decimal)
    _require((values >= 0) & (values <= MAX_WEIGHT), column, name, "a weight. Write a number from 0 to 1e9.")
    return values.astype(np.float32)


def times(column: Column, name: str, time_format: str | None = None) -> Float64Array:
    """Return Unix seconds. A date and time without a zone is in UTC.

    >>> times([1362062307, 1362062307000, "2013-02-28 14:38:27"], "at").tolist()
    [1362062307.0, 1362062307.0, 1362062307.0]
    >>> times([20130228], "at").tolist(), times([20130228], "at", "unix").tolist()
    ([1362009600.0], [20130228.0])
    """
    if time_format in (None, UNIX):
        values = numbers(column, name, _time)
        dates = None if time_format == UNIX else as_digit_dates(values)
        if dates is None:
            values = values / _UNITS[np.searchsorted(_UNIT_FROM, values, side="right")]
            expected = f"a time, from 1970 on, that is beyond doubt. {_TIME_HELP}"
        else:
            values = dates
            expected = f'a date, as the others are. If they count seconds, give the spec time_format = "{UNIX}".'
    else:
        values = np.array(read_each(partial(_time, time_format=time_format), column, name), np.float64)
        expected = f"a time like {quote(time_format)}."
    _require((values >= 0) & (values < math.inf), column, name, expected)
    return values


def groups(column: Column, name: str) -> UInt64Array:
    """Return a hash of each row's group."""
    if isinstance(column, pl.Series) and (column.dtype == pl.String or column.dtype.is_integer()):
        texts = column.cast(pl.String).fill_null("")
        present = (texts != "").to_numpy()
    else:
        texts = read_each(to_text, column, name)
        present = np.fromiter(map(bool, texts), bool, len(texts))
    _require(present, column, name, "a group. Give each row one.")
    return hash_column(texts)


def _label(cell: Any) -> float:
    if isinstance(cell, str) and cell.strip().lower() in _LABEL_WORDS:
        return _LABEL_WORDS[cell.strip().lower()]
    return _label_number(cell)


def _label_number(cell: Any, decimal: str | None = None) -> float:
    """Return a cell's number, or NaN if it is missing. What is no number gives infinity, which no task accepts."""
    try:
        return to_number(cell, decimal)
    except ValueError:
        return math.nan if isinstance(cell, str) and cell.strip().lower() in _NO_LABEL_WORDS else math.inf


def _word(cell: Any) -> str:
    """Return the form in which words are compared: without case, outer spaces or a last dot, and 4.0 as 4."""
    text = to_text(cell).strip().casefold()
    text = text.removesuffix(".") or text
    return _ZERO_FRACTION.sub(r"\1", text)


def _is_among(words: frozenset[str], cell: Any) -> float:
    word = _word(cell)
    return float(word in words) if word else math.nan


def _number_or_nan(cell: Any) -> float:
    try:
        return to_number(cell)
    except ValueError:
        return math.nan


def _time(cell: Any, time_format: str | None = None) -> float:
    """Return a cell's number as it stands, or its date in Unix seconds, or NaN."""
    if time_format is None:
        number = _number_or_nan(cell)
        if not math.isnan(number):
            return number
    try:
        text = to_text(cell).strip()
        if time_format is None or isinstance(cell, datetime.date | np.datetime64):
            moment = _unambiguous_datetime(text)
        else:
            moment = datetime.datetime.strptime(text, time_format)
    except ValueError:
        return math.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def _unambiguous_datetime(text: str) -> datetime.datetime:
    """Parse an ISO date, or one in another usual spelling if all the formats that fit it agree."""
    with suppress(ValueError):
        return datetime.datetime.fromisoformat(text)
    readings = set()
    for spelling in _formats_with(re.sub(r"\w", "", text[:64])):
        with suppress(ValueError):
            readings.add(datetime.datetime.strptime(text, spelling))
    if len(readings) != 1:
        raise ValueError(f"{text} has {len(readings)} readings")
    return readings.pop()


@lru_cache(maxsize=64)
def _formats_with(punctuation: str) -> list[str]:
    """Return the formats that have this punctuation.

    Two-digit years are left out, because one cell such as 23/11/14 does not show which end the year is at.
    """
    return [text for text in TIME_FORMATS if re.sub("%.", "", text) == punctuation and "%y" not in text]


def _require(good: BoolArray, column: Column, name: str, expected: str) -> None:
    """Raise for the first cell that is not good, saying that it is not `expected`."""
    if not good.all():
        row = int(good.argmin())
        cell = column[row]
        raise CellError(row, name, f"{'an empty cell' if cell is None else quote(cell)} is not {expected}")
