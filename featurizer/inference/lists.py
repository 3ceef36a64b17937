"""Whether a column of text holds lists, and whether a column of lists holds vectors."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import Float64Array
from ..parsing import brackets

_MOST_ITEMS = 200_000  # the first lists that hold this many are judged
_MOST_CELLS = 5000
_MOST_TYPOS = 0.05
_FEW_VALUES = 256
_MOST_OF_RAGGED = 16  # numbers that are read from lists of floats whose lengths differ
_NESTED = re.compile(r"\s*[\[{(]|.*[\"']\s*:", re.DOTALL)  # what stands inside the brackets of an object or a matrix
_ID = re.compile(r"[\w.:/#=+-]*[0-9][\w.:/#=+-]*")
_DIGITS = re.compile("[0-9]+")


class Lists(NamedTuple):
    """The items of a column's first cells, and the slot keys that cut them so.

    `may_be_names` is true of words with spaces between them, which may be tags, or else one name or title.
    """

    items: list[list[str]]
    keys: dict[str, Any]
    may_be_names: bool = False


def first_lists(cells: Iterable[Any]) -> list[list[Any]]:
    """Return the first cells that are not empty, as many as it takes to judge them. A single value is a list of one."""
    lists = []
    items = 0
    for cell in filter(None, cells):
        lists.append(cell if isinstance(cell, list) else [cell])
        items += len(lists[-1])
        if items >= _MOST_ITEMS or len(lists) == _MOST_CELLS:
            break
    return lists


def find_lists(texts: list[str]) -> Lists | None:
    """Return the lists that a column's distinct texts spell, or None if each is one value."""
    if _are_in_brackets(texts):
        return Lists(first_lists(brackets.items(text) for text in texts), {"brackets": True})
    all_text = "".join(texts)
    for separator in ("|", ";", "^", ", ", ",", " "):
        if separator not in all_text:
            continue
        lists = first_lists(text.split(separator) for text in texts)
        if sum(len(items) > 1 for items in lists) < 0.1 * len(lists):
            continue
        # In lists, a value comes back at other positions. In "Austin, TX" each piece keeps its own.
        firsts = {items[0] for items in lists}
        others = [item for items in lists for item in items[1:] if item]
        recurring = sum(item in firsts for item in others)
        if separator == "|" or _are_ids_of_one_kind(firsts, others):
            return Lists(lists, {"split": separator})
        if " " not in separator and recurring:
            return Lists(lists, {"split": separator})
        if separator == ", " and recurring > 0.5 * len(others):
            return Lists(lists, {"split": separator})
        # Titles share some words too, but keep bringing new ones.
        if separator == " " and recurring > 0.5 * len(others) and len(firsts.union(others)) < len(lists):
            return Lists(lists, {"split": separator}, may_be_names=True)
    return None


def as_vectors(lists: list[list[str]]) -> Float64Array | None:
    """Return the lists as a matrix of (lists, elements), with NaN where missing; or None if they hold IDs."""
    lengths = Counter(map(len, lists))
    rows = []
    for items in lists:
        with suppress(ValueError):
            rows.append(np.array([item or "nan" for item in items], np.float64))
    if len(rows) < (1 - _MOST_TYPOS) * len(lists):  # reading the file will name a few typos
        return None
    values = np.unique(np.concatenate([np.zeros(0), *rows]))
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    length, count = lengths.most_common(1)[0]
    has_fractions = (values != np.trunc(values)).any()
    if count >= 0.9 * len(lists):
        is_one_hot = length > 2 and values.tolist() == [0, 1]
        if not has_fractions and not is_one_hot:
            return None
    elif has_fractions and len(values) > _FEW_VALUES:
        length = min(max(lengths), _MOST_OF_RAGGED)
    else:
        return None
    matrix = np.full((len(rows), length), np.nan)
    for row, numbers in zip(matrix, rows, strict=True):
        row[: len(numbers)] = numbers[:length]
    return matrix


def _are_in_brackets(texts: list[str]) -> bool:
    """A title such as "[REC]" or "(untitled)" is one value. So is a UUID in braces."""
    if not any(bracket in text for text in texts[:20] for bracket in "[({"):
        return False
    insides = [inside for inside in map(brackets.inside, texts) if inside is not None]
    if not insides or len(texts) - len(insides) > max(_MOST_TYPOS * len(texts), len(texts) > 10):
        return False
    if any(map(_NESTED.match, insides)):
        return False
    return any(re.search(r"[,'\"]|[0-9.]\s+[-0-9]|^[0-9.]*$", inside) for inside in insides)


def _are_ids_of_one_kind(firsts: set[str], others: list[str]) -> bool:
    """Return whether the items have digits, and look alike at every position. A date and a time do not."""
    items = firsts.union(others) - {""}
    if not others or sum(map(bool, map(_ID.fullmatch, items))) < (1 - _MOST_TYPOS) * len(items):
        return False
    shapes = {_DIGITS.sub("0", item) for item in firsts}
    later = set(others)
    return sum(_DIGITS.sub("0", item) in shapes for item in later) > 0.5 * len(later) or len(later & firsts) > 10
