"""Checked tables of settings: the spec's own, and those of each mode, optimizer and encoder."""

from collections.abc import Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_serializer, model_validator

from .errors import SpecError, quote, suggest


def explain(error: ValidationError, where: str = "") -> str:
    """Return pydantic's first error as one sentence, which starts with `where` and the path of the key."""
    first = error.errors(include_url=False)[0]
    path = ".".join(str(part) for part in (where, *first["loc"]) if part != "")
    if first["type"] == "value_error":
        problem = first["msg"].removeprefix("Value error, ")
    elif first["type"] == "missing":
        problem = "this key is required."
    elif first["type"] == "model_type":
        problem = f"should be a table of keys and values, not {quote(first['input'])}."
    else:
        problem = f"{first['msg'].removeprefix('Input ')}; got {quote(first['input'])}."
    return f"{path}: {problem}" if path else problem


class Options(BaseModel):
    """A frozen table of settings, in which an unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table:
            if key not in cls.model_fields:
                hint = suggest(str(key), cls.model_fields) if cls.model_fields else "It takes no options."
                raise ValueError(f"unknown key {quote(key)}. {hint}")
        return table

    @classmethod
    def from_dict(cls, table: Any, where: str = "") -> Self:
        """Check plain data. Raises `SpecError`, whose message starts with `where`."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise SpecError(explain(error, where)) from None


_Kind = TypeVar("_Kind", bound=Options)


class Choice(BaseModel):
    """One of several kinds, written `"qr"` or `{ kind = "qr", join = "product" }`. The kind checks its options."""

    model_config = ConfigDict(extra="allow", frozen=True, strict=True, defer_build=True)

    kind: str

    @model_validator(mode="before")
    @classmethod
    def _read_bare_name(cls, choice: Any) -> Any:
        return {"kind": choice} if isinstance(choice, str) else choice

    @model_serializer
    def _write_bare_name(self) -> str | dict[str, Any]:
        return {"kind": self.kind, **self.model_extra} if self.model_extra else self.kind

    def build(self, kinds: Mapping[str, type[_Kind]], where: str) -> _Kind:
        """Return an instance of the chosen class among `kinds`, with its options checked."""
        if self.kind not in kinds:
            raise SpecError(f"{where}: unknown kind {quote(self.kind)}. {suggest(self.kind, kinds)}")
        return kinds[self.kind].from_dict(self.model_extra, where)

    def completed(self, kinds: Mapping[str, type[_Kind]], where: str) -> "Choice":
        """Return the choice with every default written out.

        A store keeps it so. Its embedding rows then keep their meaning if a later release has other defaults.
        """
        return Choice(kind=self.kind, **self.build(kinds, where).model_dump(exclude_none=True))
