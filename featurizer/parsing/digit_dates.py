"""Dates that are written as digits alone, such as 20240101 or 202401011230.

Each is also a Unix time, but not one that a log has: before 1977, or after 2032. One number among others may fit by
chance, in a column of seconds that starts at 0. So a column is read as dates only if at least half of it fits.
"""

from typing import NamedTuple

import numpy as np

from ...common.arrays import Float64Array


class _Spelling(NamedTuple):
    """The numbers from `least` to below `limit`. `(number + century) * scale` is YYYYMMDDhhmmss."""

    least: int
    limit: int
    scale: int
    century: int = 0


_SPELLINGS = (
    _Spelling(1970_00_00, 2100_00_00, 10**6),
    _Spelling(10_00_00_00, 40_00_00_00, 10**4, century=2000_00_00_00),  # YYMMDDhh
    _Spelling(2000_00_00_00, 2100_00_00_00, 10**4),
    _Spelling(2000_00_00_00_00, 2100_00_00_00_00, 10**2),
    _Spelling(2000_00_00_00_00_00, 2100_00_00_00_00_00, 1),
)


def as_digit_dates(numbers: Float64Array) -> Float64Array | None:
    """Return Unix seconds, with NaN for a number that is no date. Return None if these are not dates.

    >>> as_digit_dates(np.array([20240101.0, 20240230.0])).tolist()
    [1704067200.0, nan]
    >>> as_digit_dates(np.array([1704067200.0])) is None
    True
    """
    if not len(numbers):
        return None
    middle = (len(numbers) - 1) // 2
    median = float(np.partition(numbers, middle)[middle])
    readings = [_read(numbers, each) for each in _SPELLINGS if each.least <= median < each.limit]
    best = min(readings, key=_misfits, default=None)
    return best if best is not None and 2 * _misfits(best) <= len(numbers) else None


def _misfits(seconds: Float64Array) -> int:
    return int(np.isnan(seconds).sum())


def _read(numbers: Float64Array, spelling: _Spelling) -> Float64Array:
    fits = (numbers >= spelling.least) & (numbers < spelling.limit) & (numbers == np.floor(numbers))
    digits = (np.where(fits, numbers, spelling.least).astype(np.int64) + spelling.century) * spelling.scale
    year = digits // 10**10
    month, day, hour, minute, second = (digits // 10**place % 100 for place in (8, 6, 4, 2, 0))
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    fits &= (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)  # 30 February runs into March
    fits &= (hour < 24) & (minute < 60) & (second < 60)
    return np.where(fits, days.astype(np.int64) * 86_400 + hour * 3_600 + minute * 60 + second, np.nan)
