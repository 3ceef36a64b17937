"""How a file spells its times and its decimals, judged from a sample. Where the sample leaves doubt, it is refused."""

import re
from contextlib import suppress
from typing import Any

from ...common.errors import CellError, InputError, quote
from ..parsing import outcomes
from ..parsing.text import AMBIGUOUS_COMMA, COMMA_GROUPS, COMMA_NUMBER, to_text, without_group_spaces

# Dates that are written as digits alone, by their length.
_DIGIT_FORMATS = {8: ("%Y%m%d", "%y%m%d%H"), 10: ("%Y%m%d%H",), 12: ("%Y%m%d%H%M",), 14: ("%Y%m%d%H%M%S",)}
_SPREADSHEET_DAYS = re.compile(r"(3[7-9]|4[0-9]|5[0-4])[0-9]{3}([.,][0-9]+)?")  # of the years 2001 to 2050


def time_format(cells: list[Any], column: str) -> str | None:
    """Return the one format that fits every cell, or None for Unix times and ISO dates, which need none."""
    first = next(filter(None, map(to_text, cells)), None)
    if first is None:
        return None
    if all(map(_SPREADSHEET_DAYS.fullmatch, filter(None, map(to_text, cells)))):
        raise InputError(
            f"Column {quote(column)}: times such as {quote(first)} look like a spreadsheet's day numbers. "
            "Save them as dates. If they are seconds, name the column as the time of a written spec."
        )
    if not first.isdigit():
        formats = outcomes.TIME_FORMATS
    elif len(first) == 8 or first.startswith("20"):
        # As Unix seconds, 20240201 would be in 1970, and 2024020110 in the future.
        formats = _DIGIT_FORMATS.get(len(first), ())
    else:
        return None

    texts = list(filter(None, map(to_text, cells)))
    format_by_times: dict[bytes, str] = {}  # formats that give the same times count as one
    for candidate in formats:
        with suppress(CellError):
            outcomes.times([first], column, candidate)  # rules most formats out quickly
            format_by_times.setdefault(outcomes.times(texts, column, candidate).tobytes(), candidate)
    if len(format_by_times) > 1 and not first.isdigit():
        choices = " or ".join(map(quote, format_by_times.values()))
        raise InputError(f"Column {quote(column)}: dates such as {quote(first)} may be {choices}. Give --time-format.")
    return next(iter(format_by_times.values()), None)


def decimal_mark(sample: dict[str, list[Any]]) -> str | None:
    """Return "," or "." if the spec must name the decimal mark. Only the other cells can explain one such as 1,234."""
    marks = set()
    ambiguous = []
    for column, cells in sample.items():
        strings = [cell for cell in cells if type(cell) is str]
        if "," not in "".join(strings):
            continue
        texts = set(map(without_group_spaces, map(str.strip, strings))) - {""}
        fits_comma = all(map(COMMA_NUMBER.fullmatch, texts))
        fits_point = all(map(COMMA_GROUPS.fullmatch, texts))
        if fits_comma != fits_point:
            marks.add("," if fits_comma else ".")
        if fits_comma or fits_point:
            ambiguous += [(column, text) for text in texts if AMBIGUOUS_COMMA.fullmatch(text)]
    if marks == {","} or (marks == {"."} and ambiguous):
        return marks.pop()
    if ambiguous:
        column, text = min(ambiguous)
        raise InputError(
            f"Column {quote(column)}: the comma in {quote(text)} may mark decimals or thousands. Give --decimal."
        )
    return None
