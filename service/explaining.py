"""Explains raw values, and gives each number the range of its bucket."""

import math
import sys
from typing import Any

import numpy as np

from ..featurizer.buckets import Buckets
from ..featurizer.parsing.values import slot_numbers
from ..store import Store
from ..store.explain_row import explain_row


def explain_values(store: Store, row: dict[str, Any]) -> list[dict[str, Any]]:
    """Return `explain_row`'s explanations. Each gains a "range", which is None unless its value is a number."""
    if not row:
        return []
    features = store.refresh_spec().features  # a slot may have just been added
    explanations = explain_row(store, row)
    column_of = {feature.name: feature.column for feature in features}
    columns = set(column_of.values())
    by_column = {key if key in columns else column_of.get(key): value for key, value in row.items()}
    ranges = {}
    for feature in features:
        if feature.encoder is not None and feature.column in by_column:
            (number,) = slot_numbers(feature, [by_column[feature.column]]).tolist()
            ranges[feature.name] = None if math.isnan(number) else bucket_range(feature.encoder, number)
    return [explanation | {"range": ranges.get(explanation["slot"])} for explanation in explanations]


def bucket_range(encoder: Buckets, number: float) -> str:
    """Describe the numbers that share a bucket with this one.

    Every bucket is an interval, so its ends are found by bisection with the encoder itself.

    >>> from fidstore.featurizer.buckets import Log, Quantile
    >>> [bucket_range(Log(), x) for x in (2, 2.5, 10)]
    ['x = 2', '2 < x < 2.71828', '9.35647 ≤ x < 11.5824']
    >>> [bucket_range(Quantile(edges=(1, 5)), x) for x in (0, 1, 7)]
    ['x < 1', '1 ≤ x < 5', '5 ≤ x']
    """
    low = _last_in_bucket(encoder, number, -sys.float_info.max)
    high = _last_in_bucket(encoder, number, sys.float_info.max)
    digits = next((count for count in range(6, 17) if f"{low:.{count}g}" != f"{high:.{count}g}"), 17)
    if low == high:
        return f"x = {_written(low, digits)}"

    # An end is written with the round number on either side of it, if there is one.
    below = math.nextafter(low, -math.inf)
    above = math.nextafter(high, math.inf)
    words = ["x"]
    if math.isfinite(below):
        words[:0] = [_written(below, digits), "<"] if _is_round(below) else [_written(low, digits), "≤"]
    if math.isfinite(above):
        words += ["≤", _written(high, digits)] if _is_round(high) else ["<", _written(above, digits)]
    return " ".join(words) if len(words) > 1 else "any number"


def _last_in_bucket(encoder: Buckets, number: float, towards: float) -> float:
    """Return the float in the number's bucket that is nearest to `towards`."""
    token = encoder.text(number)
    inside = _rank(number)
    outside = _rank(towards) + (1 if towards > 0 else -1)
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        if encoder.text(_float_at(middle)) == token:
            inside = middle
        else:
            outside = middle
    return _float_at(inside)


def _rank(number: float) -> int:
    """Count the floats from zero to this one. A float's bits, read as an integer, rise with its magnitude."""
    return int(np.float64(abs(number)).view(np.int64)) * (-1 if number < 0 else 1)


def _float_at(rank: int) -> float:
    return math.copysign(np.int64(abs(rank)).view(np.float64), rank)


def _is_round(number: float) -> bool:
    return number == 0 or (abs(number) >= sys.float_info.min and float(f"{number:.12g}") == number)


def _written(number: float, digits: int) -> str:
    return f"{number + 0.0:.{max(digits, 12) if _is_round(number) else digits}g}"
