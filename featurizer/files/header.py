"""Finding the header and the separator of a CSV or TSV file.

Each of the first lines is tried with each separator, and the pair that shows the most wanted columns wins.
`csv.Sniffer` is not used: it knows no column names, so it can take rows of data for a title and drop them.
"""

import csv
from collections.abc import Sequence
from typing import NamedTuple

from ..parsing.names import plain_name

SEPARATORS = "\t,;|"
HEADER_WITHIN_LINES = 50


class Layout(NamedTuple):
    separator: str
    header: list[str]
    skipped_lines: int  # the lines before the first row of data
    spaced: bool  # whether a space follows every separator, and so is no part of a cell


def find_layout(lines: list[str], wanted: Sequence[str]) -> Layout | None:
    """Return the layout of a file that starts with these lines, or None if they are all blank."""
    candidates = [
        _as_header(line, separator, number)
        for number, line in enumerate(lines, start=1)
        if line.strip(f" \n{SEPARATORS}")
        for separator in SEPARATORS
    ]
    if not candidates:
        return None
    if all(name.isdecimal() for name in wanted):
        return _without_header(_widest(candidates, lines=1))

    wanted_names = set(map(plain_name, wanted))
    best = max(candidates, key=lambda layout: len(wanted_names.intersection(map(plain_name, layout.header))))
    if wanted_names.isdisjoint(map(plain_name, best.header)):
        return _widest(candidates, lines=3)  # the likeliest header, so that the error can suggest a name from it
    if len(best.header) == 1:
        # In a file of one column every separator finds the name. Take one that no cell holds.
        for separator in SEPARATORS:
            if not any(separator in line for line in lines):
                return best._replace(separator=separator)
    return best


def _as_header(line: str, separator: str, number: int) -> Layout:
    cells = next(csv.reader([line], delimiter=separator))
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]) and not cells[0].startswith(" ")
    return Layout(separator, [cell.strip() for cell in cells], number, spaced)


def _widest(candidates: list[Layout], lines: int) -> Layout:
    """Return the candidate with the most cells, among those of the first lines."""
    return max(candidates[: lines * len(SEPARATORS)], key=lambda layout: len(layout.header))


def _without_header(first_row: Layout) -> Layout:
    """Name the columns by their positions from 1, and count the first line as data."""
    width = len(first_row.header)
    from_zero = [str(position) for position in range(width)]
    from_one = [str(position + 1) for position in range(width)]
    if width > 2 and first_row.header in (from_zero, from_one):  # a header after all: pandas numbers unnamed columns
        return first_row
    return first_row._replace(header=from_one, skipped_lines=first_row.skipped_lines - 1)
