"""What kind of slot suits a column, judged from its name and a sample of its cells. Labels play no part."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from types import NoneType
from typing import Any

import numpy as np
import tomlkit

from ...common.arrays import Float64Array
from ..buckets import Buckets, Log, Quantile
from ..parsing.text import EXACT_BELOW, to_number, to_text

FEW_VALUES = 256  # whole numbers with no more distinct values than this each get a FID

# Words for identifiers, and the field's own two for what is ranked and for whom. There is no list of other things
# that have IDs: whole numbers that repeat get a slot as IDs anyway, beside their slot as numbers.
_ID_WORDS = frozenset(("id", "ids", "key", "code", "hash", "sku", "isbn", "ip", "zip", "phone", "user", "item"))
# "shopid" and "uuid" are IDs, but "maxbid" and "paid" are not.
_RUN_TOGETHER_ID = re.compile(r"[a-z]+(?<!b|a)(?<!val)id|[a-z]+code")
_COUNT_WORDS = frozenset(("n", "num", "count", "per"))
_MOSTLY_UNIQUE = 0.95  # a column with this share of distinct values would teach nothing as IDs

_MISSING_WORDS = frozenset(("na", "n/a", "#n/a", "null", "none", "\\n", "-", "?"))
_BOOLEAN_WORDS = frozenset(("true", "false", "yes", "no"))
_MOST_TYPOS = 0.05  # the share of a column of numbers that may be unreadable
_LIST_SEPARATORS = "|;^,"
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d|1\d{9}(\d{3})?(\.\d+)?$|\d\d?[./]\d\d?[./]\d{2,4} \d\d?:\d\d")


@dataclass(frozen=True)
class Guess:
    """A slot for a column, and the reason for it. The slot's name is the column's, followed by `suffix`."""

    reason: str
    keys: dict[str, Any] = field(default_factory=dict)
    suffix: str = ""
    left_out: bool = False  # if so, `reason` says why the column gets no slot


def guess_slots(column: str, cells: list[Any], decimal: str | None) -> list[Guess]:
    """Return one guess for a column; or two, if it may hold either quantities or IDs."""
    types = set(map(type, cells))
    try:
        texts = _count_texts(cells, types)
    except ValueError:
        return [Guess("its cells are neither plain values nor lists of them.", left_out=True)]
    if not texts:
        return [Guess("empty in the sample")]
    if list in types:
        return [Guess(f"lists, of {len(texts):,} distinct values in the sample")]
    if all(text.strip().lower() in _BOOLEAN_WORDS for text in texts):
        return [Guess("true or false", {"type": "bool"})]
    if not is_named_like_an_id(column) and _look_like_times(texts):
        reason = "it looks like a time, which never comes again. To run on event time, give it as --time."
        return [Guess(reason, left_out=True)]

    numbers, missing_words = _read_numbers(texts, decimal)
    if not numbers:
        return [_guess_text(texts)]
    guesses = _guess_numbers(column, numbers, texts)
    if missing_words:
        return [replace(guess, keys=guess.keys | {"missing": missing_words}) for guess in guesses]
    return guesses


def is_named_like_an_id(column: str) -> bool:
    """Judge by the first and last words of the name.

    >>> [is_named_like_an_id(name) for name in ("userId", "shopid", "id_shop", "max_bid", "clicks_per_user")]
    [True, True, True, False, False]
    """
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", column)]
    if not words or not _COUNT_WORDS.isdisjoint(words):
        return False
    return words[0] == "id" or words[-1] in _ID_WORDS or _RUN_TOGETHER_ID.fullmatch(words[-1]) is not None


def number_or_none(text: str, decimal: str | None) -> float | None:
    try:
        return to_number(text, decimal)
    except ValueError:
        return None


def _count_texts(cells: list[Any], types: set[type]) -> Counter[str]:
    """Count the text of each value that is not missing, also inside lists."""
    if types <= {str, NoneType}:
        return Counter(filter(None, cells))
    values = chain.from_iterable(cell if isinstance(cell, list) else [cell] for cell in cells)
    return Counter(filter(None, map(_text, values)))


def _text(value: Any) -> str:
    """A huge float is an error in a text slot, but here it may yet turn out to be a number."""
    return repr(value) if isinstance(value, float) and abs(value) >= EXACT_BELOW else to_text(value)


def _look_like_times(texts: Counter[str]) -> bool:
    """Return whether these are dates or Unix times that mostly rise. A log's times do, and birthdays do not."""
    if len(texts) < 20 or not all(map(_TIME.match, texts)):
        return False
    return sum(earlier < later for earlier, later in pairwise(texts)) > 0.8 * len(texts)


