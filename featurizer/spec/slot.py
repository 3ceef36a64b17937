"""One slot of a spec, as written, and the combinations of keys that it may have."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from ...common.errors import quote
from ...common.options import Choice, Options
from ...common.units import Duration, Size
from .features import Pooling, ValueType
from .tasks import Name, position_as_name

MAX_SLOT_ID = 32_767
MAX_LIST_LENGTH = 10_000

Dim = Annotated[int, Field(ge=1, le=4096)]
MinCount = Annotated[int, Field(ge=1, le=65_535)]
Dtype = Literal["float32", "float16"]

STORAGE_KEYS = ("dim", "ttl", "min_count", "mode", "budget", "counts", "dtype")


class Slot(Options):
    """One `[slots.NAME]` table, as written. A storage key left out takes the spec's default."""

    id: Annotated[int, Field(ge=1, le=MAX_SLOT_ID)] | None = None
    column: Name | None = None
    type: ValueType | None = None
    encoder: Choice | None = None
    dense: bool = False
    missing: list[Name] | None = None
    split: Name | None = None
    brackets: bool | None = None
    element: Annotated[int, Field(ge=0, lt=MAX_LIST_LENGTH)] | None = None
    pooling: Pooling = "mean"
    max_length: Annotated[int, Field(ge=1, le=MAX_LIST_LENGTH)] | None = None
    share: Name | None = None
    cross: Annotated[list[Name], Field(min_length=2, max_length=8)] | None = None
    retired: bool = False

    dim: Dim | None = None
    ttl: Duration | None = None
    min_count: MinCount | None = None
    mode: Choice | None = None
    budget: Size | None = None
    counts: bool | None = None
    dtype: Dtype | None = None
    companions: Annotated[list[Name], Field(min_length=1, max_length=3)] | None = None
    content: Name | None = None

    _read_position = field_validator("column", mode="before")(position_as_name)

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.share is not None:
            self._refuse(
                "shares another's embedding rows",
                "id",
                "type",
                "encoder",
                "cross",
                "companions",
                "content",
                *STORAGE_KEYS,
            )
        elif self.id is None:
            raise ValueError(f'needs an "id" from 1 to {MAX_SLOT_ID}, or "share".')
        if self.companions is not None:
            self._refuse("has companions", "content")
        if self.cross is not None:
            self._refuse("is a cross", "column", "type", "missing", "split", "brackets")
        if self.type != "number":
            self._refuse('lacks type = "number"', "encoder", "element")
        if self.dense and self.type not in ("number", "int"):
            raise ValueError('"dense" needs type = "number" or "int".')
        if self.type == "number" or self.dense:
            self._refuse("holds one number", "split", "brackets", "max_length")
            if self.pooling == "none":
                raise ValueError("a slot that holds one number cannot be a sequence.")
        return self

    def _refuse(self, reason: str, *keys: str) -> None:
        """Raise if any of the keys is set. `reason` completes "a slot that ..."."""
        for key in keys:
            if getattr(self, key) is not None:
                raise ValueError(f"a slot that {reason} cannot have {quote(key)}.")
