"""One raw value to its text or its number. These rules fix every FID, so they never change."""

import datetime
import math
import re
import sys
import uuid
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any, Self

import numpy as np

from ...common.errors import quote

EXACT_BELOW = 2**53  # from here up, a float cannot hold every whole number
# A number that may have a decimal comma, as 1.234,5 has.
COMMA_NUMBER = re.compile(r"[-+]?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?([eE][-+]?[0-9]+)?")
# A number that may have commas between its thousands, as 1,234.5 has.
COMMA_GROUPS = re.compile(r"[-+]?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?")
# A number that can be read both ways, such as 1,234.
AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
# A number with spaces or apostrophes between its thousands, as 1 234,5 has.
_GROUP_SPACE = re.compile("[ \u00a0\u202f']")
_SPACED_GROUPS = re.compile(rf"[-+]?[1-9][0-9]{{0,2}}({_GROUP_SPACE.pattern}[0-9]{{3}})+([.,][0-9]+)?")
# How programs write a float that may be whole: 7.0, 7. and 1.2345678E7, or 1e+05. An ID in hex such as 1e05 is not one.
SAVED_FLOAT = re.compile(r"-?(?:[0-9]+\.0*|[0-9]\.[0-9]*[eE]\+?[0-9]+|[0-9][eE]\+[0-9]+)")
_MAX_DIGITS = 4_000
_TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0")
_FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0")
_NUMBER_WORDS = {"": math.nan, "true": 1.0, "false": 0.0}


class NanosecondDatetime(datetime.datetime):
    """A datetime that also holds the nanoseconds past its last microsecond, as pandas' Timestamp does."""

    nanosecond = 0

    @classmethod
    def of(cls, moment: datetime.datetime, nanosecond: int) -> Self:
        exact = cls.combine(moment.date(), moment.timetz())
        exact.nanosecond = nanosecond
        return exact


class NanosecondTime(datetime.time):
    """A time of day that also holds the nanoseconds past its last microsecond."""

    nanosecond = 0

    @classmethod
    def of(cls, clock: datetime.time, nanosecond: int) -> Self:
        exact = cls(clock.hour, clock.minute, clock.second, clock.microsecond)
        exact.nanosecond = nanosecond
        return exact


def to_text(value: Any) -> str:
    """Return the text that is hashed for a value in a `text` slot; missing is "".

    >>> [to_text(value) for value in ("007", 42, 42.0, 1.5e-05, True, None, math.nan)]
    ['007', '42', '42', '1.5e-05', 'true', '', '']
    """
    match value:
        case str():
            return str.__str__(value)
        case None:
            return ""
        case bool() | np.bool_():
            return "true" if int(value) else "false"
        case int() | np.integer() if not isinstance(value, np.timedelta64):
            return str(int(value))
        case float() | np.floating():
            return _float_text(float(value))
        case Decimal():
            return str(int(value)) if _is_whole(value) else _float_text(float(value))
        case bytes():
            return _bytes_text(value)
        case np.datetime64():
            return to_text(_from_numpy(value))
        case _ if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values, without importing it
            return ""
        case datetime.datetime():
            return _datetime_text(value)
        case NanosecondTime() if value.nanosecond:
            return f"{value.isoformat('microseconds')}{value.nanosecond:03}"
        case datetime.date() | datetime.time() | uuid.UUID():
            return str(value)
        case _ if type(value).__name__ == "Period":  # pandas
            return str(value)
    raise ValueError(f"a {type(value).__name__} cannot be used here. Give text, a number or a boolean.")


def _bytes_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        advice = " If it is a UUID, give it as uuid.UUID, as Arrow's uuid type, or as text." if len(value) == 16 else ""
        raise ValueError(f"{quote(value)} is not UTF-8 text.{advice}") from None


def _from_numpy(value: np.datetime64) -> Any:
    if value.dtype == "M8[D]":
        return value.item()
    moment: Any = value.astype("M8[us]").item()
    if value.dtype == "M8[ns]" and moment is not None:
        return NanosecondDatetime.of(moment, int(value.astype(np.int64)) % 1000)
    return moment


def _datetime_text(moment: datetime.datetime) -> str:
    """Write no fraction for a whole second, six digits for whole microseconds, and else nine. pandas does the same."""
    nanosecond = getattr(moment, "nanosecond", 0)
    if moment.tzinfo:
        moment = moment.astimezone(datetime.UTC)
    if not nanosecond:
        return str(moment)
    zone = "+00:00" if moment.tzinfo else ""
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}{nanosecond:03}{zone}"


