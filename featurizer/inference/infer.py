"""A spec for a file, from a sample of its first rows. Labels decide nothing but a warning."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from types import NoneType
from typing import Any

import numpy as np
import tomlkit

from ...common.errors import CellError, InputError, quote
from ..buckets import Buckets, Log, Quantile
from ..files import read_rows
from ..parsing import outcomes
from ..parsing.text import EXACT_BELOW, to_number, to_text
from . import clues
from .sample import Sample, take_sample

FEW_VALUES = 256  # whole numbers with no more distinct values than this each get a row

_ID_WORD = re.compile(
    r"(ids?|uid|uuid|guid|key|code|hash|sku|asin|isbn|ip|zip|zipcode|postcode|phone|user|item|ad|movie|product|article"
    r"|session|campaign|customer|visitor|advertiser|creative|site|app|shop)(id)?"
)
_MISSING_WORDS = frozenset(("na", "n/a", "#n/a", "null", "none", "\\n", "-", "?"))
_MOST_SLIPS = 0.05
_LIST_SEPARATORS = "|;^,"
_BOOLEAN_WORDS = frozenset(("true", "false", "yes", "no"))


@dataclass(frozen=True)
class Roles:
    """The columns that are not features, and how the file spells times and numbers, if that is known."""

    label: str | None = None
    time: str | None = None
    group: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    time_format: str | None = None
    decimal: str | None = None

    @property
    def named(self) -> dict[str, str]:
        """The spec's keys for the roles that are given."""
        return {key: column for key in ("label", "time", "group", "weight") if (column := getattr(self, key))}

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys([*self.named.values(), *self.ignore])]


@dataclass(frozen=True)
class _Guess:
    """A slot's keys and the reason for them; with no keys, the reason to leave the column out."""

    keys: dict[str, Any] | None
    reason: str
    suffix: str = ""


def infer_file(path: str | PathLike[str], roles: Roles, name: str) -> str:
    return infer_spec(take_sample(read_rows(path, roles.columns, everything=True)), roles, name)


def infer_spec(sample: Sample, roles: Roles, name: str) -> str:
    """Return a commented spec, as TOML."""
    document = tomlkit.document()
    features = {column: cells for column, cells in sample.items() if column not in roles.columns}
    decimal = roles.decimal or clues.decimal_mark(features | {"": sample.get(roles.weight or "", [])})
    time_format = roles.time_format or (roles.time and clues.time_format(sample.get(roles.time, []), roles.time))
    spellings = {key: value for key, value in {"time_format": time_format, "decimal": decimal}.items() if value}
    document.update({"name": name, **roles.named, **spellings, "dim": 8, "counts": True})
    labels = None
    with suppress(CellError):  # whoever learns from the file reports it
        labels = outcomes.labels(sample.get(roles.label or "", []), "")
    slots = tomlkit.table(is_super_table=True)
    for column, cells in features.items():
        for guess in _guesses(column, cells, decimal):
            if guess.keys is None:
                document.add(tomlkit.comment(f"{quote(column)} is left out: {guess.reason}"))
                continue
            slot, table = f"{column}{guess.suffix}", tomlkit.table()
            while slot != column and (slot in features or slot in slots):
                slot += "_"
            table.update({"id": len(slots) + 1, **({} if slot == column else {"column": column}), **guess.keys})
            slots[slot] = table.comment(_warning(cells, guess, labels, decimal) or guess.reason)
    if not slots:
        raise InputError("There are no rows, or no columns left to learn from.")
    document["slots"] = slots
    return tomlkit.dumps(document)


def _warning(cells: list[Any], guess: _Guess, labels: np.ndarray | None, decimal: str | None) -> str | None:
    texts, kind = list(map(str, cells)), (guess.keys or {}).get("type")
    distinct, numbers = set(texts), None
    if kind in ("number", "int"):
        numbers = np.array([*map({text: _number(text, decimal) for text in distinct}.get, texts)], float)
    if labels is not None and len(labels) == len(cells) and clues.gives_label_away(texts, numbers, labels):
        return "WARNING: this gives the label away. If it is not known before the click, --ignore it."
    whole = numbers is None or (numbers == np.trunc(numbers)).all()
    if whole and len(distinct) == len(texts) >= 100:
        return "WARNING: unique per row in the sample, so it may teach nothing. If no value comes again, --ignore it."
    return None


