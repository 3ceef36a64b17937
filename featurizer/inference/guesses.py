"""What kind of slot suits a column, judged from its name and a sample of its cells. Labels play no part."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from types import NoneType
from typing import Any

import numpy as np
import tomlkit

from ...common.arrays import Float64Array
from ...common.errors import quote
from ..buckets import Buckets, Log, Quantile
from ..parsing.text import EXACT_BELOW, SAVED_FLOAT, to_number, to_text
from . import lists, names
from .sample import Distinct

FEW_VALUES = 256  # whole numbers with no more distinct values than this each get a FID

_MISSING_WORDS = frozenset(("na", "n/a", "#n/a", "null", "none", "\\n", "-", "?"))
_BOOLEAN_WORDS = frozenset(("true", "false", "yes", "no"))
_MOST_TYPOS = 0.05  # the share of a column of numbers that may be unreadable
_MOSTLY_UNIQUE = 0.95  # a column with this share of distinct values would teach nothing as whole cells
_WHOLE_NUMBER = re.compile(rf"-?[0-9]+|{SAVED_FLOAT.pattern}")
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[0-9][0-9., ]*|-?[0-9][0-9., ]*?( ?[%$€£¥]| [^\W\d]{1,8})")
_LEADING_ZERO = re.compile("0[0-9]+")
_MOST_TEXTS_JUDGED = 3000
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d|1\d{9}(\d{3})?(\.\d+)?$|\d\d?[./]\d\d?[./]\d{2,4} \d\d?:\d\d")


@dataclass(frozen=True)
class Guess:
    """A slot for a column, and the reason for it. The slot's name is the column's, followed by `suffix`."""

    reason: str
    keys: dict[str, Any] = field(default_factory=dict)
    suffix: str = ""
    left_out: bool = False  # if so, `reason` says why the column gets no slot
    holds_quantities: bool = False  # if so, the order of the column's numbers may mean something


def guess_slots(column: str, cells: Distinct, decimal: str | None, keep_times: bool = False) -> list[Guess]:
    """Return the slots for a column: one; two, if it can be read in two ways; or one for each number of a vector."""
    types = set(map(type, cells.values))
    try:
        if list in types:
            return _guess_lists([list(map(_text, each)) for each in lists.first_lists(cells.values)], {})
        texts = _count_texts(cells, types)
    except (ValueError, TypeError):
        return [Guess("its cells are neither plain values nor lists of them.", left_out=True)]
    if not texts:
        return [Guess("empty in the sample", {"type": "id"})]
    if all(text.strip().lower() in _BOOLEAN_WORDS for text in texts):
        return [Guess("true or false", {"type": "bool"})]
    if not (keep_times or names.is_like_an_id(column)) and _look_like_times(texts, cells):
        reason = "it looks like a time, which never comes again. To run on event time, give it as --time."
        return [Guess(reason, left_out=True)]

    numbers, missing_words = _read_numbers(texts, decimal)
    if not numbers or _may_be_lists(numbers):
        return _guess_text(texts)
    keys = {"missing": missing_words} if missing_words else {}
    guesses = _guess_numbers(column, numbers, texts)
    return [replace(guess, keys=guess.keys | keys, holds_quantities=True) for guess in guesses]


def number_or_none(text: str, decimal: str | None) -> float | None:
    try:
        return to_number(text, decimal)
    except ValueError:
        return None


def _count_texts(cells: Distinct, types: set[type]) -> Counter[str]:
    """Count the text of each cell that is not missing."""
    counts = np.bincount(cells.codes).tolist()
    texts: Counter[Any] = Counter()
    if types <= {str, NoneType}:
        texts.update(dict(zip(cells.values, counts, strict=True)))
    else:
        for value, count in zip(cells.values, counts, strict=True):
            texts[_text(value)] += count
    del texts[""]
    del texts[None]
    return texts


def _text(value: Any) -> str:
    """A huge float is an error in a text slot, but here it may yet turn out to be a number."""
    return repr(value) if isinstance(value, float) and abs(value) >= EXACT_BELOW else to_text(value)


def _look_like_times(texts: Counter[str], cells: Distinct) -> bool:
    """Return whether these are dates or Unix times that mostly rise. A log's times do; birthdays and IDs do not."""
    if len(texts) < 20 or not all(map(_TIME.match, texts)):
        return False
    spellings = list(map(_text, cells.values))
    in_order = [spellings[code] for code in cells.codes.tolist() if spellings[code]]
    rises = [earlier < later for earlier, later in pairwise(in_order) if earlier != later]
    return sum(rises) > 0.8 * len(rises)


