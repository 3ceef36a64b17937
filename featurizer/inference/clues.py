"""What a sample of a column gives away about how it is written, and whether it should be a feature at all."""

import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from ...common.arrays import Float32Array
from ...common.errors import CellError, InputError, quote
from ..parsing import outcomes
from ..parsing.text import AMBIGUOUS_COMMA, COMMA_GROUPS, COMMA_NUMBER, to_text
from .sample import Sample

_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d|1\d{9}(\d{3})?(\.\d+)?$|\d\d?[./]\d\d?[./]\d{2,4} \d\d?:\d\d")
_DIGIT_FORMATS = {8: ("%Y%m%d", "%y%m%d%H"), 10: ("%Y%m%d%H",), 12: ("%Y%m%d%H%M",), 14: ("%Y%m%d%H%M%S",)}
_TELLING_AUC = 0.98
_FEWEST_ROWS = 100


def time_format(cells: list[Any], column: str) -> str | None:
    """Return the one spelling that fits every cell, or None for Unix times and ISO dates."""
    texts = list(dict.fromkeys(filter(None, map(to_text, cells))))
    if texts and texts[0].isdigit():
        # As Unix seconds, 20240201 and 14102100 would be in 1970, and 2024020110 in the future.
        formats = _DIGIT_FORMATS.get(len(texts[0]), ()) if len(texts[0]) == 8 or texts[0].startswith("20") else ()
    else:
        formats = outcomes.TIME_FORMATS
    readings: dict[bytes, str] = {}
    for each in formats:
        with suppress(CellError):
            outcomes.times(texts[:1], column, each)
            readings.setdefault(outcomes.times(texts, column, each).tobytes(), each)
    if len(readings) > 1 and not texts[0].isdigit():
        choices = " or ".join(map(quote, readings.values()))
        raise InputError(
            f"Column {quote(column)}: dates such as {quote(texts[0])} may be {choices}. Give --time-format."
        )
    return next(iter(readings.values()), None)


def decimal_mark(sample: Sample) -> str | None:
    """Return "," or "." if a column of numbers has a cell such as 1,234, which only the other cells can explain."""
    numeric = {}
    for column, cells in sample.items():
        if "," in "".join(strings := [cell for cell in cells if type(cell) is str]):
            texts = set(map(str.strip, strings)) - {""}
            if all(map(COMMA_NUMBER.fullmatch, texts)) or all(map(COMMA_GROUPS.fullmatch, texts)):
                numeric[column] = texts
    unclear = [(column, text) for column, texts in numeric.items() for text in texts if AMBIGUOUS_COMMA.fullmatch(text)]
    marks = {"," for texts in numeric.values() if not all(map(COMMA_GROUPS.fullmatch, texts))}
    marks |= {"." for texts in numeric.values() if not all(map(COMMA_NUMBER.fullmatch, texts))}
    if unclear and len(marks) != 1:
        column, text = min(unclear)
        raise InputError(
            f"Column {quote(column)}: the comma in {quote(text)} may mark decimals or thousands. Give --decimal."
        )
    return marks.pop() if len(marks) == 1 and (unclear or "," in marks) else None


def look_like_times(texts: Counter[str]) -> bool:
    """Whether they are dates or Unix times that mostly rise, as those of a log do and those of birthdays do not."""
    if len(texts) < 20 or not all(map(_TIME.match, texts)):
        return False
    return sum(earlier < later for earlier, later in pairwise(texts)) > 0.8 * len(texts)


def gives_label_away(texts: list[str], numbers: np.ndarray | None, labels: Float32Array) -> bool:
    """Whether its size alone, or its value as learned from every other row, all but tells the label."""
    if len(labels) < _FEWEST_ROWS or min(labels[1::2].sum(), (1 - labels[1::2]).sum()) < 5:
        return False
    values = np.unique(np.fromiter(map(hash, texts), np.int64), return_inverse=True)[1]
    shows, clicks = (np.bincount(values[::2], weights, values.max() + 1) for weights in (None, labels[::2]))
    guesses = [((clicks + labels.mean()) / (shows + 1))[values]]
    if numbers is not None:
        guesses += [np.nan_to_num(sign * numbers, nan=-np.inf) for sign in (1, -1)]
    return any(_auc(guess[1::2], labels[1::2]) > _TELLING_AUC for guess in guesses)


def _auc(guesses: np.ndarray, labels: Float32Array) -> float:
    negatives, positives = np.sort(guesses[labels == 0]), guesses[labels == 1]
    return float(
        (np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")).mean()
        / 2
        / len(negatives)
    )
