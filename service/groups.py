"""Finishing together the calls that wait together.

A job is the part of a call that it does alone: parsing and checking. It returns its outcome, which is a reply or an
error; or else what is left to do, such as an update to commit. A `RunGroup` runs several jobs, does what they left in
one go, and returns an outcome for each. Neither raises.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from ..common.errors import FidstoreError
from .admission import Outgrown

Job = Callable[[], Any]
RunGroup = Callable[[Sequence[Job]], list[Any]]
InThread = Callable[[Job], Awaitable[Any]]

_Left = TypeVar("_Left")
_Result = TypeVar("_Result")


def outcome_of(call: Callable[[], _Result]) -> _Result | Exception:
    """Return what a call returns or raises."""
    try:
        return call()
    except (Outgrown, FidstoreError) as error:
        # A traceback keeps the call's arrays alive, after its ticket has given their memory back.
        error.__context__ = None
        error.__cause__ = None
        return error.with_traceback(None)
    except Exception as error:
        return error


def run_each(jobs: Sequence[Job]) -> list[Any]:
    """The `RunGroup` of jobs that leave nothing."""
    return [job() for job in jobs]


def finish_together(jobs: Sequence[Job], kind: type[_Left], finish: Callable[[list[_Left]], list[Any]]) -> list[Any]:
    """Run the jobs, and hand `finish` all that they left of one kind. It returns an outcome for each of those."""
    outcomes = run_each(jobs)
    indices = [index for index, outcome in enumerate(outcomes) if isinstance(outcome, kind)]
    if indices:
        for index, outcome in zip(indices, finish([outcomes[index] for index in indices]), strict=True):
            outcomes[index] = outcome
    return outcomes


class GroupLane:
    """Owns the jobs that wait for the next group. Only the event loop calls it.

    While one group runs in a thread, the next gathers. So a lone caller waits for nobody, and under load the costs of
    the hop and of finishing are shared.
    """

    def __init__(self, run_group: RunGroup, in_thread: InThread) -> None:
        self._run_group = run_group
        self._in_thread = in_thread
        self._waiting: list[tuple[Job, asyncio.Future[Any]]] = []
        self._running: asyncio.Task[None] | None = None

    async def run(self, job: Job) -> Any:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._running is None:
            self._running = asyncio.create_task(self._run_groups())
        return await future

    async def _run_groups(self) -> None:
        while self._waiting:
            group = self._waiting
            self._waiting = []
            try:
                outcomes = await self._in_thread(partial(self._run_group, [job for job, _ in group]))
            except Exception as error:
                outcomes = [error] * len(group)
            for (_, future), outcome in zip(group, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)
        self._running = None
