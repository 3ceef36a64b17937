"""Turns a JSON or Arrow body into one of the requests of `schemas.py`."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from ..common.errors import InputError, LimitError, quote
from ..common.options import Options, explain
from ..featurizer import Spec
from ..store.http.arrow import ARROW, column_array, read_arrow
from ..store.validation import check_fids
from . import costs
from .admission import Ticket
from .json_body import MAX_ITEM_BYTES, LongArray, parse_object

MAX_ROWS = 250_000
_MAX_TIMES_BYTES = 10_000_000  # enough for a date and time for each row
_GRADIENTS_OF = "gradients."  # starts the name of an Arrow column that holds a slot's gradients
_NUMBERS = frozenset({int, float, bool})

_Request = TypeVar("_Request", bound=Options)


def is_arrow(content_type: str) -> bool:
    return content_type.lower().startswith(ARROW)


def parse(kind: type[_Request], body: bytes, content_type: str, spec: Spec, ticket: Ticket) -> _Request:
    """The request's `rows` are a list, a `LongArray` or an Arrow table. Its vectors and labels are NumPy arrays."""
    fields = _from_arrow(body, kind, spec, ticket) if is_arrow(content_type) else _from_json(body, ticket)
    rows = fields.get("rows")
    if rows is not None and isinstance(rows, list | LongArray | pa.Table):
        if len(rows) > MAX_ROWS:
            raise LimitError(f"{len(rows):,} rows are too many; one request takes {MAX_ROWS:,}.")
    elif rows is not None or ("rows" in fields and "fids" not in kind.model_fields):  # null is no rows only beside FIDs
        raise InputError('"rows" should be a list of objects.')
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _from_json(body: bytes, ticket: Ticket) -> dict[str, Any]:
    fields = parse_object(body, ticket)
    for name, value in fields.items():
        if name == "gradients" and isinstance(value, dict):
            fields[name] = {slot: _as_numbers(own, f"gradients.{slot}", ticket) for slot, own in value.items()}
        elif name in ("gradients", "embeddings", "vectors", "labels", "weights"):
            fields[name] = _as_numbers(value, name, ticket)
        elif name in ("fids", "codes") and isinstance(value, LongArray):
            fields[name] = _convert_pieces(value, partial(check_fids, width=1), name, ticket)
        elif name != "rows" and isinstance(value, LongArray):
            fields[name] = _as_list(value, name, ticket)
    return fields


def _as_list(array: LongArray, name: str, ticket: Ticket) -> list[Any]:
    most_bytes = _MAX_TIMES_BYTES if name == "time" else MAX_ITEM_BYTES
    if array.text_bytes > most_bytes:
        raise LimitError(f"{quote(name)} is larger than {most_bytes:,} bytes.")
    ticket.take(costs.parsed_json(array.text_bytes))
    return [item for piece in array.pieces() for item in piece]


def _as_numbers(value: Any, name: str, ticket: Ticket) -> Any:
    """Return a JSON array as floats. Any other value is left for the store to refuse."""
    if isinstance(value, LongArray):
        return _convert_pieces(value, partial(_to_floats, name=name), name, ticket)
    return _to_floats(value, name) if isinstance(value, list) else value


def _to_floats(values: list[Any], name: str) -> np.ndarray:
    """NumPy must not see a text among the numbers: it would make every item as long as that text."""
    shape = [len(values)]
    types = set(map(type, values))
    while types == {list} and len(shape) < 3:
        lengths = set(map(len, values))
        if len(lengths) > 1:
            raise _not_numbers(name)
        shape.append(lengths.pop())
        values = list(chain.from_iterable(values))
        types = set(map(type, values))
    if name == "labels" and len(shape) > 1:
        types -= {bool, NoneType}  # one of several tasks may have no label, and NumPy reads None as NaN
    if not types <= _NUMBERS or (bool in types and len(shape) > 1):  # a label may be true, but not part of a vector
        raise _not_numbers(name)
    try:
        with np.errstate(over="ignore"):  # the store refuses the infinity
            return np.array(values, np.float32).reshape(shape)
    except OverflowError:
        raise InputError(f"{quote(name)} holds a number that is too large.") from None


def _convert_pieces(array: LongArray, convert: Callable[[Any], np.ndarray], name: str, ticket: Ticket) -> np.ndarray:
    """Convert each piece to NumPy before the next is parsed, and join them."""
    held_before = ticket.held
    ticket.take(costs.parsed_json(array.longest_piece_bytes))
    parts: list[np.ndarray] = []
    for piece in array.pieces():
        parts.append(convert(piece))
        if parts[-1].shape[1:] != parts[0].shape[1:]:
            raise _not_numbers(name)
        ticket.take(2 * parts[-1].nbytes)  # the part, and its copy in the whole
    whole = np.concatenate(parts)
    ticket.hold(held_before + whole.nbytes)
    return whole


def _not_numbers(name: str) -> InputError:
    return InputError(f"{quote(name)} should hold only numbers, and its lists should be of equal length.")


def _from_arrow(body: bytes, kind: type[Options], spec: Spec, ticket: Ticket) -> dict[str, Any]:
    table, metadata = read_arrow(body, admit=ticket.take)
    fields = _from_json(metadata, ticket)
    names = table.column_names
    spec_columns = {spec.time, spec.weight, *(each.column for each in (*spec.targets, *spec.features))}
    other_names = [name for name in names if name not in spec_columns]

    def array(name: str) -> np.ndarray:
        return column_array(table, name, admit=ticket.take)

    # A spec may have a raw column called "fids". Then only one of the type int64 holds FIDs.
    if "fids" in other_names or ("fids" in names and table.schema.field("fids").type == pa.int64()):
        return fields | {name: array(name) for name in names}
    if "gradients" in kind.model_fields:
        gradient_names = [name for name in other_names if name.startswith(_GRADIENTS_OF)]
        fields["gradients"] = {name.removeprefix(_GRADIENTS_OF): array(name) for name in gradient_names}
        fields |= {name: array(name) for name in ("labels", "weights") if name in other_names}
        table = table.drop_columns(gradient_names)
    return fields | {"rows": table}
