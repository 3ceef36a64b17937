"""A list that was saved as text: as JSON, or as Python, NumPy or PostgreSQL print one."""

import ast
import re
from contextlib import suppress

import orjson

_BRACKETS = ("[]", "()", "{}")
_NUMPY_ARRAY = re.compile(r"array\((\[.*\])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# NumPy 2 prints a scalar inside a Python list as np.int64(7). An item ends at a comma or a space, so a stray quote is
# a part of it.
_ITEM = re.compile(rf"np\.\w+\(({_QUOTED}|[^\s,()]*)\)|({_QUOTED})(?![^\s,])|([^\s,]+)")
_MISSING_ITEMS = frozenset(("None", "null", "NULL", "nan", "NaN"))
_PLAIN_NUMBERS = re.compile(r"[-+0-9.eE,\s]*")


def inside(text: str) -> str | None:
    """Return what stands between a text's outer brackets, or None if it has none."""
    text = text.strip()
    array = _NUMPY_ARRAY.fullmatch(text) if text.startswith("array(") else None
    if array:
        text = array[1]
    return text[1:-1] if text[:1] + text[-1:] in _BRACKETS else None


def items(text: str) -> list[str] | None:
    """Return the items of a list in brackets, with "" for a missing one. Return None for any other text.

    >>> [items(text) for text in ("[3, 120]", "[ 3 120]", "['a b', None]", "[np.int64(3)]", "[]", "3")]
    [['3', '120'], ['3', '120'], ['a b', ''], ['3'], [], None]
    """
    listed = inside(text)
    if listed is None:
        return None
    if _PLAIN_NUMBERS.fullmatch(listed):
        return listed.replace(",", " ").split()
    return [_item_text(scalar or quoted or bare) for scalar, quoted, bare in _ITEM.findall(listed)]


def _item_text(item: str) -> str:
    is_quoted = len(item) > 1 and item[0] == item[-1] and item[0] in "'\""
    if not is_quoted:
        return "" if item in _MISSING_ITEMS else item
    if "\\" in item:
        with suppress(ValueError):
            return orjson.loads(item)
        with suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(item))
    return item[1:-1]
