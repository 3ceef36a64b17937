"""Short cuts for `id` slots, whose rule is `text.to_id_text`. It leaves nearly every text as it stands."""

import polars as pl

from ..fids.hashing import Texts
from .text import SAVED_FLOAT

_SHORT_WHOLE_FLOAT = r"^(0|[1-9][0-9]{0,14})\.0*$"  # with 15 digits at most, a float is exact


def any_float(texts: Texts) -> bool:
    """Return whether some text may be a whole number that was saved as a float, such as "7.0"."""
    # Every such text has a point or a plus, and those are much quicker to look for.
    if isinstance(texts, pl.Series):
        return _has_point_or_plus(texts) and texts.str.contains(f"^{SAVED_FLOAT.pattern}$").any()
    joined = "".join(texts)
    return ("." in joined or "+" in joined) and any(map(SAVED_FLOAT.fullmatch, texts))


def series_texts(column: pl.Series) -> pl.Series | None:
    """Return the text of each ID in a column of strings, or None if the rule must read it."""
    if not _has_point_or_plus(column):
        return column
    texts = column.str.replace(_SHORT_WHOLE_FLOAT, "$1")
    return None if any_float(texts) else texts


def _has_point_or_plus(column: pl.Series) -> bool:
    joined = column.str.join("").item()
    return "." in joined or "+" in joined
