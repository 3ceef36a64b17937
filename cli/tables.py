"""Plain tables and pages for a terminal, and the same pages as a report."""

import sys
import textwrap
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from ..common.display import shown, visible
from ..common.page import Page, Table, Text, Verdict
from .options import escape_bytes

_LINE_WIDTH = 110


def print_table(rows: Sequence[Sequence[Any]], file: TextIO | None = None) -> None:
    """Print rows with the first column aligned left, and the others right."""
    cells = [list(map(shown, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        aligned_right = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        print("  ".join([row[0] + gaps[0], *aligned_right]).rstrip(), file=file)


def _width(text: str) -> int:
    """Return how many of a terminal's columns the text takes. An East Asian character takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def print_page(page: Page, file: TextIO | None = None) -> None:
    """Print a page's answers, tables and text. Its verdict comes last, where it stays in sight."""
    _print_prose(page.subtitle, file)
    for section in page.sections:
        print(f"\n== {visible(section.title)}", file=file)
        _print_verdict(section.verdict, file)
        for block in section.blocks:
            if isinstance(block, Table):
                print(file=file)
                print_explained_table(block, file)
            elif isinstance(block, Text):
                print(file=file)
                _print_prose(block.text, file)
    print(file=file)
    _print_verdict(page.verdict, file)


def print_explained_table(table: Table, file: TextIO | None = None) -> None:
    """Print a table with its title, its marks, its note and the meanings of its columns."""
    _print_prose(table.title, file)
    rows = [[column.heading for column in table.columns]]
    for index, row in enumerate(table.rows):
        cells = [shown(value, column.unit) for value, column in zip(row, table.columns, strict=True)]
        if index in table.marked:
            cells[0] += f"  <- {table.marked[index]}"
        rows.append(cells)
    print_table(rows, file)
    _print_prose(table.note, file, indent="  ")
    for column in table.columns:
        if column.meaning:
            _print_prose(f"{column.heading}: {column.meaning}", file, indent="  ")


def _print_verdict(verdict: Verdict | None, file: TextIO | None) -> None:
    if verdict is not None:
        print(visible(verdict.headline), file=file)
        _print_prose(verdict.reason, file)


def _print_prose(text: str, file: TextIO | None, indent: str = "") -> None:
    lines = textwrap.wrap(
        visible(text), _LINE_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    for line in lines:
        print(indent + line, file=file)


def save_page(path: Path | None, page: Page) -> None:
    """Write the HTML report of --report, if it was asked for."""
    if path is not None:
        from ..service.report import write_page

        write_page(path, page)
        print(escape_bytes(f"Wrote {path}."), file=sys.stderr)
