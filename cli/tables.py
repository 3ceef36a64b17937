"""Plain tables for stdout, and the same in a report."""

import sys
from pathlib import Path
from typing import Any

from .options import escape_bytes


def shown(value: Any) -> str:
    """Return the text of a table's cell."""
    if value is None:
        return "-"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    return value if value.isprintable() else repr(value)


def print_table(rows: list[list[Any]]) -> None:
    """Print rows with the first column aligned left, and the others right."""
    cells = [list(map(shown, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]))


def write_report(
    path: Path | None, title: str, summary: str, rows: list[list[Any]], runs: list[dict[str, Any]]
) -> None:
    """Write the HTML report of --report, if it was asked for."""
    if path is not None:
        from ..service import report

        report.write_report(
            path, escape_bytes(title), escape_bytes(summary), [list(map(shown, row)) for row in rows], runs
        )
        print(escape_bytes(f"Wrote {path}."), file=sys.stderr)
