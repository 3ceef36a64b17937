"""JSON Lines from standard input."""

import os
import queue
import threading

from ...featurizer import InputError
from ...featurizer.files.jsonl import parse_line
from .base import Feed, Message

MAX_LINE_BYTES = 16_000_000


class StandardInput(Feed):
    def __init__(self, descriptor: int = 0) -> None:
        super().__init__()
        self._lines: queue.Queue[list[bytes] | InputError | None] = queue.Queue(maxsize=16)
        self._count = 0
        threading.Thread(target=self._read, args=[descriptor], name="fidstore-stdin", daemon=True).start()

    def _read(self, descriptor: int) -> None:
        rest = bytearray()
        try:
            # Not sys.stdin: a thread that waits in a buffered read holds a lock that Python needs in order to exit.
            while data := os.read(descriptor, 2**16):
                whole, newline, started = data.rpartition(b"\n")
                if newline:
                    self._lines.put((bytes(rest) + whole).split(b"\n"))
                    rest.clear()
                rest += started
                if len(rest) > MAX_LINE_BYTES:
                    raise OSError(f"a line is longer than {MAX_LINE_BYTES:,} bytes")
        except OSError as error:
            self._lines.put(InputError(f"Standard input cannot be read: {error}."))
        self._lines.put([bytes(rest)])
        self._lines.put(None)

    def receive(self, most: int, seconds: float) -> list[Message] | None:
        messages = []
        while not messages:
            try:
                lines = self._lines.get(timeout=seconds)
            except queue.Empty:
                break
            if isinstance(lines, InputError):
                raise lines
            if lines is None:
                return None
            for number, line in enumerate(lines, start=self._count + 1):
                if line.strip():
                    messages.append(Message(str(number), _parsed(line, number)))
            self._count += len(lines)
        return messages

    def where(self, message: Message) -> str:
        return f"standard input, line {message.id}"


def _parsed(line: bytes, number: int) -> dict | InputError:
    try:
        return parse_line(line, f"standard input, line {number}")
    except InputError as error:
        return error
