"""What every kind of live input provides."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from ....featurizer import InputError
from ....store import Mark
from ..progress import StoredProgress
from .cursor import Cursor

QUIET_SECONDS = 0.5  # a partial batch is learned when nothing has come for this long,
LONGEST_WAIT_SECONDS = 2.0  # or when it has waited this long for a trickle to fill it


class Message(NamedTuple):
    """One raw example. Each has a higher `id` than the one before. `row` is the error if it could not be parsed."""

    id: int
    row: dict[str, Any] | InputError


class Feed(ABC):
    """Messages in the order of their arrival. A feed that cannot be read again needs only the abstract methods."""

    can_be_read_again = False
    order_is_repeatable = True
    """Whether messages come in the same order when they are read again."""
    trimmed = 0
    """How many messages were deleted before they could be read."""

    @abstractmethod
    def peek(self, most: int) -> list[Message]:
        """Wait for the first message, and return up to `most` of those that come with it. They stay to be received."""

    @abstractmethod
    def receive(self, seconds: float) -> list[Message] | None:
        """Return the next messages, waiting that long for the first. Return None at the end of the input."""

    @abstractmethod
    def where(self, message_id: int) -> str:
        """Name a message in an error."""

    def resume(self, progress: StoredProgress) -> tuple[Cursor, Cursor | None]:
        """Return what the store has learned, and what it will have once a partial update is finished.

        The next message received is the first one after the first cursor's `all_through`.
        """
        return Cursor(), None

    def mark(self, cursor: Cursor) -> Mark | None:
        """Return the mark to commit with the update that brings the store to this cursor."""
        return None

    def acknowledge(self, cursor: Cursor) -> None:  # noqa: B027
        """Note that the store has committed everything that this cursor covers."""

    def lag(self) -> tuple[int | None, float | None]:
        """Return how many messages are not yet acknowledged, and the oldest one's age. Any thread may ask."""
        return None, None

    def close(self) -> None:  # noqa: B027
        pass
