"""Commits small updates that wait together in one log entry, and so with one sync to disk."""

from collections.abc import Sequence
from typing import Any

from ..common.errors import FidstoreError
from ..store import Store
from ..store.types import Update
from .groups import Job, finish_together
from .replies import json_reply


def commit_updates(store: Store, jobs: Sequence[Job]) -> list[Any]:
    """Run jobs that each return a checked `Update` or an error. Commit the updates, and return replies or errors."""

    def commit(updates: list[Update]) -> list[Any]:
        results = store.update_all(updates)
        return [each.with_traceback(None) if isinstance(each, FidstoreError) else json_reply(each) for each in results]

    return finish_together(jobs, Update, commit)
