"""Chooses the thread in which each call runs. No call runs on the event loop, which must always answer /healthz.

Calls are sorted into lanes by the memory that they need:

    small    up to 4 MB    many threads. Lookups, updates and predictions (up to 16 MB) run in groups (`groups.py`).
    medium   up to 32 MB   a few threads, since each busy thread delays the loop's turn at the GIL.
    large    the rest      one thread, for all kinds of call. They run one after another (`priority.py`).

A call starts in the smallest lane that its body allows. If it turns out to need more, its ticket raises `Outgrown`
and it starts again in a larger lane. That is safe because a call takes all its memory before it writes.

Each kind of call has its own small and medium lanes, so writes that wait for a lock never hold up lookups.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from ..store import Store
from ..store.types import Update
from . import admission
from .admission import Outgrown, Overloaded, Ticket
from .groups import GroupLane, InThread, Job, RunGroup, outcome_of
from .log_lane import LogLane, LogWrite
from .priority import Priority
from .quick_lane import QuickLane
from .replies import Reply
from .scoring import QUICK_BYTES, Scoring, score_all
from .update_lane import commit_updates

QUEUE_SECONDS = 30  # how long a call may wait for a thread
_MEDIUM_BYTES = 32_000_000
_SMALL_BODY_BYTES = 100_000
_PREDICTIONS_AT_ONCE = 16

Answer = Reply | Update | Scoring | LogWrite


class Kind(Enum):
    LOOKUP = auto()  # it never waits for a writer
    UPDATE = auto()  # it returns a checked update, which its lane commits
    WRITE = auto()
    PREDICT = auto()  # it returns a `Scoring`, which its lane finishes
    OTHER = auto()  # explanations
    BLOB_READ = auto()  # it may be of any size, but it is mostly small and must not queue behind large calls


class Lane(NamedTuple):
    """With `passes_on`, a call that finds no room starts again in the next lane, where it can wait for some."""

    run: InThread
    most_bytes: int
    most_body_bytes: float = float("inf")
    waits_for_room: bool = True
    passes_on: bool = False
    give_way: Callable[[], None] | None = None


class Dispatcher:
    """Owns the lanes' threads. Only the event loop calls it."""

    def __init__(self, store: Store) -> None:
        self._write_threads = _threads("write", 32)
        self._priority = Priority()
        self._log_lane = LogLane(store)
        quick = QuickLane(fallback=_threads("lookup", 32))
        small_lookups = Lane(quick.run, admission.SMALL_BYTES, _SMALL_BODY_BYTES, waits_for_room=False)
        small_writes = Lane(self._write_threads, admission.SMALL_BYTES, _SMALL_BODY_BYTES, waits_for_room=False)
        large = Lane(_threads("large", 1), admission.WORK_BUDGET_BYTES, give_way=self._priority.give_way)
        medium_writes = Lane(_threads("medium-write", 2), _MEDIUM_BYTES)
        commit = partial(commit_updates, store)
        small_updates = small_writes._replace(run=GroupLane(commit, self._write_threads).run)
        scoring = QuickLane(GroupLane(score_all, _threads("predict", 1)).run, score_all, _PREDICTIONS_AT_ONCE)
        small_predictions = Lane(scoring.run, QUICK_BYTES, _SMALL_BODY_BYTES, waits_for_room=False, passes_on=True)
        medium_predictions = Lane(_threads("medium-predict", 2), _MEDIUM_BYTES, give_way=self._priority.give_way)
        self._lanes = {
            Kind.LOOKUP: [small_lookups, Lane(_threads("medium-lookup", 2), _MEDIUM_BYTES), large],
            Kind.UPDATE: [small_updates, _alone(medium_writes, commit), _alone(large, commit)],
            Kind.PREDICT: [small_predictions, _alone(medium_predictions, score_all), _alone(large, score_all)],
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
            ticket.give_way = lane.give_way
            in_lane = lane.run(partial(outcome_of, call))
            outcome = await (in_lane if lane.waits_for_room else self._priority.run_small(in_lane))
            ticket.give_way = None
            if isinstance(outcome, Outgrown):
                needed_bytes = outcome.needed_bytes
            elif not (lane.passes_on and isinstance(outcome, Overloaded)):
                break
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


def _alone(lane: Lane, run_group: RunGroup) -> Lane:
    """Return a lane that finishes each job by itself, in the job's own thread."""
    return lane._replace(run=lambda job: lane.run(lambda: run_group([job])[0]))


def _threads(name: str, count: int) -> InThread:
    """Return a function that runs jobs in `count` threads, in order of arrival."""
    executor = ThreadPoolExecutor(count, f"fidstore-{name}")

    async def run(job: Job) -> Any:
        deadline = time.monotonic() + QUEUE_SECONDS

        def unless_too_late() -> Any:
            if time.monotonic() > deadline:
                raise Overloaded
            return job()

        return await asyncio.get_running_loop().run_in_executor(executor, unless_too_late)

    return run
