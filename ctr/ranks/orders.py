"""Orders from rank 0 to the other ranks, which do nothing else than wait for one and carry it out.

An order is a kind, a note, and some bytes for each rank. Carrying it out may take more collectives, so the others are
either busy or listening. While they listen, rank 0 pings them every second. So their wait never times out, however long
the input is idle, and a rank that dies meanwhile is noticed at once.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ...common.errors import RankFailed
from .group import Ranks

END = "end"
_PING = "ping"
_PING_SECONDS = 1.0


class Order(NamedTuple):
    kind: str
    note: dict[str, Any]
    data: bytes


class OrderSender:
    """Rank 0's end. It owns the thread that pings, and sets `stop` if another rank asks to stop or is lost."""

    def __init__(self, ranks: Ranks, stop: threading.Event) -> None:
        self.has_ended = False
        self._ranks = ranks
        self._stop = stop
        self._lock = threading.Lock()
        self._others_listen = True
        self._closed = threading.Event()
        self._pinger = threading.Thread(target=self._keep_pinging, name="fidstore-ping", daemon=True)
        self._pinger.start()

    def send(self, kind: str, note: dict[str, Any] | None = None, data: Sequence[bytes] = ()) -> None:
        """`data` is for rank 1, rank 2, and so on. Call `carried_out` after the order's last collective."""
        with self._lock:
            if self._closed.is_set():
                raise RankFailed("The other ranks have been dismissed.")
            self._others_listen = False
            self._exchange(kind, note or {}, data)

    def carried_out(self) -> None:
        self._others_listen = True

    def _exchange(self, kind: str, note: dict[str, Any], data: Sequence[bytes]) -> None:
        sizes = [0, *map(len, data)] + [0] * (self._ranks.size - 1 - len(data))
        arrays = {"data": np.frombuffer(b"".join(data), np.uint8)}
        replies = self._ranks.exchange({"kind": kind, "note": note}, arrays, sizes)
        if any(reply.note["stop"] for reply in replies[1:]):
            self._stop.set()

    def _keep_pinging(self) -> None:
        try:
            while not self._closed.wait(_PING_SECONDS):
                with self._lock:
                    if self._others_listen:
                        self._exchange(_PING, {}, ())
        except RankFailed:  # `ranks.failure` keeps it
            self._stop.set()

    def close(self) -> None:
        """Send the last order, if the others can still hear it."""
        self._closed.set()
        self._pinger.join()
        with self._lock, suppress(RankFailed):
            if self._others_listen:
                self._exchange(END, {}, ())
                self.has_ended = True


def receive_order(ranks: Ranks, stop: threading.Event) -> Order:
    """Wait for rank 0's next order, and tell it if `stop` is set."""
    while True:
        message = ranks.exchange({"stop": stop.is_set()}, {}, [0] * ranks.size)[0]
        if message.note["kind"] != _PING:
            return Order(message.note["kind"], message.note["note"], message.arrays["data"].tobytes())
