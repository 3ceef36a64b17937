"""A namespace in Redis. `common.lua` lists its keys."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import numpy as np
import redis

from ....featurizer.arrays import Int64Array
from ....featurizer.errors import StoreUnavailable
from ...records import Records
from ...results import Blob
from ..base import (
    PAGE_BYTES,
    PAGE_ENTRIES,
    PAGE_ROWS,
    REQUEST_ID_SECONDS,
    Append,
    Backend,
    Entry,
    Head,
    Outcome,
    Reading,
    new_token,
)
from .grouping import HASHES, group, grouped_keys

_log = logging.getLogger("fidstore")

FOLD_LEASE_SECONDS = 5
_LONGEST_WAIT_SECONDS = 60

# Each script's file and flags. A full Redis refuses any script without one of these flags, even one that only deletes.
_SCRIPTS = {
    "create": ("create", ""),
    "read": ("read", "flags=no-writes"),
    "scan": ("scan", "flags=no-writes"),
    "append": ("append", ""),
    "append_even_if_full": ("append", "flags=allow-oom"),
    "turn": ("turn", "flags=allow-oom"),
    "get_blob": ("get_blob", "flags=no-writes"),
    "put_blob": ("put_blob", ""),
    "fold": ("fold", "flags=allow-oom"),
}


def head_key(name: str) -> str:
    return f"fidstore:{{{quote(name, safe='')}}}"


def _source(file: str, flags: str) -> str:
    common, own = (files(__package__ or "").joinpath(f"{name}.lua").read_text() for name in ("common", file))
    return f"#!lua {flags}".rstrip() + f"\n{common}\n{own}"


class RedisBackend(Backend):
    def __init__(
        self,
        client: redis.Redis,
        name: str,
        document: bytes,
        names_key: str,
        errors: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._client, self._name, self._document, self._names_key = client, name, document, names_key
        self._errors = errors
        self._keys = [f"{head_key(name)}{suffix}".encode() for suffix in ("", ":log", ":requests", ":blobs")]
        self._scripts = {key: client.register_script(_source(*script)) for key, script in _SCRIPTS.items()}
        self._writer = b""

    def create(self) -> None:
        if not self._client.exists(self._keys[0]):  # so that a full Redis can still be opened
            self._client.sadd(self._names_key, self._name)
            self._scripts["create"](self._keys, [self._document, new_token()])

    def _run(self, script: str, *arguments: Any) -> Any:
        with self._errors():
            try:
                return self._scripts[script](self._keys, arguments)
            except redis.ResponseError as error:
                if not str(error).startswith("GONE"):
                    raise
            _log.warning("Redis has lost the namespace %r, by a flush or a restart. It starts again empty.", self._name)
            self.create()
            return self._scripts[script](self._keys, arguments)

    def read(self, place: Head, keys: Int64Array) -> Reading:
        wanted = grouped_keys(keys).tobytes() if len(keys) else b""
        number, token, folded, ledger, now, document, entries, rows = self._run(
            "read", *place, PAGE_BYTES, PAGE_ENTRIES, wanted
        )
        entries = [Entry(Head(number, token), records) for number, token, records in entries]
        return Reading(Head(number, token), folded, ledger, now, document or None, entries, rows)

    def append(self, append: Append) -> Outcome:
        outcome = Outcome(
            self._run(
                "append" if append.grows else "append_even_if_full",
                *append.previous,
                append.head.token,
                append.ledger,
                append.request,
                REQUEST_ID_SECONDS * 1000,
                self._writer,
                append.records.words.data.cast("B"),
            )
        )
        if outcome in (Outcome.DONE, Outcome.DONE_OTHERS_WAIT):
            self._writer = b""
        return outcome

    @contextmanager
    def turn(self, seconds: float) -> Iterator[None]:
        self._writer, deadline = new_token(), time.monotonic() + _LONGEST_WAIT_SECONDS
        try:
            while ahead := self._run("turn", self._writer, round(seconds * 1000)):
                if time.monotonic() > deadline:
                    raise StoreUnavailable(f"{ahead} other writers still wait for Redis. Try again later.")
                time.sleep(0.0002 * ahead**2 if ahead < 8 else 0.01)
            yield
        except StoreUnavailable:
            self._writer = b""  # its turn will run out
            raise
        finally:
            if writer := self._writer:
                self._writer = b""
                self._run("turn", writer, 0)

    def fold(self, head: Head, records: Records, keep_from: int) -> bool:
        order, groups = group(records.keys)
        ordered, firsts, lease = records.take(order), np.append(0, np.cumsum(groups[:, 1])), new_token()
        start = 0
        while True:
            stop = min(int(np.searchsorted(firsts, firsts[start] + PAGE_ROWS)), len(groups))
            page = ordered.words[ordered.starts[firsts[start]] : ordered.starts[firsts[stop]]]
            ends = ("" if start else "first", keep_from if stop == len(groups) else "")
            rows = (groups[start:stop].tobytes(), page.tobytes())
            if not self._run("fold", lease, FOLD_LEASE_SECONDS * 1000, *head, *ends, *rows):
                return False
            if (start := stop) == len(groups):
                return True

    def get_blob(self, name: str, unless_tag: str) -> Blob | None:
        found = self._run("get_blob", name, unless_tag)
        return Blob(found[0], found[1].decode(), found[2]) if found else None

    def put_blob(self, name: str, tag: str, data: bytes, replaces: int | None) -> int | None:
        return self._run("put_blob", name, "" if replaces is None else replaces, tag, data) or None

    def scan(self) -> Iterator[bytes]:
        number, cursor = 0, 0
        while number < HASHES:
            number, cursor, rows = self._run("scan", number, cursor, HASHES, PAGE_ROWS)
            yield rows
