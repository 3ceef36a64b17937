"""Featurizes a request's rows, a slice at a time.

The featurizer holds the GIL in long stretches, and its scratch memory grows with its input. Slices bound both.
The result is the batch that one call over all the rows would give.
"""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..common.errors import CellError, InputError, LimitError, quote
from ..featurizer import Batch, Featurizer
from ..store.http.arrow_limits import unpacked_bytes
from . import costs
from .admission import Ticket
from .json_body import MAX_ITEM_BYTES, LongArray

_ARROW_SLICE_BYTES = 2_000_000
_ARROW_SCRATCH_FACTOR = 8


def featurize(featurizer: Featurizer, rows: Any, context: dict[str, Any] | None, ticket: Ticket) -> Batch:
    """Take the rows as `bodies.parse` gives them. Afterwards the ticket also holds the batch."""
    held_before = ticket.held
    batches = list(_featurize_slices(featurizer, rows, context, ticket, null_columns={}))
    if len(batches) > 1:
        absent = _outcomes_that_some_lack(featurizer, batches)
        if absent:
            batches.clear()
            ticket.hold(held_before)
            batches = list(_featurize_slices(featurizer, rows, context, ticket, null_columns=absent))
        ticket.take(sum(map(costs.batch, batches)))
    batch = batches[0] if len(batches) == 1 else Batch.concatenate(batches)
    ticket.hold(held_before + costs.batch(batch))
    return batch


def _featurize_slices(
    featurizer: Featurizer,
    rows: Any,
    context: dict[str, Any] | None,
    ticket: Ticket,
    null_columns: dict[int, list[str]],
) -> Iterator[Batch]:
    first_row = 0
    held = ticket.held

    def admit(fids: int) -> None:
        ticket.hold(held + costs.FEATURIZING_PER_FID * fids)

    for number, (piece, scratch_bytes) in enumerate(_slices(rows)):
        held_before = ticket.held
        ticket.take(scratch_bytes + costs.BATCH_PER_SLOT_AND_ROW * len(featurizer.features) * len(piece or ()))
        held = ticket.held
        if first_row and isinstance(piece, list):
            _require_objects(piece, first_row)
        for column in null_columns.get(number, ()):
            piece[0].setdefault(column, None)
        try:
            batch = featurizer(piece, context=context, admit=admit)
        except CellError as error:
            raise CellError(first_row + error.row, error.column, error.problem) from None
        ticket.hold(held_before + costs.batch(batch))
        first_row += len(batch)
        yield batch


def _slices(rows: Any) -> Iterator[tuple[Any, int]]:
    """Yield at least one slice of rows, each with the scratch memory that reading it takes."""
    if isinstance(rows, LongArray):
        scratch_bytes = costs.parsed_json(rows.longest_piece_bytes)
        for piece in rows.pieces():
            yield piece, scratch_bytes
    elif isinstance(rows, pa.Table):
        yield from _arrow_slices(rows)
    else:
        yield rows, 0


def _arrow_slices(table: pa.Table) -> Iterator[tuple[pa.Table, int]]:
    size = unpacked_bytes(table)
    if size > _ARROW_SLICE_BYTES and len(table) > 1:
        parts = min(len(table), size // _ARROW_SLICE_BYTES + 2)
        rows_each = -(-len(table) // parts)
        for start in range(0, len(table), rows_each):
            yield from _arrow_slices(table.slice(start, rows_each))  # rows differ, so a part may still be too large
    elif size > MAX_ITEM_BYTES:
        raise LimitError(f"A row is larger than {MAX_ITEM_BYTES:,} bytes.")
    else:
        yield table, _ARROW_SCRATCH_FACTOR * size


def _require_objects(piece: list[Any], first_row: int) -> None:
    """The featurizer checks this too, but it would count rows from the start of the slice."""
    for number, row in enumerate(piece, first_row):
        if not isinstance(row, dict):
            raise InputError(f"row {number} is {quote(row)}. Each row should map column names to values.")


def _outcomes_that_some_lack(featurizer: Featurizer, batches: list[Batch]) -> dict[int, list[str]]:
    """Return, by slice of JSON rows, the columns that it leaves out altogether and others have, such as the weight."""
    spec = featurizer.spec
    columns = {"labels": spec.label, "weights": spec.weight, "times": spec.time, "groups": spec.group}
    absent: dict[int, list[str]] = {}
    for field, column in columns.items():
        lacking = [number for number, batch in enumerate(batches) if getattr(batch, field) is None]
        if column and len(lacking) < len(batches):
            for number in lacking:
                absent.setdefault(number, []).append(column)
    return absent
