"""Column names that differ only by a slip."""

import difflib
import re
from functools import lru_cache
from typing import Any


def plain_name(name: str) -> str:
    """Return a column's name without letter case, spaces and punctuation.

    >>> plain_name("User ID")
    'userid'
    """
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def lookalikes(key: Any, columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns that a key may be a misspelling of. Names that differ in their digits are not alike.

    >>> lookalikes("userId", ("user_id", "item_id")), lookalikes("column_11", ("column_1",))
    (('user_id',), ())
    """
    return _lookalikes(str(key)[:300], columns)


@lru_cache(maxsize=4096)
def _lookalikes(key: str, columns: tuple[str, ...]) -> tuple[str, ...]:
    plain = plain_name(key)
    digits = re.findall(r"\d", plain)
    candidates = {plain_name(column): column for column in columns if re.findall(r"\d", column) == digits}
    return tuple(candidates[name] for name in difflib.get_close_matches(plain, candidates, cutoff=0.9))
