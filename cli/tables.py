"""Plain tables for stdout."""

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
