"""What every live source of rows provides, and how its rows become batches."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...featurizer import InputError
from ...store import Mark

QUIET_SECONDS = 0.5  # a partial batch is learned when nothing has come for this long,
LONGEST_WAIT_SECONDS = 2.0  # or when it has waited this long for a trickle to fill it


class Message(NamedTuple):
    """`id` names it in errors. `row` is the error if it could not be parsed."""

    id: str
    row: dict[str, Any] | InputError


class Feed(ABC):
    def __init__(self) -> None:
        self._held: list[Message] = []
        self._unfinished: list[Message] = []
        self._ended = False

    @abstractmethod
    def receive(self, most: int, seconds: float) -> list[Message] | None:
        """Return the next messages, waiting that long for the first; None at the end of the input."""

    @abstractmethod
    def where(self, message: Message) -> str: ...

    def mark(self, last: Message) -> Mark | None:
        """Return what to commit with the update that learns the messages up to this one."""
        return None

    def resume(self, marks: list[Mark], partial: Mark | None) -> None:  # noqa: B027
        """Take the marks of earlier runs, so as not to give again what they learned, and to finish a partial one."""

    def acknowledge(self, messages: list[Message]) -> None:  # noqa: B027
        """These messages have been learned."""

    def close(self) -> None:  # noqa: B027
        pass

    def peek(self, most: int) -> list[Message]:
        """Wait for the first message, and return up to `most` of those that come with it. They stay to be read."""
        while not self._held and not self._ended:
            self._fill(most, None)
        self._fill(most, None)
        return self._held[:most]

    def batches(self, size: int, group: str | None) -> Iterator[list[Message]]:
        """Yield batches that run on to the end of their last group, and an empty one now and then while idle."""
        if self._unfinished:
            yield self._unfinished
        while self._held or not self._ended:
            cut = self._fill(size, group)
            batch, self._held = self._held[:cut], self._held[cut:]
            yield batch

    def _fill(self, size: int, group: str | None) -> int:
        deadline, cut = time.monotonic() + LONGEST_WAIT_SECONDS, size
        while True:
            while (
                group and cut < len(self._held) and _value(self._held[cut], group) == _value(self._held[cut - 1], group)
            ):
                cut += 1
            if cut + bool(group) <= len(self._held):
                return cut
            if self._ended or time.monotonic() > deadline:
                return len(self._held)
            messages = self.receive(size, QUIET_SECONDS)
            self._ended = messages is None
            if not messages:
                return len(self._held)
            self._held += messages


def _value(message: Message, column: str) -> Any:
    return message.row.get(column, message.id) if isinstance(message.row, dict) else message.id
