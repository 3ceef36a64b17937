"""fidstore erase."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Annotated

from typer import Argument, BadParameter, Option

from . import options
from .tables import print_table


def erase(
    values: Annotated[list[str], Argument(metavar="COLUMN=VALUE...", help="The raw values to forget.")],
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    buckets: Annotated[
        bool, Option("--buckets", help="Also erase a number's whole bucket, or the row of missing values.")
    ] = False,
) -> None:
    """Forget raw values: erase their embedding rows, also from the log and the disk, and say what remains."""
    from ..common.errors import InputError
    from ..ctr.blobs import RESUME_BLOB
    from ..store import open_store
    from ..store.open import is_service
    from .erasure import plan_erasure

    if any("=" not in each for each in values):
        raise BadParameter("give each value as COLUMN=VALUE.")
    given = [(key, value) for key, _, value in (each.partition("=") for each in values)]
    with open_store(store, name=name) as opened:
        erasure = plan_erasure(opened.spec, given, buckets)
        if not erasure.fids:
            raise InputError(" ".join(["Nothing can be erased. This remains:", *erasure.remains]))
        has_resume_blob = opened.get_blob(RESUME_BLOB) is not None
        rows = [[slot, len(fids), opened.erase(fids)] for slot, fids in erasure.fids.items()]
        if is_service(store):
            opened.sweep()  # a sweep ends by compacting the service's log
        with _failing_on_warning():
            opened.close()  # this purges what was erased

    print_table([["slot", "FIDs", "found and erased"], *rows])
    if any(erased for _, _, erased in rows):
        print("\nThese embedding rows are gone from the store and its log. What remains:")
    else:
        print("\nThe store has no embedding row of these values, spelt like this. If it once had, this remains:")
    for sentence in [*erasure.remains, *_remains_elsewhere(store, has_resume_blob)]:
        print(f"- {sentence}")
    print("A value that is learned again gets a new row.")


@contextmanager
def _failing_on_warning() -> Iterator[None]:
    """A store that cannot purge as it closes only logs a warning. Here that is a failure."""
    from ..common.errors import StoreError

    warnings = BufferingHandler(capacity=1000)
    warnings.setLevel(logging.WARNING)
    logger = logging.getLogger("fidstore")
    logger.addHandler(warnings)
    try:
        yield
    finally:
        logger.removeHandler(warnings)
    if warnings.buffer:
        raise StoreError(
            "The rows are erased, but copies may still be on disk. Run this command again. "
            + warnings.buffer[0].getMessage()
        )


def _remains_elsewhere(store: str, has_resume_blob: bool) -> list[str]:
    remains = ["What the values taught the dense model and other values' rows."]
    if has_resume_blob:
        remains.append(
            'The trainer\'s blob "resume", which may hold recent vectors without their IDs, until later examples '
            "have replaced them and the trainer has stopped."
        )
    remains.append("Exports and snapshots that were made before now. Importing one brings the rows back.")
    if "://" in store:
        remains.append("On Redis, its AOF and RDB files, until BGREWRITEAOF and BGSAVE have run on every node.")
    return remains
