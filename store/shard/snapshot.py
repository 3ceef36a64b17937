"""A shard as it is at one moment, read without stopping its writers."""

from collections.abc import Iterator

from ...common.errors import StoreUnavailable
from ..backends.base import NOWHERE, new_token
from ..table.records import NO_KEYS
from .shard import Shard

_PARTS_IN_MEMORY = 256


def snapshot(shard: Shard) -> Iterator[tuple[str, bytes | memoryview]]:
    """Yield "rows" and "changes", and last the "ledger". The rows, then all changes in order, give that ledger's state.

    The scan sees each folded row at some moment, and the log is followed from before the first to after the last.
    """
    if shard.backend.in_process:
        with shard.locked() as cache:
            table, ledger = cache.table.copy(), cache.ledger
        for part in range(_PARTS_IN_MEMORY):
            yield "rows", table.records(table.keys(part, _PARTS_IN_MEMORY)).words.tobytes()
        yield "ledger", ledger.pack()
        return

    backend, holder, place, ledger = shard.backend, new_token(), NOWHERE, b""

    def follow() -> Iterator[tuple[str, bytes | memoryview]]:
        nonlocal place, ledger
        while True:
            backend.hold(holder, place.number + 1)
            reading = backend.read(place, shard.cache.digest, NO_KEYS)
            if reading.document is not None and place != NOWHERE:
                raise StoreUnavailable("The store's log broke off during the export. Run it again.")
            yield from (("changes", entry.records) for entry in reading.entries)
            place = reading.entries[-1].head if reading.entries else reading.head
            if place == reading.head:
                ledger = reading.ledger
                return

    yield from follow()
    for page in backend.scan():
        yield "rows", page
        yield from follow()
    backend.hold(holder, None)
    yield "ledger", ledger
