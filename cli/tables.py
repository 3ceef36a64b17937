"""Plain tables for stdout, and the same in a report."""

import sys
from pathlib import Path
from typing import Any


def shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    return value if value.isprintable() else repr(value)


def print_table(rows: list[list[Any]]) -> None:
    """The first column is set left, and the others right."""
    cells = [list(map(shown, row)) for row in rows]
    sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        print("  ".join([first.ljust(sizes[0]), *map(str.rjust, others, sizes[1:])]))


def write_report(
    path: Path | None, title: str, summary: str, rows: list[list[Any]], runs: list[dict[str, Any]]
) -> None:
    if path is not None:
        from ..service import report

        report.write_report(path, title, summary, [list(map(shown, row)) for row in rows], runs)
        print(f"Wrote {path}.", file=sys.stderr)
