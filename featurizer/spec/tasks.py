"""Tasks: what a model predicts, and which cells of a column count as a click."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, field_validator, model_validator

from ...common.errors import SpecError, quote
from ...common.options import Options

MAX_TASKS = 32

Loss = Literal["bce", "mse"]
Name = Annotated[str, Field(min_length=1, max_length=256)]

_OPERATORS: dict[str, Callable[[Any, float], Any]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"\s*({'|'.join(_OPERATORS)})\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*")


class Comparison(NamedTuple):
    """A test of a number, such as ">=4"."""

    sign: str
    number: float

    @classmethod
    def parse(cls, text: str) -> "Comparison | None":
        """Return the comparison that a text spells, or None if it spells none."""
        match = _COMPARISON.fullmatch(text)
        return cls(match[1], float(match[2])) if match else None

    def holds(self, values: Any) -> Any:
        """Test a number, or each number of an array."""
        return _OPERATORS[self.sign](values, self.number)


def parse_positive(text: str) -> str | list[str]:
    """Turn the text of `--positive` into a task's `positive`: a comparison with a number, or a list of words.

    >>> [parse_positive(text) for text in (">= 4", "buy, cart", ">50K")]
    ['>=4', ['buy', 'cart'], ['>50K']]
    """
    if Comparison.parse(text):
        return "".join(text.split())
    words = [word.strip() for word in text.split(",")]
    if not all(words) or any(map(Comparison.parse, words)):
        raise SpecError(f'{quote(text)} is neither one comparison, such as ">=4", nor words, such as "buy,cart".')
    return words


def position_as_name(column: Any) -> Any:
    """A file with no header has the columns "1", "2" and so on, which a spec may write as numbers."""
    return str(column) if type(column) is int else column


class Task(Options):
    """One `[tasks.NAME]` table, as written."""

    column: Name | None = None
    positive: str | Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = None
    loss: Loss = "bce"
    needs_feedback: bool | None = None

    _read_position = field_validator("column", mode="before")(position_as_name)

    @field_validator("positive", mode="before")
    @classmethod
    def _read_positive(cls, positive: Any) -> Any:
        if positive is None:
            return None
        if isinstance(positive, str):
            try:
                return parse_positive(positive)
            except SpecError as error:
                raise ValueError(str(error)) from None
        words = positive if isinstance(positive, list) else [positive]
        if not words or not all(isinstance(word, str | int | float) and str(word).strip() for word in words):
            raise ValueError('should be a comparison, such as ">=4", or a list of words, such as ["buy", "cart"].')
        return [str(word).strip() for word in words]

    @model_validator(mode="after")
    def _check_combination(self) -> "Task":
        if self.loss == "mse" and self.positive is not None:
            raise ValueError('a task with loss = "mse" predicts the number itself, so it cannot have "positive".')
        return self

    def target(self, name: str) -> "Target":
        positive = tuple(self.positive) if isinstance(self.positive, list) else self.positive
        return Target(name, self.column or name, self.loss, positive, bool(self.needs_feedback))


@dataclass(frozen=True)
class Target:
    """One task, with its defaults worked out.

    `positive` is a comparison such as ">=4", or a tuple of words, or None where the cells are labels already.
    With `needs_feedback`, a shown row that gets no feedback for this task has no label for it. Otherwise it has 0.
    """

    name: str
    column: str
    loss: Loss = "bce"
    positive: str | tuple[str, ...] | None = None
    needs_feedback: bool = False
