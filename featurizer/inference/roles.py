"""What the command line says about the columns of a log, and whether a spec agrees with it."""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ...common.errors import InputError, quote
from ..files import Dialect
from ..spec.spec import Spec
from ..spec.tasks import Target, Task

_ADVICE = "Leave the option out, or train under another --name."


@dataclass(frozen=True)
class Roles:
    """The options that say which columns are not features, and how the file is spelt.

    `label` is one column, or several with commas between them. Each of `positive` and `loss` is a value, or
    "COLUMN:value" for one of several labels. `keep` are features even if they look like outcomes.
    """

    label: str | None = None
    time: str | None = None
    group: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    time_format: str | None = None
    decimal: str | None = None
    positive: Sequence[str] = ()
    loss: Sequence[str] = ()
    keep: Sequence[str] = ()
    separator: str | None = None
    encoding: str | None = None

    def labels(self, known: Collection[str] = ()) -> list[str]:
        """Return the label columns. A `known` column is taken whole, and so is one in double quotes.

        >>> Roles('click,"price, net"').labels(), Roles("price, net").labels(["price, net"])
        (['click', 'price, net'], ['price, net'])
        """
        if not self.label:
            return []
        if self.label in known or "," not in self.label:
            return [self.label]
        pieces = next(csv.reader(self.label.splitlines(), skipinitialspace=True))
        columns = [piece.strip() for piece in pieces if piece.strip()]
        if not columns or len(set(columns)) < len(columns):
            raise InputError(f"--label {quote(self.label)} should name each column once, as a,b,c.")
        return columns

    @property
    def named(self) -> dict[str, str]:
        """The time, group and weight columns that are given, by their keys in a spec."""
        return _given({"time": self.time, "group": self.group, "weight": self.weight})

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.separator, self.encoding)

    def not_features(self, labels: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*labels, *self.named.values(), *self.ignore]))

    def task_tables(self, labels: Sequence[str], not_binary: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Return what --positive and --loss say of each label, as its table in a spec.

        Among several labels, an option that names no column is for the only one that is `not_binary`.
        """
        tables: dict[str, dict[str, Any]] = {label: {} for label in labels}
        unnamed = labels if len(labels) == 1 else not_binary
        for key, texts in (("positive", self.positive), ("loss", self.loss)):
            for text in texts:
                named = [label for label in labels if text.startswith(f"{label}:")]
                if not named and len(unnamed) != 1:
                    raise InputError(f"Say which label --{key} is for, as in --{key} {quote(f'COLUMN:{text}')}.")
                label = max(named, key=len) if named else unnamed[0]
                if key in tables[label]:
                    raise InputError(f"--{key} is given twice for {quote(label)}. Give words together, as buy,cart.")
                tables[label][key] = text.removeprefix(f"{label}:")
        return {label: Task.from_dict(table).model_dump(include=set(table)) for label, table in tables.items()}

    def applied_to(self, spec: Spec) -> Spec:
        """Return the spec with what these options add to it. An option that contradicts it is refused.

        The separator and the encoding describe the file at hand, so they replace the spec's.
        """
        added: dict[str, Any] = dict(self.dialect.keys)
        for key, value in (self.named | _given({"time_format": self.time_format, "decimal": self.decimal})).items():
            if getattr(spec, key) is None and key != "time":
                added[key] = value
            elif getattr(spec, key) != value:
                raise InputError(f"The spec of {quote(spec.name)} has {key} {quote(getattr(spec, key))}. {_ADVICE}")
        read_columns = {feature.column for feature in spec.features}
        for column in self.ignore:
            if column in read_columns:
                raise InputError(f"The spec of {quote(spec.name)} reads the column {quote(column)}. {_ADVICE}")
        for column in self.keep:
            if column not in read_columns:
                raise InputError(f"The spec of {quote(spec.name)} does not read the column {quote(column)}. {_ADVICE}")
        if spec.targets:
            self._check_tasks(spec)
        else:
            added["tasks"] = self._only_task()
        return Spec.from_dict(spec.to_dict() | added)

    def _check_tasks(self, spec: Spec) -> None:
        columns = list(dict.fromkeys(target.column for target in spec.targets))
        if self.label and self.labels(columns) != columns:
            raise InputError(f"The spec of {quote(spec.name)} has label {quote(','.join(columns))}. {_ADVICE}")
        not_binary = [each.column for each in spec.targets if each != Target(each.name, each.column)]
        for column, table in self.task_tables(columns, not_binary).items():
            given = Task.from_dict(table).target(column)
            for key in table:
                stored = [getattr(target, key) for target in spec.targets if target.column == column]
                if not any(_same(getattr(given, key), value) for value in stored):
                    has = f"no {key}" if stored[0] is None else f"{key} = {quote(stored[0])}"
                    raise InputError(f"The spec of {quote(spec.name)} has {has} for {quote(column)}. {_ADVICE}")

    def _only_task(self) -> dict[str, dict[str, Any]]:
        """Return the task for a spec that has none. Its store has the counts of one binary task, and no others."""
        if not self.label:
            raise InputError('The spec does not say what to predict. Give --label, or put "label" in it.')
        tables = self.task_tables([self.label], ())
        if tables[self.label].get("loss") == "mse":
            raise InputError("--loss mse cannot be added to a spec. Put the task in its [tasks].")
        return tables


def _given(options: dict[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in options.items() if value}


def _same(given: Any, stored: Any) -> bool:
    """Words are the same in any order."""
    both_words = isinstance(given, tuple) and isinstance(stored, tuple)
    return set(given) == set(stored) if both_words else given == stored
