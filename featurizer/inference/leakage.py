"""Which columns are outcomes: filled in after the click, so that a model learns them and then lacks them in service.

Strength alone does not tell, since an honest ID can have an AUC of 0.95, and a like of 0.52. What tells is a rule
with no exceptions: a like comes only with a click, and a long watch is always one. So each test looks for examples
that a column picks out, and that all have the same label. Where the outcomes are only loosely tied, the name decides.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from ...common.errors import quote
from ..parsing import scalars
from ..parsing.text import to_bool_text
from . import names
from .guesses import number_or_none
from .sample import Distinct
from .tasks import SampledTask

_FEWEST_EXAMPLES = 100
# Likelihood-ratio statistics with one degree of freedom. Chance reaches them once in 20 million, and once in 2,000.
_BEYOND_CHANCE = 30
_BEYOND_CHANCE_IF_NAMED = 12
_MOST_EXCEPTIONS = 0.02  # among the examples in which a column is set
_MOST_EXCEPTIONS_IN_TAIL = 0.005  # stricter, since the far end of an honest number is nearly pure too
_TELLING_SHARE = 0.9  # of the label's variance
_TELLING_AUC = 0.98
_MOST_CATEGORIES = 32  # a column with more distinct values may hold IDs
_UNIX_TIMES_FROM = 9e8
_EMPTY_CELLS = frozenset((None, "", "[]"))
_NAMED = "it is named like one"


@dataclass(frozen=True)
class SampledColumn:
    """A column as `codes`, one for each example, that number its distinct values. The other arrays are by code.

    `numbers` is None unless the column holds quantities. Of a list, all that counts is whether it is empty.
    """

    name: str
    codes: Int64Array
    is_missing: BoolArray
    numbers: Float64Array | None
    is_yes_or_no: bool

    @classmethod
    def of(cls, name: str, cells: Distinct, is_quantity: bool, decimal: str | None) -> "SampledColumn":
        values, codes = cells
        if list in set(map(type, values)):
            values, is_filled = Distinct.of(["filled" if value else None for value in values])
            codes = is_filled[codes]
        is_yes_or_no = all(map(_is_yes_no_or_missing, values))
        if is_quantity:
            numbers = scalars.numbers(scalars.series_if_long(values), name, _number_or_nan, decimal)
            numbers, merged = np.unique(numbers, return_inverse=True)  # rising, with one NaN at the end
            return cls(name, merged[codes], np.isnan(numbers), numbers, is_yes_or_no)
        is_missing = np.fromiter(map(_EMPTY_CELLS.__contains__, values), bool, len(values))
        # All spellings of missing become one value.
        merged = np.where(is_missing, is_missing.argmax(), np.arange(len(values)))
        kept, merged = np.unique(merged, return_inverse=True)
        return cls(name, merged[codes], is_missing[kept], None, is_yes_or_no)

    @property
    def is_unique(self) -> bool:
        return len(self.is_missing) == len(self.codes) >= _FEWEST_EXAMPLES

    @property
    def is_flag(self) -> bool:
        return 1 < len(self.is_missing) <= 2 + self.is_missing.sum()

    @property
    def is_named_like_an_outcome(self) -> bool:
        if self.is_yes_or_no and names.is_like_a_reaction(self.name):
            return True
        if self.numbers is None or not names.is_like_time_spent(self.name):
            return False
        return bool(self.numbers[0] < _UNIX_TIMES_FROM)  # "view_time" may also be when, and not how long


class _Table:
    """Owns how many positives and negatives each value of a column has. A mask picks some of those values."""

    def __init__(self, column: SampledColumn, labels: Float32Array) -> None:
        self._column = column
        size = len(column.is_missing)
        self._positives = np.bincount(column.codes, labels == 1, size)
        self._negatives = np.bincount(column.codes, labels == 0, size)
        self._all_positives = self._positives.sum()
        self._all_negatives = self._negatives.sum()

    @property
    def can_tell(self) -> bool:
        enough = self._all_positives + self._all_negatives >= _FEWEST_EXAMPLES
        return bool(enough and self._all_positives and self._all_negatives)

    def settles_label(self) -> bool:
        """Whether the rate of each value in the other examples, or a threshold, nearly always gives the label."""
        positives = self._positives
        negatives = self._negatives
        rate = self._all_positives / (self._all_positives + self._all_negatives)
        shows = np.maximum(positives + negatives, 1)
        errors = positives * (1 - (positives - 1 + rate) / shows) ** 2 + negatives * ((positives + rate) / shows) ** 2
        if len(shows) <= _MOST_CATEGORIES and errors.sum() <= (1 - _TELLING_SHARE) * self._all_negatives * rate:
            return self._is_beyond_chance(positives > negatives)
        for order in self._orders():
            above = np.cumsum(positives[order])
            mistakes = np.cumsum(negatives[order]) + self._all_positives - above
            if mistakes.min() <= (1 - _TELLING_SHARE) * self._all_negatives * rate / 2:
                return self._is_beyond_chance(order[: mistakes.argmin() + 1])
        return False

    def is_set_only_with_label(self) -> bool:
        """Whether the negatives have one value, such as 0, so that any other means a positive."""
        is_set = np.arange(len(self._negatives)) != self._negatives.argmax()
        return self._is_all_positive(is_set, _MOST_EXCEPTIONS)

    def rules_label_out(self) -> bool:
        """Whether one side of a flag never has a positive, as there is no purchase without a click."""
        column = self._column
        sides = list(np.eye(len(column.is_missing), dtype=bool)) if column.is_flag else [~column.is_missing]
        for side in sides:
            expected = self._negatives[side].sum() / self._all_negatives * self._all_positives
            if self._positives[side].sum() <= _MOST_EXCEPTIONS_IN_TAIL * expected and self._is_beyond_chance(side):
                return True
        return False

    def has_telling_tail(self) -> bool:
        """Whether one end of the numbers holds half of the positives and no negative, or they rank almost perfectly."""
        for order in self._orders():
            positives = self._positives[order]
            above = np.cumsum(positives)
            tail = order[: above.searchsorted(self._all_positives / 2) + 1]
            right_pairs = (self._negatives[order] * (above - positives / 2)).sum()
            ranks_well = right_pairs > _TELLING_AUC * self._all_positives * self._all_negatives
            if self._is_all_positive(tail, _MOST_EXCEPTIONS_IN_TAIL) or (ranks_well and self._is_beyond_chance(tail)):
                return True
        return False

    def goes_with_label(self) -> bool:
        """Whether the label's rate differs between the sides of a flag, or above and below a number's median."""
        shows = self._positives + self._negatives
        half = np.cumsum(shows) - shows / 2 < shows.sum() / 2
        return self._is_beyond_chance(half, _BEYOND_CHANCE_IF_NAMED)

    def _orders(self) -> Iterator[Int64Array]:
        """Yield the codes of a quantity from the largest down, and from the smallest up. Missing comes last."""
        if self._column.numbers is not None:
            yield np.argsort(-self._column.numbers, kind="stable")
            yield np.arange(len(self._column.numbers))

    def _is_all_positive(self, picked: Any, most_exceptions: float) -> bool:
        positives = self._positives[picked].sum()
        # Where nearly all examples are positive, so are those that any column picks.
        allowed = most_exceptions * positives * min(1, 2 * self._all_negatives / self._all_positives)
        return self._negatives[picked].sum() <= allowed and self._is_beyond_chance(picked)

    def _is_beyond_chance(self, picked: Any, least: float = _BEYOND_CHANCE) -> bool:
        """The G-test of whether the picked values have another rate than the rest."""
        inside = np.array([self._positives[picked].sum(), self._negatives[picked].sum()])
        observed = np.array([inside, [self._all_positives, self._all_negatives] - inside])
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
        filled = observed > 0
        return bool(2 * (observed[filled] * np.log(observed[filled] / expected[filled])).sum() >= least)


def find_outcomes(columns: Sequence[SampledColumn], tasks: Sequence[SampledTask]) -> dict[str, str]:
    """Return the columns that look like outcomes, in the order given, each with the reason."""
    found: dict[str, str] = {}
    for task in tasks:
        labels = task.labels if task.is_binary else _above_median(task.labels)
        label = quote(task.column) if task.is_binary else f"a high {quote(task.column)}"
        for column in columns:
            reason = _reason(column, labels, label, task.is_binary) if len(labels) == len(column.codes) else None
            if reason:
                found.setdefault(column.name, reason)
    if not found:
        return {}

    # A like and a purchase may have little to do with each other, but each comes only with the click.
    for flag in [column for column in columns if column.name in found and column.is_flag]:
        is_set = (flag.codes == flag.codes[_a_set_example(flag)]).astype(np.float32)
        for column in columns:
            table = _Table(column, is_set)
            if column.name not in found and not names.is_known_before(column.name) and table.is_set_only_with_label():
                found[column.name] = f"it is set only where {quote(flag.name)} is"
    for column in columns:
        if column.is_named_like_an_outcome:
            found.setdefault(column.name, _NAMED)
    return {column.name: found[column.name] for column in columns if column.name in found}


def _reason(column: SampledColumn, labels: Float32Array, label: str, is_binary: bool) -> str | None:
    table = _Table(column, labels)
    if not table.can_tell:  # as at the start of a stream
        return _NAMED if column.is_named_like_an_outcome else None
    is_id = names.is_like_an_id(column.name)
    if not is_id and table.settles_label():
        return f"it gives {label} away"
    if names.is_known_before(column.name) or (is_id and not column.is_missing.any()):
        return None
    if table.is_set_only_with_label():
        return f"it is set only with {label}"
    # An honest cause, such as a video's length, can bound a quantity or order it almost perfectly.
    if is_binary and not is_id and table.has_telling_tail():
        return f"beyond some value it always comes with {label}"
    if is_binary and not is_id and table.rules_label_out():
        return f"it can rule {label} out"
    if column.is_named_like_an_outcome and table.goes_with_label():
        return f"{_NAMED}, and goes with {label}"
    return None


def _a_set_example(flag: SampledColumn) -> int:
    """Return an example that has the flag's largest number, or its rarest word."""
    counts = np.bincount(flag.codes)
    strengths = -counts if flag.numbers is None else flag.numbers
    return int(np.where(flag.is_missing, -np.inf, strengths)[flag.codes].argmax())


def _above_median(values: Float32Array) -> Float32Array:
    """Turn the labels of a squared loss into 0 and 1."""
    known = values[~np.isnan(values)]
    if not len(known):
        return values
    median = np.median(known)
    is_high = values > median if median < known.max() else values == median
    return np.where(np.isnan(values), np.nan, is_high).astype(np.float32)


def _is_yes_no_or_missing(cell: Any) -> bool:
    try:
        to_bool_text(cell)
    except ValueError:
        return False
    return True


def _number_or_nan(cell: Any, decimal: str | None = None) -> float:
    number = number_or_none(cell, decimal)
    return np.nan if number is None else number
