"""JSON Lines from standard input."""

import os
import queue
import threading
import time

from ....featurizer import InputError
from ....featurizer.files.jsonl import parse_line
from .feed import LONGEST_WAIT_SECONDS, QUIET_SECONDS, Feed, Message

MAX_LINE_BYTES = 16_000_000


class StandardInput(Feed):
    """A thread reads whole lines into a short queue. A message's id is its line number."""

    def __init__(self, descriptor: int = 0) -> None:
        self._lines: queue.Queue[list[bytes] | InputError | None] = queue.Queue(maxsize=16)
        self._line_count = 0
        self._peeked: list[Message] = []
        self._has_ended = False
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
                numbered = enumerate(lines, start=self._line_count + 1)
                messages = [self._parse(number, line) for number, line in numbered if line.strip()]
                self._line_count += len(lines)
        return messages

    def _parse(self, number: int, line: bytes) -> Message:
        if len(line) > MAX_LINE_BYTES:
            return Message(number, InputError(f"{self.where(number)}: it is longer than {MAX_LINE_BYTES:,} bytes."))
        try:
            return Message(number, parse_line(line, self.where(number)))
        except InputError as error:
            return Message(number, error)

    def where(self, message_id: int) -> str:
        return f"standard input, line {message_id}"
