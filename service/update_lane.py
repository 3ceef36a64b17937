"""Commits small updates that wait together in one thread hop, and one log entry.

While one group is being committed, the next gathers. So a lone caller waits for nobody, and under load the cost of the
hop and of the sync to disk is shared.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from ..common.errors import FidstoreError
from ..store import Store
from ..store.types import Update
from .quick_lane import Job
from .replies import json_reply


def commit_updates(store: Store, jobs: Sequence[Job]) -> list[Any]:
    """Run jobs that each return a checked `Update` or an error. Commit the updates, and return replies or errors."""
    outcomes = [job() for job in jobs]
    indices = [index for index, outcome in enumerate(outcomes) if isinstance(outcome, Update)]
    for index, result in zip(indices, store.update_all([outcomes[index] for index in indices]), strict=True):
        outcomes[index] = result.with_traceback(None) if isinstance(result, FidstoreError) else json_reply(result)
    return outcomes


class UpdateLane:
    """Owns the jobs that wait for the next group. Only the event loop calls it."""

    def __init__(self, store: Store, in_thread: Callable[[Job], Awaitable[Any]]) -> None:
        self._store = store
        self._in_thread = in_thread
        self._waiting: list[tuple[Job, asyncio.Future[Any]]] = []
        self._committing: asyncio.Task[None] | None = None

    async def run(self, job: Job) -> Any:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._committing is None:
            self._committing = asyncio.create_task(self._commit_groups())
        return await future

    async def _commit_groups(self) -> None:
        while self._waiting:
            group = self._waiting
            self._waiting = []
            try:
                outcomes = await self._in_thread(partial(commit_updates, self._store, [job for job, _ in group]))
            except Exception as error:
                outcomes = [error] * len(group)
            for (_, future), outcome in zip(group, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)
        self._committing = None