def _guesses(column: str, cells: list[Any], decimal: str | None) -> list[_Guess]:
    kinds = set(map(type, cells))
    is_list = list in kinds
    items = chain.from_iterable(cell if isinstance(cell, list) else [cell] for cell in cells) if is_list else cells
    try:
        texts = Counter(filter(None, cells) if kinds <= {str, NoneType} else map(_text, items))
    except ValueError:
        return [_Guess(None, "its cells are neither plain values nor lists of them.")]
    del texts[""]
    if not texts:
        return [_Guess({}, "empty in the sample")]
    if is_list:
        return [_Guess({}, f"lists, of {len(texts):,} distinct values in the sample")]
    if all(text.strip().lower() in _BOOLEAN_WORDS for text in texts):
        return [_Guess({"type": "bool"}, "true or false")]
    if not _is_named_like_an_id(column) and clues.look_like_times(texts):
        return [_Guess(None, "it looks like a time, which never comes again. To run on event time, give it as --time.")]
    # A few slips do not make a column of quantities text. Reading the file will name them.
    numbers, missing, slips, most_slips = dict[str, float](), [], 0, _MOST_SLIPS * texts.total()
    for text, count in texts.items():
        if (number := _number(text, decimal)) is not None:
            numbers[text] = number
        elif text.strip().lower() in _MISSING_WORDS:
            missing.append(text)
        elif (slips := slips + count) > most_slips:
            break
    if not numbers or slips > _MOST_SLIPS * sum(texts[text] for text, number in numbers.items() if number % 1):
        return [_text_guess(texts)]
    good = Counter({text: texts[text] for text in numbers})
    guesses = _number_guesses(column, good, np.array([numbers[text] for text in good]))
    return [replace(guess, keys={**(guess.keys or {}), "missing": missing}) if missing else guess for guess in guesses]


def _text(cell: Any) -> str:
    return repr(cell) if isinstance(cell, float) and abs(cell) >= EXACT_BELOW else to_text(cell)


def _number(text: str, decimal: str | None) -> float | None:
    with suppress(ValueError):
        return to_number(text, decimal)


def _text_guess(texts: Counter[str]) -> _Guess:
    for separator in filter("".join(texts).__contains__, _LIST_SEPARATORS):
        split = [text.split(separator) for text in texts]
        # In a list the same pieces come back in other combinations. In "Austin, TX" each keeps its place.
        firsts, others = {pieces[0] for pieces in split}, {piece for pieces in split for piece in pieces[1:]}
        if sum(len(pieces) > 1 for pieces in split) >= 0.1 * len(split) and (separator == "|" or firsts & others):
            return _Guess({"split": separator}, f"lists, of {len(firsts | others):,} distinct values in the sample")
    return _Guess({}, f"{len(texts):,} distinct values in the sample")


def _number_guesses(column: str, texts: Counter[str], numbers: np.ndarray) -> list[_Guess]:
    known = ~np.isnan(numbers)
    values = np.repeat(numbers[known], np.array(list(texts.values()))[known])
    distinct = len(np.unique(values))
    seen = f"{distinct:,} distinct values in the sample"
    if any(re.match(r"0[0-9]+$", text) for text in texts) or not distinct:
        return [_Guess({}, f"IDs, since some have leading zeros; {seen}")]
    if not (np.isfinite(values) & (values == np.trunc(values))).all():
        return [_quantity(values)]
    # pandas saves whole numbers as 42.0 once a column has a gap, and the type int reads those as 42.
    as_ids = {} if all(text.lstrip("-").isdigit() for text in texts) else {"type": "int"}
    if _is_named_like_an_id(column) or distinct <= 2 or np.abs(values).max() >= EXACT_BELOW:
        return [_Guess(as_ids, seen)]
    if distinct <= FEW_VALUES:
        return [_Guess({"type": "int", "dense": True}, f"whole numbers, each with a row; {seen}")]
    if distinct > len(values) / 2:
        return [_quantity(values)]
    return [_quantity(values), _Guess(as_ids, f"the same column, in case its values are IDs; {seen}", "_id")]


def _quantity(values: np.ndarray) -> _Guess:
    """Log buckets need no fitting and follow a growing range, but can put a whole column, such as years, in one."""
    values = np.clip(values, -sys.float_info.max, sys.float_info.max)
    fitted = Quantile().fit(values, None)
    if _entropy(Log(), values) >= 0.8 * _entropy(Quantile.from_dict(fitted), values):
        return _Guess({"type": "number", "dense": True}, "numbers, in log buckets")
    encoder = tomlkit.inline_table()
    encoder.update({"kind": "quantile", **fitted})
    return _Guess({"type": "number", "dense": True, "encoder": encoder}, "numbers, in buckets of equal frequency")


def _entropy(encoder: Buckets, values: np.ndarray) -> float:
    shares = np.unique(encoder.buckets(values), return_counts=True)[1] / len(values)
    return float(-(shares * np.log(shares)).sum())


def _is_named_like_an_id(column: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", column)]
    if not words or not {"n", "num", "count", "per"}.isdisjoint(words):
        return False
    return words[0] == "id" or _ID_WORD.fullmatch(words[-1]) is not None