def _read_numbers(texts: Counter[str], decimal: str | None) -> tuple[dict[str, float], list[str]]:
    """Return each text's number, and the words that stand for missing. Both are empty if the column is text.

    A few typos do not make a column of fractions text: reading the file will name them.
    """
    numbers = {}
    missing_words = []
    typos = 0
    most_typos = _MOST_TYPOS * texts.total()
    for text, count in texts.items():
        # Most are plain digits, which need none of the rules.
        number = float(text) if text.isdecimal() else number_or_none(text, decimal)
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


def _may_be_lists(numbers: dict[str, float]) -> bool:
    """Return whether cells such as "120 250" may be two IDs. A fraction, or a cell such as "1 050", rules that out."""
    spaced = [text.strip() for text in numbers if " " in text.strip()]
    return bool(spaced) and not any(re.search("[.,]| 0", text) for text in spaced)


def _guess_text(texts: Counter[str]) -> list[Guess]:
    whole = Guess(f"{len(texts):,} distinct values in the sample", _type_of_ids(texts))
    some = list(islice(texts, _MOST_TEXTS_JUDGED))
    if len(texts) > FEW_VALUES and sum(map(bool, map(_WITH_UNIT.fullmatch, some))) > (1 - _MOST_TYPOS) * len(some):
        return [Guess(f"WARNING: read as text. For numbers, save cells such as {quote(some[0])} without their unit.")]
    missing_words = [text for text in some if text.lower() in _MISSING_WORDS]
    listed = lists.find_lists([text for text in some if text not in missing_words])
    if listed is None:
        return [whole]
    guesses = _guess_lists(listed.items, listed.keys)
    if missing_words and "element" in guesses[0].keys:
        return [replace(guess, keys=guess.keys | {"missing": missing_words}) for guess in guesses]
    if not listed.may_be_names:
        return guesses
    distinct_share = len(texts) / texts.total()
    has_capitals = sum(text[0].isupper() for text in some) > len(some) / 2
    if has_capitals and distinct_share < 0.5:  # titles that come again are the items' IDs
        return [whole]
    if has_capitals or distinct_share <= _MOSTLY_UNIQUE:
        return [whole, *(replace(guess, suffix="_words") for guess in guesses)]
    return guesses


def _guess_lists(items: list[list[str]], keys: dict[str, Any]) -> list[Guess]:
    """`keys` say how a cell is cut into its items."""
    if any("..." in each and len(each) == 7 for each in items):
        return [Guess('NumPy has cut its lists short, with "...". Save them as JSON or Parquet.', left_out=True)]
    vectors = lists.as_vectors(items)
    if vectors is not None:
        guesses = [_guess_quantity(values[~np.isnan(values)]) for values in vectors.T]
        return [
            Guess(f"a vector's {guess.reason}", guess.keys | {"element": position}, f"_{position}")
            for position, guess in enumerate(guesses)
        ]
    texts = Counter(item for each in items for item in each if item)
    return [Guess(f"lists, of at least {len(texts):,} distinct values", _type_of_ids(texts) | keys)]


def _type_of_ids(texts: Counter[str]) -> dict[str, Any]:
    """Choose the type `id` where many values are whole numbers, since pandas writes 7 as 7.0 once a column has a gap.

    That type refuses a float that is too large to hold its digits, so a column that has those already stays text.
    """
    some = list(islice(texts, _MOST_TEXTS_JUDGED))
    whole = list(filter(_WHOLE_NUMBER.fullmatch, some))
    if 3 * len(whole) < len(some) or any(abs(float(text)) >= EXACT_BELOW for text in filter(_is_float, whole)):
        return {}
    return {"type": "id"}


def _is_float(text: str) -> bool:
    return not text.lstrip("-").isdigit()


def _guess_numbers(column: str, numbers: dict[str, float], counts: Counter[str]) -> list[Guess]:
    values = np.repeat(list(numbers.values()), [counts[text] for text in numbers])
    values = values[~np.isnan(values)]
    distinct = len(np.unique(values))
    seen = f"{distinct:,} distinct values in the sample"
    if not distinct or any(map(_LEADING_ZERO.fullmatch, numbers)):
        return [Guess(f"IDs, since some have leading zeros; {seen}", _type_of_ids(counts))]
    if not (np.isfinite(values) & (values == np.trunc(values))).all():
        return [_guess_quantity(values)]

    # Only the type int reads other spellings, such as 1,234.
    is_plain = all(text.isdigit() or _WHOLE_NUMBER.fullmatch(text) or text.lower() == "nan" for text in numbers)
    as_ids = _type_of_ids(counts) if is_plain else {"type": "int"}
    if names.is_like_an_id(column) or distinct <= 2 or np.abs(values).max() >= EXACT_BELOW:
        return [Guess(seen, as_ids)]
    if distinct <= FEW_VALUES:
        return [Guess(f"whole numbers, each with its own FID; {seen}", {"type": "int", "dense": True})]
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
