"""Numbers and users' text, as a reader should see them."""

import math
import re
from numbers import Integral
from typing import Literal

Unit = Literal["number", "bytes", "percent", "seconds"]
Value = str | float | None

# Control characters, surrogates, and characters that have no width or turn the text around.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff]")
_BYTES = ((10**12, "TB"), (10**9, "GB"), (10**6, "MB"), (10**3, "KB"), (1, "B"))
_SECONDS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"), (0.001, "ms"))


def shown(value: Value, unit: Unit = "number") -> str:
    """Return the text of a figure or of a table's cell.

    >>> [shown(12345), shown(0.5), shown(None), shown(2500, "bytes"), shown(0.25, "percent"), shown(90, "seconds")]
    ['12,345', '0.5000', '-', '2.5 KB', '25.0%', '1.5 min']
    """
    if isinstance(value, str):
        return visible(value)
    if value is None or math.isnan(value):
        return "-"
    if unit == "bytes":
        return _in_largest_unit(value, _BYTES)
    if unit == "seconds":
        return _in_largest_unit(value, _SECONDS) if value else "0 s"
    if unit == "percent":
        return f"{value:.1%}"
    return f"{value:,}" if isinstance(value, Integral) else f"{value:,.4f}"


def visible(text: str) -> str:
    """Escape only the characters that cannot be seen. Every script's letters and spaces stay as they are."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _in_largest_unit(value: float, units: tuple[tuple[float, str], ...]) -> str:
    size, name = next((unit for unit in units if abs(value) >= unit[0]), units[-1])
    return f"{float(f'{value / size:.3g}'):,g} {name}"
