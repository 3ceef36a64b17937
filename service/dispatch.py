"""Chooses the thread in which each call runs. No call runs on the event loop, which must always answer /healthz.

Calls are sorted into lanes by the memory that they need:

    small    up to 4 MB    many threads. Lookups and updates are run in groups (`quick_lane.py`, `update_lane.py`).
    medium   up to 32 MB   a few threads, since each busy thread delays the loop's turn at the GIL.
    large    the rest      one thread, for all kinds of call. They run one after another.

A call starts in the smallest lane that its body allows. If it turns out to need more, its ticket raises `Outgrown`
and it starts again in a larger lane. That is safe because a call takes all its memory before it writes.

Each kind of call has its own small and medium lanes, so writes that wait for a lock never hold up lookups.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from ..common.errors import FidstoreError
from ..store import Store
from ..store.types import Update
from . import admission
from .admission import Outgrown, Overloaded, Ticket
from .log_lane import LogLane, LogWrite
from .quick_lane import QuickLane
from .replies import Reply
from .update_lane import UpdateLane, commit_updates

QUEUE_SECONDS = 30  # how long a call may wait for a thread
_MEDIUM_BYTES = 32_000_000
_SMALL_BODY_BYTES = 100_000

Answer = Reply | Update | LogWrite


class Kind(Enum):
    LOOKUP = auto()  # it never waits for a writer
    UPDATE = auto()  # it returns a checked update, which its lane commits
    WRITE = auto()
    OTHER = auto()  # predictions and explanations, which may wait for a model to load
    BLOB_READ = auto()  # it may be of any size, but it is mostly small and must not queue behind large calls


class Lane(NamedTuple):
    run: Callable[[Callable[[], Any]], Awaitable[Any]]
    most_bytes: int
    most_body_bytes: float = float("inf")
    waits_for_room: bool = True


class Dispatcher:
    """Owns the lanes' threads. Only the event loop calls it."""

    def __init__(self, store: Store) -> None:
        self._write_threads = _threads("write", 32)
        self._log_lane = LogLane(store)
        quick = QuickLane(fallback=_threads("lookup", 32))
        small_lookups = Lane(quick.run, admission.SMALL_BYTES, _SMALL_BODY_BYTES, waits_for_room=False)
        small_writes = Lane(self._write_threads, admission.SMALL_BYTES, _SMALL_BODY_BYTES, waits_for_room=False)
        large = Lane(_threads("large", 1), admission.WORK_BUDGET_BYTES)
        medium_writes = Lane(_threads("medium-write", 2), _MEDIUM_BYTES)
        small_updates = small_writes._replace(run=UpdateLane(store, self._write_threads).run)
        self._lanes = {
            Kind.LOOKUP: [small_lookups, Lane(_threads("medium-lookup", 2), _MEDIUM_BYTES), large],
            Kind.UPDATE: [small_updates, _committing(medium_writes, store), _committing(large, store)],
            Kind.WRITE: [small_writes, medium_writes, large],
            Kind.OTHER: [Lane(_threads("medium-other", 2), _MEDIUM_BYTES), large],
            Kind.BLOB_READ: [Lane(_threads("blob", 1), admission.WORK_BUDGET_BYTES)],
        }

    async def run(self, call: Callable[[], Answer], kind: Kind, ticket: Ticket, body_bytes: int) -> Reply:
        """Run a call that takes its memory from `ticket`. Afterwards the ticket holds only what the reply needs."""
        ticket.asked_at = time.monotonic_ns()
        needed_bytes = body_bytes
        outcome = None
        for lane in self._lanes[kind]:
            if needed_bytes > lane.most_bytes or body_bytes > lane.most_body_bytes:
                continue
            ticket.lane_bytes = lane.most_bytes
            ticket.wait_seconds = admission.ROOM_SECONDS if lane.waits_for_room else 0
            outcome = await lane.run(partial(_outcome_of, call))
            if not isinstance(outcome, Outgrown):
                break
            needed_bytes = outcome.needed_bytes
            ticket.release()
        if isinstance(outcome, LogWrite):
            outcome = await self._log_lane.run(outcome)
        if not isinstance(outcome, Reply):
            ticket.release()
            try:
                raise outcome or Overloaded
            finally:
                del outcome  # its traceback has this frame, and that cycle would keep the body alive
        ticket.hold(min(ticket.held, outcome.held_bytes))
        if ticket.renew is not None:
            await self._write_threads(ticket.renew)
        return outcome


def _committing(lane: Lane, store: Store) -> Lane:
    """Return a lane that commits each job's update in the job's own thread."""
    return lane._replace(run=lambda job: lane.run(lambda: commit_updates(store, [job])[0]))


def _outcome_of(call: Callable[[], Answer]) -> Answer | Exception:
    try:
        return call()
    except (Outgrown, FidstoreError) as error:
        # A traceback keeps the call's arrays alive, after its ticket has given their memory back.
        error.__context__ = None
        error.__cause__ = None
        return error.with_traceback(None)
    except Exception as error:
        return error


def _threads(name: str, count: int) -> Callable[[Callable[[], Any]], Awaitable[Any]]:
    """Return a function that runs jobs in `count` threads, in order of arrival."""
    executor = ThreadPoolExecutor(count, f"fidstore-{name}")

    async def run(job: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + QUEUE_SECONDS

        def unless_too_late() -> Any:
            if time.monotonic() > deadline:
                raise Overloaded
            return job()

        return await asyncio.get_running_loop().run_in_executor(executor, unless_too_late)

    return run
