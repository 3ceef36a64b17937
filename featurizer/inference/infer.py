"""A commented spec for a file, from a sample of its first rows. The labels are used only for a warning."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import tomlkit

from ...common.arrays import Float32Array
from ...common.errors import CellError, InputError, quote
from ..files import read_rows
from ..parsing import outcomes
from . import spelling
from .guesses import Guess, guess_slots, number_or_none
from .leakage import gives_label_away
from .sample import Sample, take_sample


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
        """The columns that are given, by their keys in a spec."""
        columns = {"label": self.label, "time": self.time, "group": self.group, "weight": self.weight}
        return {key: column for key, column in columns.items() if column}

    @property
    def columns(self) -> list[str]:
        """Every column that is not a feature."""
        return list(dict.fromkeys([*self.named.values(), *self.ignore]))


def infer_file(path: str | PathLike[str], roles: Roles, name: str) -> str:
    """Return a spec for a file, as TOML. `name` is its namespace."""
    return infer_spec(take_sample(read_rows(path, roles.columns, everything=True)), roles, name)


def infer_spec(sample: Sample, roles: Roles, name: str) -> str:
    """Return a spec for a sample, as TOML, with a comment on each slot that gives the reason for it."""
    features = {column: cells for column, cells in sample.items() if column not in roles.columns}
    spellings = _spellings(sample, features, roles)
    decimal = spellings.get("decimal")
    labels = _labels(sample, roles)

    document = tomlkit.document()
    document.update({"name": name, **roles.named, **spellings, "dim": 8, "counts": True})
    slots = tomlkit.table(is_super_table=True)
    for column, cells in features.items():
        for guess in guess_slots(column, cells, decimal):
            if guess.left_out:
                document.add(tomlkit.comment(f"{quote(column)} is left out: {guess.reason}"))
                continue
            table = tomlkit.table()
            table["id"] = len(slots) + 1
            slot = column + guess.suffix
            if guess.suffix:
                table["column"] = column
                while slot in features or slot in slots:
                    slot += "_"
            table.update(guess.keys)
            slots[slot] = table.comment(_warning(cells, guess, labels, decimal) or guess.reason)
    if not slots:
        raise InputError("There are no rows, or no columns left to learn from.")
    document["slots"] = slots
    return tomlkit.dumps(document)


def _spellings(sample: Sample, features: Sample, roles: Roles) -> dict[str, str]:
    """Return the spec's `time_format` and `decimal`, where it needs them."""
    may_hold_numbers = dict(features)
    if roles.weight:
        may_hold_numbers[roles.weight] = sample.get(roles.weight, [])
    decimal = roles.decimal or spelling.decimal_mark(may_hold_numbers)
    time_format = roles.time_format
    if roles.time and not time_format:
        time_format = spelling.time_format(sample.get(roles.time, []), roles.time)
    return {key: value for key, value in {"time_format": time_format, "decimal": decimal}.items() if value}


def _labels(sample: Sample, roles: Roles) -> Float32Array | None:
    if roles.label not in sample:
        return None
    try:
        return outcomes.labels(sample[roles.label], roles.label)
    except CellError:  # training will report the bad label, with its row
        return None


def _warning(cells: list[Any], guess: Guess, labels: Float32Array | None, decimal: str | None) -> str | None:
    texts = list(map(str, cells))
    distinct = set(texts)
    numbers = None
    if guess.keys.get("type") in ("number", "int"):
        number_by_text = {text: number_or_none(text, decimal) for text in distinct}
        numbers = np.array([number_by_text[text] for text in texts], np.float64)
    if labels is not None and len(labels) == len(cells) and gives_label_away(texts, numbers, labels):
        return "WARNING: this gives the label away. If it is not known before the click, --ignore it."
    has_fractions = numbers is not None and (numbers != np.trunc(numbers)).any()
    if not has_fractions and len(distinct) == len(texts) >= 100:
        return "WARNING: unique per row in the sample, so it may teach nothing. If no value comes again, --ignore it."
    return None