def _read_numbers(texts: Counter[str], decimal: str | None) -> tuple[dict[str, float], list[str]]:
    """Return each text's number, and the words that stand for missing. Both are empty if the column is text.

    A few typos do not make a column of fractions text: reading the file will name them.
    """
    numbers = {}
    missing_words = []
    typos = 0
    most_typos = _MOST_TYPOS * texts.total()
    for text, count in texts.items():
        number = number_or_none(text, decimal)
        if number is not None:
            numbers[text] = number
        elif text.strip().lower() in _MISSING_WORDS:
            missing_words.append(text)
        else:
            typos += count
            if typos > most_typos:
                return {}, []
    fractions = sum(texts[text] for text, number in numbers.items() if number % 1)
    if typos > _MOST_TYPOS * fractions:
        return {}, []
    return numbers, missing_words


def _guess_text(texts: Counter[str]) -> Guess:
    all_text = "".join(texts)
    for separator in _LIST_SEPARATORS:
        if separator not in all_text:
            continue
        lists = [text.split(separator) for text in texts]
        often_split = sum(len(pieces) > 1 for pieces in lists) >= 0.1 * len(lists)
        # In lists, a value comes back at other positions. In "Austin, TX" each piece keeps its own.
        firsts = {pieces[0] for pieces in lists}
        others = {piece for pieces in lists for piece in pieces[1:]}
        if often_split and (separator == "|" or firsts & others):
            return Guess(f"lists, of {len(firsts | others):,} distinct values in the sample", {"split": separator})
    return Guess(f"{len(texts):,} distinct values in the sample")


def _guess_numbers(column: str, numbers: dict[str, float], counts: Counter[str]) -> list[Guess]:
    values = np.repeat(list(numbers.values()), [counts[text] for text in numbers])
    values = values[~np.isnan(values)]
    distinct = len(np.unique(values))
    seen = f"{distinct:,} distinct values in the sample"
    if not distinct or any(re.match(r"0[0-9]+$", text) for text in numbers):
        return [Guess(f"IDs, since some have leading zeros; {seen}")]
    if not (np.isfinite(values) & (values == np.trunc(values))).all():
        return [_guess_quantity(values)]

    # pandas saves whole numbers as 42.0 once a column has a gap, and the type int reads those as 42.
    as_ids = {} if all(text.lstrip("-").isdigit() for text in numbers) else {"type": "int"}
    if is_named_like_an_id(column) or distinct <= 2 or np.abs(values).max() >= EXACT_BELOW:
        return [Guess(seen, as_ids)]
    if distinct <= FEW_VALUES:
        return [Guess(f"whole numbers, each with its own FID; {seen}", {"type": "int", "dense": True})]
    if distinct > _MOSTLY_UNIQUE * len(values):
        return [_guess_quantity(values)]
    return [_guess_quantity(values), Guess(f"the same column, in case its values are IDs; {seen}", as_ids, "_id")]


def _guess_quantity(values: Float64Array) -> Guess:
    """Prefer log buckets, which need no fitting and follow a growing range.

    But they can put a whole column, such as years, in one bucket. Then quantiles keep much more of its entropy.
    """
    values = np.clip(values, -sys.float_info.max, sys.float_info.max)
    fitted = Quantile().fit(values, None)
    if _entropy(Log(), values) >= 0.8 * _entropy(Quantile.from_dict(fitted), values):
        return Guess("numbers, in log buckets", {"type": "number", "dense": True})
    encoder = tomlkit.inline_table()
    encoder.update({"kind": "quantile", **fitted})
    return Guess("numbers, in buckets of equal frequency", {"type": "number", "dense": True, "encoder": encoder})


def _entropy(encoder: Buckets, values: Float64Array) -> float:
    _, counts = np.unique(encoder.buckets(values), return_counts=True)
    shares = counts / len(values)
    return float(-(shares * np.log(shares)).sum())
