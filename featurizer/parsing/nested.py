"""Nested objects, read by dotted path.

The column "user.id" of {"user": {"id": 7}} is 7. A key that has the dot itself, as in {"user.id": 7}, comes first.
A path through a list of objects gives a list: "items.id" of {"items": [{"id": 1}, {"id": 2}]} is [1, 2].
"""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

MAX_DEPTH = 8  # the most objects that a path goes into
MAX_KEYS = 256  # an object with more has data for its keys, such as IDs, and is not taken apart

ABSENT: Any = object()
_OBJECTS = (dict, Mapping)  # dict first, since testing for a Mapping is slow


@lru_cache(maxsize=4096)
def prefixes(path: str) -> tuple[str, ...]:
    """Return the keys under which the rest of a path may be, longest first.

    >>> prefixes("user.home.city")
    ('user.home', 'user')
    """
    return tuple(path[:end] for end in range(len(path) - 1, 0, -1) if path[end] == ".")


def value_at(row: Mapping[Any, Any], path: str, depth: int = MAX_DEPTH) -> Any:
    """Return the value at a path, or `ABSENT`."""
    if path in row:
        return row[path]
    for prefix in prefixes(path) if depth else ():
        if prefix in row:
            value = value_in(row[prefix], path[len(prefix) + 1 :], depth - 1)
            if value is not ABSENT:
                return value
    return ABSENT


def value_in(holder: Any, path: str, depth: int = MAX_DEPTH - 1) -> Any:
    """Return the value at a path in an object, the values in a list of objects, or `ABSENT`.

    An object in a list that lacks the path gives None, so that the lists of two paths stay in step.
    """
    if isinstance(holder, _OBJECTS):
        return value_at(holder, path, depth)
    items = _items(holder)
    values = [value_at(item, path, depth) if isinstance(item, _OBJECTS) else ABSENT for item in items]
    if all(value is ABSENT for value in values):
        return [] if isinstance(holder, list) and not holder else ABSENT
    joined = []
    for value in values:
        joined += value if isinstance(value, list) else [None if value is ABSENT else value]
    return joined


def has_path(row: Mapping[Any, Any], path: str) -> bool:
    """An empty list of objects does not show that they would have the path."""
    value = value_at(row, path)
    return value is not ABSENT and value != []


def with_paths(row: Any, paths: Collection[str]) -> Any:
    """Return a row with the value at each of these paths under a key of its own."""
    if not isinstance(row, _OBJECTS):
        return row
    values = ((path, value_at(row, path)) for path in paths if path not in row)
    found = {path: value for path, value in values if value is not ABSENT}
    return {**row, **found} if found else row


def flatten(columns: dict[str, list[Any]], whole: Collection[str] = ()) -> dict[str, list[Any]]:
    """Replace each column of objects by a column for each path in them. Those named in `whole` stay as they are.

    >>> flatten({"user": [{"id": 1}, None], "items": [[{"id": 2}, {"id": 3}], []]})
    {'user.id': [1, None], 'items.id': [[2, 3], []]}
    """
    flat: dict[str, list[Any]] = {}
    for name, cells in columns.items():
        for path, leaves in _leaves(name, cells, whole, MAX_DEPTH):
            if path in flat:  # some rows have the dot in a key, and others are nested
                first, second = (leaves, flat[path]) if path == name else (flat[path], leaves)
                flat[path] = [other if cell is None else cell for cell, other in zip(first, second, strict=True)]
            else:
                flat[path] = leaves
    return flat


def field_paths(fields: Any, depth: int = MAX_DEPTH) -> list[str]:
    """Return the paths into the structs of an Arrow schema. "scores.*" stands for any key of the map "scores"."""
    paths = []
    for field in fields if depth else ():
        inner = field.type
        if hasattr(inner, "key_field"):
            paths.append(f"{field.name}.*")
            continue
        inner = getattr(inner, "value_type", inner)
        if hasattr(inner, "fields"):
            below = [child.name for child in inner.fields] + field_paths(inner.fields, depth - 1)
            paths += [f"{field.name}.{path}" for path in below]
    return paths


def _leaves(name: str, cells: list[Any], whole: Collection[str], depth: int) -> Iterator[tuple[str, list[Any]]]:
    keys = _keys_of(cells) if depth and name not in whole else []
    if not keys:
        yield name, cells
    for key in keys:
        values = (value_in(cell, key, depth=0) for cell in cells)
        yield from _leaves(f"{name}.{key}", [None if value is ABSENT else value for value in values], whole, depth - 1)


def _keys_of(cells: list[Any]) -> list[str]:
    """Return the keys of the objects in some cells, or none if there are too many."""
    keys: dict[Any, None] = {}
    for cell in cells if not {dict, list}.isdisjoint(map(type, cells)) else ():
        for item in cell if isinstance(cell, list) else [cell]:
            if isinstance(item, dict):
                keys.update(dict.fromkeys(item))
            elif item is not None:
                break
        if len(keys) > MAX_KEYS:
            return []
    return [key for key in keys if isinstance(key, str) and key]


def _items(holder: Any) -> Any:
    """pandas holds a list of objects as a NumPy array."""
    if isinstance(holder, list | tuple):
        return holder
    return holder.tolist() if getattr(holder, "ndim", 0) == 1 else ()
