"""A live learner's pause, and an operator's order to end it. Both are in one blob, so they outlast a restart.

The learner writes the pause, and polls it. An operator adds an order to it. The learner empties the blob when it goes
back to learning. Each write names the version that it replaces, so an order always answers the pause that was read.
"""

import time
from typing import Literal

from pydantic import BaseModel, ValidationError

from ...common.errors import DamagedData, InputError, quote
from ...store import Mark, Store
from ...store.sharded import ShardedStore
from ..blobs import PAUSE_BLOB

Order = Literal["resume", "skip", "skip all"]


class Pause(BaseModel):
    """`labels_are_bad` is set by the label guard. `read_through` is the input's mark from before a rollback.

    `closed_rows` is how many rows of the impression log had been closed at the time of the order, if that is known.
    """

    reason: str
    labels_are_bad: bool = False
    read_through: Mark | None = None
    order: Order | None = None
    ordered_at: float = 0.0
    closed_rows: int | None = None


def read_pause(store: Store) -> tuple[Pause | None, int]:
    """Return the pause, if there is one, and the version of its blob."""
    blob = store.get_blob(PAUSE_BLOB)
    if blob is None or not blob.data:
        return None, blob.version if blob else 0
    try:
        return Pause.model_validate_json(blob.data), blob.version
    except ValidationError:
        raise DamagedData(
            f'The blob "{PAUSE_BLOB}" is not one that a learner wrote. Keep its data under another name, and empty it.'
        ) from None


def write_pause(store: Store, pause: Pause | None, replaces: int) -> int:
    data = pause.model_dump_json().encode() if pause else b""
    return store.put_blob(PAUSE_BLOB, data, replaces=replaces, guarded=True, exported=False)


def give_order(store: Store, order: Order) -> None:
    """Tell a paused learner how to go on. If none is running, the next one does so when it starts."""
    pause, version = read_pause(store)
    if pause is None:
        raise InputError(f"The learner of {quote(store.spec.name)} is not paused, so there is nothing to do.")
    closed_rows = None
    if store.spec.join_window is not None and isinstance(store, ShardedStore):
        closed_rows = store.impression_log.poll().closed_rows
    ordered = pause.model_copy(update={"order": order, "ordered_at": time.time(), "closed_rows": closed_rows})
    write_pause(store, ordered, version)
