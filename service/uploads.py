"""Receives request bodies, within limits of size and time."""

import asyncio
import io
import time

from fastapi import Request

from ..common.errors import InputError, LimitError
from .admission import BODY_BUDGET_BYTES, Budget, Ticket

MAX_BINARY_BYTES = 256_000_000
MAX_JSON_BYTES = 100_000_000
BODY_SECONDS = 60  # for each megabyte, so that a large body can cross a slow link
_MEGABYTE = 1_000_000
_LARGE_BYTES = 20_000_000
_TURN_BYTES = 170_000_000  # large bodies are received together while they add up to no more than this
_TURN_SECONDS = 30


class SlowBody(InputError):
    pass


class Uploads:
    """Owns the budget for bodies. Only the event loop calls it.

    A body counts as its bytes arrive, so a caller who announces a large one and stalls holds no memory. Several large
    bodies at once would all get part of the way and then be refused, so each first waits a while for its turn.
    `_announced_bytes` is the sum of the lengths of those whose turn has come.
    """

    def __init__(self) -> None:
        self.budget = Budget(BODY_BUDGET_BYTES)
        self._announced_bytes = 0

    def body_of(self, request: Request, *, binary: bool) -> "Upload":
        """Use as `async with uploads.body_of(...) as body`. The body counts against the budget within the block."""
        return Upload(self, request, MAX_BINARY_BYTES if binary else MAX_JSON_BYTES)

    async def wait_for_turn(self, size: int) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        while self._announced_bytes and self._announced_bytes + size > _TURN_BYTES and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        self._announced_bytes += size

    def end_turn(self, size: int) -> None:
        self._announced_bytes -= size


class Upload:
    """One body. It holds a ticket, and perhaps a turn, from entry to exit."""

    def __init__(self, uploads: Uploads, request: Request, most_bytes: int) -> None:
        self._uploads = uploads
        self._request = request
        self._most_bytes = most_bytes
        self._ticket = Ticket(uploads.budget)
        self._turn_bytes = 0

    async def __aenter__(self) -> bytes:
        announced = int(self._request.headers.get("content-length", 0))
        self._check_size(announced)
        if announced > _LARGE_BYTES:
            await self._uploads.wait_for_turn(announced)
            self._turn_bytes = announced
        try:
            return await self._receive()
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *error: object) -> None:
        self._ticket.release()
        self._uploads.end_turn(self._turn_bytes)

    async def _receive(self) -> bytes:
        next_megabyte = _MEGABYTE
        try:
            with io.BytesIO() as body:  # unlike a list of pieces, it gives its bytes without a second copy
                async with asyncio.timeout(BODY_SECONDS) as timeout:
                    async for piece in self._request.stream():
                        size = body.tell() + len(piece)
                        self._check_size(size)
                        self._ticket.hold(size)
                        body.write(piece)
                        if size >= next_megabyte:
                            next_megabyte = size + _MEGABYTE
                            timeout.reschedule(asyncio.get_running_loop().time() + BODY_SECONDS)
                return body.getvalue()
        except TimeoutError:
            raise SlowBody(f"The body stalled: less than 1 MB of it arrived in {BODY_SECONDS} seconds.") from None

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise LimitError(f"The body is larger than {self._most_bytes:,} bytes. Send fewer rows at a time.")
