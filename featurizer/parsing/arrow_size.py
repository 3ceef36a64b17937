"""How large an Arrow column becomes once it is decoded, worked out without decoding it.

Arrow can hold a value once and refer to it many times: in dictionaries, run-end encoding and views. A null array takes
no bytes at all. So a few kilobytes of Arrow can stand for gigabytes of values.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from ...common.arrays import Float64Array
from ..tally import FidTally
from .arrow import LIST_TYPES, LIST_VIEW_TYPES, polars_keeps_meaning

BYTES_PER_VALUE = 64  # a longer text counts as several values

_VIEWS = (pa.string_view(), pa.binary_view())
_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def count_decoded_values(column: Any, tally: FidTally) -> None:
    """Add to the tally what an Array or ChunkedArray decodes to, unless that is in proportion to its bytes."""
    tally.add_arrow_values(len(column))
    is_list = isinstance(column.type, LIST_TYPES)
    if _is_plain(column.type.value_field if is_list else pa.field("", column.type)):
        return
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        counter = _Counter(tally, len(chunk))
        counter.reach(counter.sizes(chunk).sum())


def _is_plain(field: Any) -> bool:
    """Return whether each value has bytes of its own, and polars takes those as they are."""
    has_own_bytes = field.type in _TEXTS or (pa.types.is_primitive(field.type) and field.type != pa.null())
    return has_own_bytes and polars_keeps_meaning(field)


class _Counter:
    """Owns the largest size seen so far in one array, and adds each rise to the tally."""

    def __init__(self, tally: FidTally, counted: int) -> None:
        self._tally = tally
        self._counted = counted

    def reach(self, size: float) -> None:
        if size > self._counted:
            self._tally.add_arrow_values(int(size) - self._counted)
            self._counted = int(size)

    def sizes(self, array: Any) -> Float64Array:
        """Return the decoded size of each element, in values. It is at least 1."""
        self.reach(len(array))  # before an array of that length is allocated here
        arrow_type = array.type
        if len(array) == 0:
            return np.zeros(0)
        if isinstance(array, pa.ExtensionArray):
            return self.sizes(array.storage)
        if isinstance(array, pa.DictionaryArray):
            entries = np.append(self.sizes(array.dictionary), 1)  # the last stands for null
            return entries[array.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
        if isinstance(array, pa.RunEndEncodedArray):
            runs = array.run_ends.to_numpy().searchsorted(array.offset + np.arange(len(array)), side="right")
            return self.sizes(array.values)[runs]
        if isinstance(arrow_type, (*LIST_TYPES, *LIST_VIEW_TYPES, pa.MapType)):
            starts, ends = _list_bounds(array)
            totals = np.append(0, np.cumsum(self.sizes(array.values)))
            return np.maximum(totals.take(ends, mode="clip") - totals.take(starts, mode="clip"), 1)
        if isinstance(array, pa.StructArray):
            return sum((self.sizes(array.field(at)) for at in range(arrow_type.num_fields)), np.ones(len(array)))
        if isinstance(array, pa.UnionArray):
            fields = (self.sizes(array.field(at)).max(initial=1) for at in range(arrow_type.num_fields))
            return np.full(len(array), max(fields, default=1.0))
        return np.maximum(_byte_lengths(array) / BYTES_PER_VALUE, 1)


def _list_bounds(array: Any) -> tuple[Any, Any]:
    """Return where each list starts and ends in `array.values`."""
    if isinstance(array, pa.FixedSizeListArray):
        starts = (array.offset + np.arange(len(array))) * array.type.list_size
        return starts, starts + array.type.list_size
    offsets = array.offsets.to_numpy().astype(np.int64)
    if isinstance(array.type, LIST_VIEW_TYPES):
        return offsets, offsets + array.sizes.to_numpy()
    return offsets[:-1], offsets[1:]


def _byte_lengths(array: Any) -> Any:
    if array.type in _VIEWS:
        # A view is four 32-bit words, of which the first is the length. pyarrow's binary_length takes no views.
        return np.frombuffer(array.buffers()[1], np.int32, 4 * (array.offset + len(array)))[4 * array.offset :: 4]
    if array.type in _TEXTS:
        import pyarrow.compute  # slow to import, and few columns need it

        return pyarrow.compute.call_function("binary_length", [array]).fill_null(0).to_numpy()
    return np.full(len(array), array.type.byte_width if pa.types.is_fixed_size_binary(array.type) else 0)
