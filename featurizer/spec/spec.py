"""The spec: one TOML file that describes features and their storage."""

import math
import tomllib
from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ...common.errors import InputError, SpecError, quote, suggest
from ...common.options import Choice, Options
from ...common.units import Duration, Size
from ..buckets import choose_buckets
from .features import Feature, Features
from .slot import Dim, Dtype, MinCount, Slot
from .tasks import MAX_TASKS, Name, Target, Task, position_as_name

HalfLife = Annotated[int, Field(ge=1, le=10**12)]


class Spec(Options):
    """Features and their storage. Make one with `load`, `loads`, `from_dict` or `for_columns`.

    `targets` gives the tasks, however they were written. `label` is the column of the first.
    """

    name: Annotated[str, Field(min_length=1, max_length=64)] = "default"
    label: Name | None = None
    weight: Name | None = None
    group: Name | None = None
    time: Name | None = None
    time_format: Name | None = None
    decimal: Literal[",", "."] | None = None
    separator: Annotated[str, Field(min_length=1, max_length=16)] | None = None
    encoding: Name | None = None
    join_window: Duration | None = None
    join_budget: Size | None = None
    seed: Annotated[int, Field(ge=0, lt=2**53)] = 0
    init_scale: Annotated[float, Field(ge=0, le=1000)] = 0.01

    dim: Dim = 16
    ttl: Duration = math.inf
    min_count: MinCount = 1
    mode: Choice = Field(default_factory=lambda: Choice(kind="full"))
    budget: Size | None = None
    dtype: Dtype | None = None
    counts: bool = False
    half_lives: Annotated[list[HalfLife], Field(min_length=1, max_length=8)] = Field(
        default=[300, 3_000, 30_000, 1_000_000]
    )

    optimizer: Choice = Field(default_factory=lambda: Choice(kind="rowwise_adagrad"))
    tasks: Annotated[dict[Name, Task], Field(min_length=1, max_length=MAX_TASKS)] | None = None
    slots: Annotated[dict[Name, Slot], Field(min_length=1)]

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML file."""
        try:
            return cls.loads(Path(path).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise SpecError(f"{path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise SpecError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
        except SpecError as error:
            raise SpecError(f"{path}: {error}") from None

    @classmethod
    def loads(cls, text: str) -> Self:
        """Parse TOML text."""
        try:
            return cls.from_dict(tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SpecError(f"not valid TOML: {error}.") from None

    @classmethod
    def for_columns(cls, columns: Iterable[str], **settings: Any) -> Self:
        """Hash each column as text. Slot ids count from 1 in the order given."""
        names = [columns] if isinstance(columns, str) else list(columns)
        slots = {column: {"id": number} for number, column in enumerate(names, start=1)}
        if len(slots) < len(names):
            raise SpecError("A column is named twice.")
        return cls.from_dict({**settings, "slots": slots})

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `from_dict` reads back."""
        return self.model_dump(exclude_none=True, exclude={"label"} if self.tasks else None)

    _read_positions = field_validator("label", "weight", "group", "time", mode="before")(position_as_name)

    @field_validator("optimizer", mode="before")
    @classmethod
    def _default_optimizer(cls, table: Any) -> Any:
        return {"kind": "rowwise_adagrad", **table} if isinstance(table, dict) else table

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator is not None and not {'"', "\n", "\r"}.isdisjoint(separator):
            raise ValueError("cannot hold a double quote or a line break.")
        return separator

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            if encoding is not None:
                "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(f'{quote(encoding)} is not a text encoding. Write, say, "cp1252" or "utf-16".') from None
        return encoding

    @model_validator(mode="after")
    def _settle_tasks(self) -> Self:
        """Set `label` from `tasks`. One task that `label` can say in full is kept in that form, so both are equal."""
        if self.tasks is None:
            return self
        if self.label is not None:
            raise ValueError('"label" is the short form of one task, so give "label" or [tasks], not both.')
        name, task = next(iter(self.tasks.items()))
        first = task.target(name)
        if len(self.tasks) == 1 and first.needs_feedback:
            raise ValueError(f"tasks.{name}: the only task has a label in every row, so it cannot need feedback.")
        # The model is frozen, so its fields cannot be assigned.
        vars(self).update(label=first.column)
        if len(self.tasks) == 1 and first == Target(name, name):
            vars(self).update(tasks=None)
        return self

    @model_validator(mode="after")
    def _check_slots(self) -> Self:
        owners: dict[int, str] = {}
        for name, slot in self.slots.items():
            if slot.id is not None and owners.setdefault(slot.id, name) != name:
                raise ValueError(f"slots {quote(owners[slot.id])} and {quote(name)} both have id {slot.id}.")
            if not slot.retired:
                self._check_references(name, slot)
        if not self.features:
            raise ValueError("every slot is retired.")
        label_columns = {target.column for target in self.targets}
        for feature in self.features:
            if feature.column in label_columns or feature.content in label_columns:
                raise ValueError(f"slots.{feature.name}: reads the label column, which would give the answer away.")
        if self.time_format is not None and self.time is None:
            raise ValueError('"time_format" needs "time".')
        if self.join_window == math.inf:
            raise ValueError('"join_window" cannot be "never", since nothing would be learned. Write, say, "10m".')
        if self.join_window is not None and self.label is None:
            raise ValueError('"join_window" needs "label", which names what feedback gives, such as label = "click".')
        if self.join_budget is not None and self.join_window is None:
            raise ValueError('"join_budget" needs "join_window".')
        return self

    def _check_references(self, name: str, slot: Slot) -> None:
        references = [("cross", other) for other in slot.cross or ()]
        references += [("companions", other) for other in slot.companions or ()]
        if slot.share:
            references.append(("share", slot.share))
        for key, other in references:
            where = f"slots.{name}.{key}"
            if other not in self.slots:
                raise ValueError(f"{where}: there is no slot {quote(other)}. {suggest(other, self.slots)}")
            target = self.slots[other]
            if target.retired:
                raise ValueError(f"{where}: slot {quote(other)} is retired.")
            if target.cross:
                raise ValueError(f"{where}: slot {quote(other)} is itself a cross. Name its parts.")
            if slot.share and (target.share or target.type == "number"):
                raise ValueError(f"{where}: name a text, id, int or bool slot that has an id.")

    def setting(self, slot: str, key: str) -> Any:
        """Return a storage setting of a slot: its own, or else the spec's default."""
        own = getattr(self.slots[self.slots[slot].share or slot], key)
        return getattr(self, key) if own is None else own

    @cached_property
    def targets(self) -> tuple[Target, ...]:
        """The tasks, in the order written. `label` gives one, which is named after its column."""
        if self.tasks is not None:
            return tuple(task.target(name) for name, task in self.tasks.items())
        return () if self.label is None else (Target(self.label, self.label),)

    def without(self, *keys: str) -> "Spec":
        """Return the spec without these of "label", "weight", "time" and "group". "label" stands for all tasks."""
        dependents = {"label": ("tasks", "join_window", "join_budget"), "time": ("time_format",)}
        dropped = {*keys, *(dependent for key in keys for dependent in dependents.get(key, ()))}
        return Spec.from_dict({key: value for key, value in self.to_dict().items() if key not in dropped})

    @cached_property
    def features(self) -> Features:
        """The slots that are not retired, in batch order: by id, with those that share an id after its owner."""
        features = [self._feature(name) for name, slot in self.slots.items() if not slot.retired]
        features.sort(key=lambda each: (each.id, self.slots[each.name].share is not None, each.name))
        return Features(features)

    def _feature(self, name: str) -> Feature:
        slot = self.slots[name]
        owner = self.slots[slot.share or name]
        assert owner.id is not None
        encoder = None
        if slot.type == "number":
            encoder = choose_buckets(slot.encoder or Choice(kind="log"), f"slots.{name}.encoder")
        return Feature(
            name=name,
            id=owner.id,
            dim=self.setting(name, "dim"),
            column=None if slot.cross else slot.column or name,
            type=owner.type or "text",
            encoder=encoder,
            dense=slot.dense,
            decimal=self.decimal,
            missing=tuple(slot.missing or ()),
            split=slot.split,
            pooling=slot.pooling,
            max_length=slot.max_length,
            cross=tuple(slot.cross or ()),
            companions=tuple(slot.companions or ()),
            content=slot.content,
            brackets=bool(slot.brackets),
            element=slot.element,
        )

    def pick(self, slots: Iterable[str] | None) -> Features:
        """Return the named slots in batch order, or all that are not retired."""
        if slots is None:
            return self.features
        wanted = {slots} if isinstance(slots, str) else set(slots)
        known = self.features.names
        unknown = wanted.difference(known)
        if unknown:
            raise InputError(f"There is no slot {quote(min(unknown))}. {suggest(min(unknown), known)}")
        if not wanted:
            raise InputError("Name at least one slot.")
        return Features(feature for feature in self.features if feature.name in wanted)

    def slots_but(self, hidden: Iterable[str]) -> list[str]:
        """Return the names of all slots except these."""
        left_out = self.pick(hidden) if hidden else ()
        return [feature.name for feature in self.features if feature not in left_out]

    def example_row(self) -> dict[str, Any]:
        """Return a row that this spec accepts."""
        values = {"text": "abc", "id": "42", "number": 3.5, "int": 42, "bool": True}
        row: dict[str, Any] = dict.fromkeys(feature.column for feature in self.features if feature.column)
        # Where several slots read one column, the strictest type gives the value. It is the last in `values`.
        for feature in sorted(self.features, key=lambda each: list(values).index(each.type)):
            if feature.column:
                row[feature.column] = values[feature.type] if feature.element is None else [3.5]
        return row

    @cached_property
    def known_columns(self) -> frozenset[str]:
        """Every column that the spec names, also in retired slots."""
        columns = [*(target.column for target in self.targets), self.weight, self.time, self.group]
        for name, slot in self.slots.items():
            columns += [slot.column or name, slot.content]
        return frozenset(filter(None, columns))

    @cached_property
    def counted(self) -> bool:
        """Whether any slot that is not retired asks for counts."""
        return any(self.setting(feature.name, "counts") for feature in self.features)

    def label_shape(self, count: int) -> tuple[int, ...]:
        """Return the shape of the labels, or the predictions, of so many examples."""
        return (count, len(self.targets)) if len(self.targets) > 1 else (count,)

    @cached_property
    def count_shape(self) -> tuple[int, ...]:
        """The shape of one FID's counts: (2, half-lives), or for several tasks (tasks, 2, half-lives)."""
        shape = (2, len(self.half_lives))
        return (len(self.targets), *shape) if len(self.targets) > 1 else shape

    @cached_property
    def count_floats(self) -> int:
        """How many numbers one FID's counts are."""
        return math.prod(self.count_shape)

    @cached_property
    def width(self) -> int:
        """The length of the vectors that a store returns: the largest `dim` of any slot, retired or not."""
        return max(self.setting(name, "dim") for name, slot in self.slots.items() if slot.id)
