"""One raw value to its text or its number. These rules fix every FID, so they never change."""

import datetime
import math
import re
import sys
import uuid
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from ...common.errors import quote

EXACT_BELOW = 2**53
# A number with a decimal comma; one with commas between its thousands; and one that may be either.
COMMA_NUMBER = re.compile(r"[-+]?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?([eE][-+]?[0-9]+)?")
COMMA_GROUPS = re.compile(r"[-+]?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?")
AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_MAX_DIGITS = 4_000
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), "true") | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), "false"
)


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
            return value.decode()
        case np.datetime64():
            return to_text(value.item() if value.dtype == "M8[D]" else value.astype("M8[us]").item())
        case _ if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values, without importing it
            return ""
        case datetime.datetime() if value.tzinfo:
            return str(value.astimezone(datetime.UTC))
        case datetime.date() | datetime.time() | uuid.UUID():
            return str(value)
    raise ValueError(f"a {type(value).__name__} cannot be used here. Give text, a number or a boolean.")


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


def _with_point(value: Any, decimal: str | None) -> str:
    """Return a number's text with a decimal point and no thousands marks. `decimal` is the mark, if it is known."""
    text = to_text(value).strip()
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
    text = _with_point(value, decimal)
    if text.lower() in ("", "nan"):
        return ""
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("nan")
    if "_" in text or not _is_whole(number):
        raise ValueError(f"{quote(value)} is not a whole number. Fix the cell, or make the slot's type text.")
    # With a point or an exponent it was saved from a float, so the limit for floats holds.
    return str(int(number)) if text.lstrip("+-").isdigit() else _float_text(float(number))


def to_bool_text(value: Any) -> str:
    """Return the text for a `bool` slot, where text is parsed first.

    >>> [to_bool_text(value) for value in ("TRUE", "no", 1, None)]
    ['true', 'false', 'true', '']
    """
    text = to_text(value).strip().lower()
    if text and text not in _TRUTH:
        raise ValueError(f"{quote(value)} is not true or false. Fix the cell, or make the slot's type text.")
    return text and _TRUTH[text]


def to_number(value: Any, decimal: str | None = None) -> float:
    """Return the value for a `number` slot; missing is NaN.

    >>> [to_number(value) for value in ("1e3", " 042 ", "1,5", "1,234.5", True, "")]
    [1000.0, 42.0, 1.5, 1234.5, 1.0, nan]
    """
    if isinstance(value, float | np.floating | Decimal):
        return float(value)
    if type(value) is int:
        return float(max(-sys.float_info.max, min(value, sys.float_info.max)))
    text = _with_point(value, decimal).lower()
    try:
        return float({"": "nan", "true": "1", "false": "0"}.get(text, text).replace("_", "?"))
    except ValueError:
        raise ValueError(f"{quote(value)} is not a number. Fix the cell, or make the slot's type text.") from None


TEXT_RULES: dict[str, Callable[[Any], str]] = {"text": to_text, "int": to_int_text, "bool": to_bool_text}