def _float_text(value: float) -> str:
    if math.isnan(value):
        return ""
    if not value.is_integer():
        return repr(value)
    if abs(value) >= EXACT_BELOW:
        raise ValueError(f"{value!r} is a float too large to hold exact digits. Give it as an integer or as text.")
    return str(int(value))


def _is_whole(number: Decimal) -> bool:
    return number.is_finite() and number.adjusted() < _MAX_DIGITS and number == number.to_integral_value()


def without_group_spaces(text: str) -> str:
    """Return a number such as "1 234,5" as "1234,5", and any other text as it is."""
    return _GROUP_SPACE.sub("", text) if _SPACED_GROUPS.fullmatch(text) else text


def _with_decimal_point(value: Any, decimal: str | None) -> str:
    """Return a number's text with a decimal point and no thousands marks. `decimal` is the mark, if it is known."""
    text = without_group_spaces(to_text(value).strip())
    if not isinstance(value, str) or ("," not in text and decimal != ","):
        return text
    if decimal is None and AMBIGUOUS_COMMA.fullmatch(text):
        raise ValueError(
            f'the comma in {quote(text)} may mark decimals or thousands. Set decimal = "," or "." in the spec.'
        )
    if decimal != "." and COMMA_NUMBER.fullmatch(text):
        return text.replace(".", "").replace(",", ".")
    return text.replace(",", "") if decimal != "," and COMMA_GROUPS.fullmatch(text) else text


def to_int_text(value: Any, decimal: str | None = None) -> str:
    """Return the text for an `int` slot, where text is parsed first.

    >>> [to_int_text(value) for value in ("042", "42.0", " +42", 42.0, "")]
    ['42', '42', '42', '42', '']
    """
    text = _with_decimal_point(value, decimal)
    if text.lower() in ("", "nan"):
        return ""
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("nan")
    if "_" in text or not _is_whole(number):
        raise ValueError(f"{quote(value)} is not a whole number. Fix the cell, or make the slot's type text.")
    # Text with a point or an exponent was saved from a float, so its digits are exact only below 2^53.
    return str(int(number)) if text.lstrip("+-").isdigit() else _float_text(float(number))


def to_id_text(value: Any) -> str:
    """Return the text for an `id` slot, which gives a whole number its digits even if it was saved as a float.

    >>> [to_id_text(value) for value in ("7.0", 7.0, "1e+05", "007", "7.5", "guest")]
    ['7', '7', '100000', '007', '7.5', 'guest']
    """
    text = to_text(value)
    if SAVED_FLOAT.fullmatch(text) and float(text).is_integer():
        return _float_text(float(text))
    return text


def to_bool_text(value: Any) -> str:
    """Return the text for a `bool` slot, where text is parsed first.

    >>> [to_bool_text(value) for value in ("TRUE", "no", 1, None)]
    ['true', 'false', 'true', '']
    """
    text = to_text(value).strip().lower()
    if text in _TRUE_WORDS:
        return "true"
    if text in _FALSE_WORDS:
        return "false"
    if text:
        raise ValueError(f"{quote(value)} is not true or false. Fix the cell, or make the slot's type text.")
    return ""


def to_number(value: Any, decimal: str | None = None) -> float:
    """Return the value for a `number` slot; missing is NaN.

    >>> [to_number(value) for value in ("1e3", " 042 ", "1,5", "1,234.5", True, "")]
    [1000.0, 42.0, 1.5, 1234.5, 1.0, nan]
    """
    if isinstance(value, float | np.floating | Decimal):
        return float(value)
    if type(value) is int:
        return float(max(-sys.float_info.max, min(value, sys.float_info.max)))
    text = _with_decimal_point(value, decimal).lower()
    if text in _NUMBER_WORDS:
        return _NUMBER_WORDS[text]
    if "_" not in text:  # which Python would accept between digits
        try:
            return float(text)
        except ValueError:
            pass
    raise ValueError(f"{quote(value)} is not a number. Fix the cell, or make the slot's type text.")


TEXT_RULES: dict[str, Callable[[Any], str]] = {
    "text": to_text,
    "id": to_id_text,
    "int": to_int_text,
    "bool": to_bool_text,
}
