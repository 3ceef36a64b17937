"""A Redis Stream, read through a consumer group. An entry's fields are the row, or its one field `json` is."""

import hashlib
import secrets
from typing import Any

import redis

from ...common.errors import quote
from ...featurizer import InputError
from ...featurizer.files.jsonl import parse_line
from ...store import Mark
from ...store.backends.redis import RedisServer
from .base import Feed, Message

_CONSUMER = "trainer"  # a namespace has one trainer at a time, so each takes over the last one's pending entries


class RedisStream(Feed):
    """An entry is acknowledged after it is learned. The update carries its id, so a crash in between is harmless."""

    def __init__(self, url: str, key: str, namespace: str) -> None:
        super().__init__()
        self._server, self._key, self._group = RedisServer(url), key, f"fidstore:{namespace}"
        self._note = f"stream {hashlib.sha256(key.encode()).hexdigest()[:16]}"
        self._run, self._updates = secrets.token_hex(8), 0
        self._learned_to = (0, 0)
        self._pending_after: str | None = "0"
        self._partial: Mark | None = None
        self._joined = False

    def peek(self, most: int) -> list[Message]:
        """Reading through the group would take entries from a trainer that is at work."""
        entries = []
        while not entries:
            with self._server.errors():
                entries = self._entries(self._server.client.xread({self._key: "0"}, most, block=1000))
        return entries

    def resume(self, marks: list[Mark], partial: Mark | None) -> None:
        ids = [mark.note.split()[-1] for mark in marks if mark.note.startswith(self._note)]
        self._learned_to = _order(ids[-1]) if ids else (0, 0)
        if partial is not None and partial.note.startswith(self._note):
            self._partial, end = partial, _order(partial.note.split()[-1])
            while self._pending_after is not None and not self._held:
                for message in self.receive(1000, 0.001):
                    (self._unfinished if _order(message.id) <= end else self._held).append(message)

    def receive(self, most: int, seconds: float) -> list[Message]:
        client = self._server.client
        with self._server.errors():
            if not self._joined:
                self._join()
            while self._pending_after is not None:
                pending = self._entries(
                    client.xreadgroup(self._group, _CONSUMER, {self._key: self._pending_after}, most)
                )
                self._pending_after = pending[-1].id if pending else None
                # An entry that was trimmed from the stream while pending comes with no fields.
                done = [each for each in pending if _order(each.id) <= self._learned_to or not each.row]
                self.acknowledge(done)
                if left := [each for each in pending if each not in done]:
                    return left
            return self._entries(client.xreadgroup(self._group, _CONSUMER, {self._key: ">"}, most, int(seconds * 1000)))

    def _join(self) -> None:
        try:
            self._server.client.xgroup_create(self._key, self._group, "0", mkstream=True)
        except redis.ResponseError as error:
            if not str(error).startswith("BUSYGROUP"):
                raise
        self._joined = True

    def _entries(self, reply: Any) -> list[Message]:
        return [
            Message(id_.decode(), self._row(id_.decode(), fields or {}))
            for _, found in reply or ()
            for id_, fields in found
        ]

    def _row(self, id_: str, fields: dict[bytes, bytes]) -> dict[str, Any] | InputError:
        where = self.where(Message(id_, {}))
        try:
            if fields.keys() == {b"json"}:
                return parse_line(fields[b"json"], where)
            return {name.decode(): value.decode() for name, value in fields.items()}
        except UnicodeDecodeError:
            return InputError(f"{where}: this is not UTF-8 text.")
        except InputError as error:
            return error

    def where(self, message: Message) -> str:
        return f"stream {quote(self._key)}, entry {message.id}"

    def mark(self, last: Message) -> Mark:
        if self._unfinished and self._partial and last is self._unfinished[-1]:
            return self._partial
        self._updates += 1
        return Mark(self._run, self._updates, f"{self._note} {last.id}")

    def acknowledge(self, messages: list[Message]) -> None:
        if messages:
            with self._server.errors():
                self._server.client.xack(self._key, self._group, *(message.id for message in messages))

    def close(self) -> None:
        self._server.close()


def _order(entry_id: str) -> tuple[int, int]:
    milliseconds, number = entry_id.split("-")
    return int(milliseconds), int(number)
