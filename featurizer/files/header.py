"""Finding the header and the separator of a CSV or TSV file.

Each of the first lines is tried with each separator, and the pair that shows the most wanted columns wins. With no
header, the separator is the one that gives the lines equally many cells.
`csv.Sniffer` is not used: it knows no column names, so it can take rows of data for a title and drop them.
"""

from collections.abc import Sequence
from itertools import dropwhile
from statistics import mode
from typing import NamedTuple

from ..parsing.names import plain_name
from .quotes import quotes_for

SEPARATORS = "\t,;|\x01"
HEADER_WITHIN_LINES = 50


class Layout(NamedTuple):
    separator: str
    header: list[str]
    skipped_lines: int  # the lines before the first row of data
    spaced: bool  # whether a space follows every separator, and so is no part of a cell
    has_header: bool = True


def find_layout(lines: list[str], wanted: Sequence[str], separators: str = SEPARATORS) -> Layout | None:
    """Return the layout of a file that starts with these lines, or None if they are all blank.

    Each of `separators` is one character that it may have.
    """
    numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip(f" \t{separators}")]
    if not numbered:
        return None
    by_separator = [[_as_header(line, separator, number) for number, line in numbered] for separator in separators]
    if all(name.isdecimal() for name in wanted):
        rows = max(map(_without_title, by_separator), key=_likelihood)
        if len(separators) > 1 and not _is_regular(rows) and all("::" in line for _, line in numbered):
            return Layout(rows[0].separator, ["1"], 0, spaced=False, has_header=False)  # none of them is its separator
        return _without_header(rows[0])

    candidates = [layout for of_line in zip(*by_separator, strict=True) for layout in of_line]
    wanted_names = set(map(plain_name, wanted))
    best = max(candidates, key=lambda layout: len(wanted_names.intersection(map(plain_name, layout.header))))
    if wanted_names.isdisjoint(map(plain_name, best.header)):
        # The likeliest header, so that the error can suggest a name from it.
        return max(candidates[: 3 * len(separators)], key=lambda layout: len(layout.header))
    if len(best.header) == 1:
        # In a file of one column every separator finds the name. Take one that no cell holds.
        for separator in separators:
            if not any(separator in line for line in lines):
                return best._replace(separator=separator)
    return best


def _as_header(line: str, separator: str, number: int) -> Layout:
    cells = [cell.decode() for cell in quotes_for(separator.encode()).split(line.encode())]
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]) and not cells[0].startswith(" ")
    return Layout(separator, [cell.strip() for cell in cells], number, spaced)


def _is_regular(rows: list[Layout]) -> bool:
    """Return whether nearly all the lines have one number of cells, which is more than 1."""
    widths = [len(row.header) for row in rows]
    return bool(widths) and mode(widths) > 1 and 5 * widths.count(mode(widths)) >= 4 * len(widths)


def _without_title(rows: list[Layout]) -> list[Layout]:
    """Leave out a few first lines of one cell, above rows of many."""
    below = list(dropwhile(lambda row: len(row.header) == 1, rows))
    is_table = 2 * len(below) > len(rows) and len(below[0].header) > 2 and _is_regular(below)
    return below if is_table else rows


def _likelihood(rows: list[Layout]) -> tuple[bool, bool, int]:
    """A cell may hold many commas, but seldom a tab or a control character."""
    if not _is_regular(rows):
        return False, False, len(rows[0].header)
    return True, not rows[0].separator.isprintable(), mode(len(row.header) for row in rows)


def _without_header(first_row: Layout) -> Layout:
    """Name the columns by their positions from 1, and count the first line as data."""
    width = len(first_row.header)
    from_zero = [str(position) for position in range(width)]
    from_one = [str(position + 1) for position in range(width)]
    if width > 2 and first_row.header in (from_zero, from_one):  # a header after all: pandas numbers unnamed columns
        return first_row
    return first_row._replace(header=from_one, skipped_lines=first_row.skipped_lines - 1, has_header=False)
