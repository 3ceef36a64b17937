"""JSON Lines from standard input."""

import os
import queue
import threading
import time
from collections import deque
from typing import IO

from ....featurizer import InputError
from ....featurizer.files.jsonl import parse_line
from ..progress import StoredProgress
from .cursor import Cursor
from .feed import LONGEST_WAIT_SECONDS, QUIET_SECONDS, Feed, Message

MAX_LINE_BYTES = 16_000_000
_DRAIN_SECONDS = 5.0


class StandardInput(Feed):
    """A thread reads whole lines into a short queue. A message's id is its line number.

    Lines are kept until they are acknowledged, so that another trainer in this process can go on from there.
    """

    def __init__(self, descriptor: int = 0) -> None:
        self._lines: queue.Queue[list[bytes] | InputError | None] = queue.Queue(maxsize=16)
        self._line_count = 0
        self._peeked: list[Message] = []
        self._has_ended = False
        self._cursor = Cursor()
        self._kept: deque[tuple[int, list[bytes]]] = deque()  # runs of lines, each with the number of its first
        threading.Thread(target=self._read_lines, args=[descriptor], name="fidstore-stdin", daemon=True).start()

    def _read_lines(self, descriptor: int) -> None:
        unfinished = bytearray()
        try:
            # Not sys.stdin: a thread that waits in a buffered read holds a lock that Python needs in order to exit.
            while data := os.read(descriptor, 2**18):
                finished, newline, started = data.rpartition(b"\n")
                if newline:
                    self._lines.put((bytes(unfinished) + finished).split(b"\n"))
                    unfinished.clear()
                if len(unfinished) <= MAX_LINE_BYTES:  # of a longer line, keep only enough to show that it is
                    unfinished += started
        except OSError as error:
            self._lines.put(InputError(f"Standard input cannot be read: {error}."))
        self._lines.put([bytes(unfinished)])
        self._lines.put(None)

    def peek(self, most: int) -> list[Message]:
        while not self._peeked and not self._has_ended:
            self._peeked = self._next_messages(QUIET_SECONDS)
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while len(self._peeked) < most and time.monotonic() < deadline:
            messages = self._next_messages(QUIET_SECONDS)
            if not messages:
                break
            self._peeked += messages
        return self._peeked[:most]

    def receive(self, seconds: float) -> list[Message] | None:
        messages = self._peeked or self._next_messages(seconds)
        self._peeked = []
        return None if self._has_ended and not messages else messages

    def _next_messages(self, seconds: float) -> list[Message]:
        messages: list[Message] = []
        while not messages and not self._has_ended:
            try:
                lines = self._lines.get(timeout=seconds)
            except queue.Empty:
                break
            if isinstance(lines, InputError):
                raise lines
            if lines is None:
                self._has_ended = True
            else:
                self._kept.append((self._line_count + 1, lines))
                numbered = enumerate(lines, start=self._line_count + 1)
                messages = [self._parse(number, line) for number, line in numbered if line.strip()]
                self._line_count += len(lines)
        return messages

    def resume(self, progress: StoredProgress) -> tuple[Cursor, Cursor | None]:
        self._peeked = [self._parse(number, line) for number, line in self._unacknowledged_lines()]
        return self._cursor, None

    def acknowledge(self, cursor: Cursor) -> None:
        self._cursor = cursor
        while self._kept and self._kept[0][0] + len(self._kept[0][1]) - 1 <= cursor.all_through:
            self._kept.popleft()

    def _unacknowledged_lines(self) -> list[tuple[int, bytes]]:
        numbered = (pair for first, lines in self._kept for pair in enumerate(lines, start=first))
        return [(number, line) for number, line in numbered if number > self._cursor.all_through and line.strip()]

    def set_aside(self, file: IO[bytes]) -> int:
        """Write the lines from the first that was not learned, with those that wait in the pipe. Return how many."""
        count = 0
        deadline = time.monotonic() + _DRAIN_SECONDS
        while True:
            lines = self._unacknowledged_lines()
            file.writelines(line + b"\n" for _, line in lines)
            count += len(lines)
            self._kept.clear()
            if time.monotonic() > deadline or not self._next_messages(QUIET_SECONDS):
                return count

    def _parse(self, number: int, line: bytes) -> Message:
        if len(line) > MAX_LINE_BYTES:
            return Message(number, InputError(f"{self.where(number)}: it is longer than {MAX_LINE_BYTES:,} bytes."))
        try:
            return Message(number, parse_line(line, self.where(number)))
        except InputError as error:
            return Message(number, error)

    def where(self, message_id: int) -> str:
        return f"standard input, line {message_id}"
