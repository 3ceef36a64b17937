"""Durations and sizes as people write them."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ByteSize, PlainSerializer, TypeAdapter, ValidationError

from .errors import quote

_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_MOST_SECONDS = 36_500 * 86_400
_BYTE_SIZE = TypeAdapter(ByteSize)


def parse_duration(text: Any) -> float:
    """Return seconds; "never" is infinite.

    >>> parse_duration("1.5h")
    5400.0
    """
    if text == "never":
        return math.inf
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhd])", text) if isinstance(text, str) else None
    if not found:
        raise ValueError(f'{quote(text)} is not a duration. Write "90s", "15m", "12h", "30d" or "never".')
    seconds = round(float(found[1]) * _SECONDS[found[2]], 3)
    if not 0 < seconds <= _MOST_SECONDS:
        raise ValueError(f"{quote(text)} is not between 0.001s and 36500d.")
    return seconds


def format_duration(seconds: float) -> str:
    """Return text that `parse_duration` reads back, in the largest unit that divides the duration.

    >>> format_duration(7200.0), format_duration(0.25)
    ('2h', '0.25s')
    """
    if math.isinf(seconds):
        return "never"
    for unit, size in _SECONDS.items():
        if seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{seconds}s"


def parse_size(size: Any) -> int:
    """Return bytes. KB, MB and GB are powers of 1,000; KiB, MiB and GiB of 1,024.

    >>> parse_size("4MB"), parse_size("1 KiB")
    (4000000, 1024)
    """
    problem = f'{quote(size)} is not a size. Write "240KB", "4MB" or "1GiB".'
    # pydantic reads a prefix and ignores the rest, which would take "1,000MB" for one byte.
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]+)? ?[A-Za-z]*", str(size)):
        raise ValueError(problem)
    try:
        return int(_BYTE_SIZE.validate_python(size))
    except ValidationError:
        raise ValueError(problem) from None


Duration = Annotated[float, BeforeValidator(parse_duration, str), PlainSerializer(format_duration, str)]
Size = Annotated[int, BeforeValidator(parse_size, str | int)]
