"""What every backend provides for the impression log. It moves bytes, and knows nothing of FIDs.

Impressions are numbered from 1 as they arrive. Each passes five marks, which only move forward, but for `acknowledged`:

    1 ..... forgotten ..... trimmed ..... acknowledged ..... closed ..... recorded
      gone         only its id     learned, but       backlog       waiting: feedback
                   and labels      kept for a                       is accepted
                                   rollback

The labels of a closed impression never change, so a batch that is read again is the same batch.

The log has a clock that never goes back, and a window closes once that clock has passed its end. Under event time the
clock follows the median of the last three impressions' times, so one stray time cannot move it. A window opens at its
impression's own time, which is checked once two more impressions have come: it is then moved to be no later than the
clock, and no earlier than the window before. So windows end in the order of their numbers. If several stray times do
carry the clock ahead, later times stay far behind it; after `BEHIND_IMPRESSIONS` of them, an `offset` is added to all
times so that the clock runs again.

Each method is one atomic step, and is safe to repeat. `redis/lua/impressions*.lua` and `folder/impressions.py` hold
the same rules, since Redis runs only Lua; tests/store/impressions runs on both.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

KEPT_WINDOWS = 6  # a learned impression is kept until so many windows have passed since its own closed
SHORTEST_MEMORY_MS = 60_000  # on the wall clock: the least that an id, or feedback with no impression, is remembered
MAX_EARLY_FEEDBACK = 100_000
BEHIND_IMPRESSIONS = 100
ID_BYTES = 300  # about what a backend spends on an impression besides its data and places
CLEANED_PER_CALL = 2048

Outcome = Literal["recorded", "lost", "accepted", "early", "late", "not shown", "repeated"]


@dataclass
class LogState:
    """The log's marks and counters. Times are in milliseconds, and the `*_rows` count examples from the log's start.

    `epoch` is random, and tells this log from any other. `early` counts the feedback that waits for its impression.
    `erasures` is the serial number of the last erasure. `progress` is the learner's, and means nothing to a backend.
    """

    epoch: str
    window: int
    clock: int = 0
    last_opened: int = 0
    offset: int = 0
    behind: int = 0
    times: list[int] = field(default_factory=list)
    recorded: int = 0
    recorded_rows: int = 0
    closed: int = 0
    closed_rows: int = 0
    acknowledged: int = 0
    trimmed: int = 0
    forgotten: int = 0
    bytes: int = 0
    early: int = 0
    lost: int = 0
    late: int = 0
    unmatched: int = 0
    erasures: int = 0
    progress: str = ""


class Settings(NamedTuple):
    """What a caller's spec says. `window`, in milliseconds, counts only for a new log and in `poll`."""

    window: int
    budget: int
    event_time: bool


class Impression(NamedTuple):
    """One that is ready to be written. `id` is a digest of 16 bytes, and `places` looks like ";0;4;2;"."""

    id: bytes
    places: bytes
    rows: int
    time: int
    data: bytes


class Feedback(NamedTuple):
    """`labels` has a field for each task, which is empty if this says nothing of that task: "1.0,,12.5"."""

    id: bytes
    place: int
    labels: bytes


class StoredImpression(NamedTuple):
    """`rows_through` counts its examples and all earlier ones. `labels` has ";PLACE=LABELS" for each labelled row.

    Late feedback is remembered there too, as ";latePLACE=LABELS".
    """

    number: int
    rows_through: int
    data: bytes
    labels: bytes


class Erasure(NamedTuple):
    """The int64 `fids` must be left out of the impressions up to number `through`."""

    serial: int
    through: int
    fids: bytes


class ImpressionBackend(ABC):
    """The impression log of one namespace. Threads may share it."""

    @abstractmethod
    def write(self, settings: Settings, writes: Sequence[Impression | Feedback]) -> list[Outcome]:
        """Add impressions and feedback, in order.

        An impression is left out if its id is known or the budget is spent. Of several labels for one row and task
        the highest stands, so their order does not matter.
        """

    @abstractmethod
    def poll(self, settings: Settings) -> tuple[LogState, int]:
        """Take the settings' window, and close the windows that have ended.

        Return the state, and for how many milliseconds the oldest impression of the backlog has been closed.
        """

    @abstractmethod
    def read(self, after: int, through: int, rows: int) -> list[StoredImpression]:
        """Return the kept impressions between two numbers, in order, until they have so many rows."""

    @abstractmethod
    def acknowledge(self, settings: Settings, through: int, progress: str) -> None:
        """Note how far the learner is, and delete some of what is no longer needed.

        Learned data goes early while over half of the budget is spent, and ids while over nine tenths are.
        """

    @abstractmethod
    def add_erasure(self, fids: bytes) -> None:
        """Do nothing if no impression is kept. An erasure is itself kept for as long as its impressions are."""

    @abstractmethod
    def erasures(self, after: int) -> list[Erasure]:
        """Return those with a later serial number, in order."""
