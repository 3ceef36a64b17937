"""NumPy arrays and small notes, sent between the ranks of a `torch.distributed` process group.

Every method is collective: all ranks must call it, in the same order.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import orjson
import torch
import torch.distributed as distributed

from ...common import errors
from ...common.errors import FidstoreError, RankFailed, StoreError, StoreUnavailable

_ALIGNMENT = 8


class Message(NamedTuple):
    """What one rank sent to this one: its note, and this rank's rows of each of its arrays."""

    note: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Ranks:
    """Once a collective has failed, the ranks are out of step. `failure` keeps the error, and later calls raise it."""

    def __init__(self, process_group: Any) -> None:
        self.process_group = process_group
        self.failure: RankFailed | None = None
        self.rank: int = distributed.get_rank(process_group)
        self.size: int = distributed.get_world_size(process_group)
        on_cpu = "gloo" in distributed.get_backend(process_group)
        self._device = torch.device("cpu") if on_cpu else torch.device("cuda", torch.cuda.current_device())

    def all_to_all(self, rows: np.ndarray, sent: Sequence[int], expected: Sequence[int]) -> np.ndarray:
        """Send each rank its share of the rows, in order, and return what they sent here. One collective call."""
        source = torch.from_numpy(rows).to(self._device)
        received = source.new_empty((sum(expected), *rows.shape[1:]))
        with self._failures():
            distributed.all_to_all_single(received, source, list(expected), list(sent), group=self.process_group)
        return received.cpu().numpy()

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of every rank's values, which may be overwritten."""
        total = torch.from_numpy(values).to(self._device)
        with self._failures():
            distributed.all_reduce(total, group=self.process_group)
        return total.cpu().numpy()

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Return every rank's values, stacked. All must have one shape."""
        ones = [1] * self.size
        return self.all_to_all(np.repeat(values[None], self.size, axis=0), ones, ones)

    def exchange(self, note: dict[str, Any], arrays: Mapping[str, np.ndarray], sizes: Sequence[int]) -> list[Message]:
        """Send every rank the note, and its rows of each array: rank 0 the first `sizes[0]`, and so on.

        It takes two collective calls, since a rank must know beforehand how many bytes will come.
        """
        shapes = {name: [array.dtype.str, *array.shape[1:]] for name, array in arrays.items()}
        header = _padded(np.frombuffer(orjson.dumps([note, shapes]), np.uint8), fill=ord(" "))
        pieces = []
        outline = np.empty((self.size, 3), np.int64)  # for each rank: bytes in all, bytes of the header, rows
        for rank, (stop, size) in enumerate(zip(accumulate(sizes), sizes, strict=True)):
            own = [_padded(array[stop - size : stop].reshape(-1).view(np.uint8)) for array in arrays.values()]
            pieces += [header, *own]
            outline[rank] = len(header) + sum(map(len, own)), len(header), size

        ones = [1] * self.size
        coming = self.all_to_all(outline, ones, ones).tolist()
        lengths = [length for length, _, _ in coming]
        received = self.all_to_all(np.concatenate(pieces), outline[:, 0].tolist(), lengths)
        return [
            _unpack(received[stop - length : stop], header_length, rows)
            for stop, (length, header_length, rows) in zip(accumulate(lengths), coming, strict=True)
        ]

    def share_errors(self, error: FidstoreError | None) -> list[FidstoreError]:
        """Return the error of each rank that has one, so that all of them can raise the same."""
        notes = [message.note for message in self.exchange(describe_error(error), {}, [0] * self.size)]
        return errors_in(notes)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        if self.failure is not None:
            raise self.failure
        try:
            yield
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            self.failure = RankFailed(
                f"Rank {self.rank} has lost another rank, which died or stopped answering: {cause}"
            )
            raise self.failure from None


def describe_error(error: FidstoreError | None) -> dict[str, Any]:
    """Return an error as part of a note."""
    return {} if error is None else {"error": [type(error).__name__, str(error), getattr(error, "request_id", None)]}


def errors_in(notes: Sequence[Mapping[str, Any]]) -> list[FidstoreError]:
    """Return the errors in the notes of all ranks, each naming its rank."""
    found = []
    for rank, note in enumerate(notes):
        if "error" in note:
            name, text, request_id = note["error"]
            kind = errors.error_class(name) or StoreError
            text = f"Rank {rank}: {text}"
            found.append(StoreUnavailable(text, request_id) if kind is StoreUnavailable else kind(text))
    return found


def _padded(data: np.ndarray, fill: int = 0) -> np.ndarray:
    """Return bytes whose length keeps the next array aligned."""
    missing = -len(data) % _ALIGNMENT
    return np.append(data, np.full(missing, fill, np.uint8)) if missing else data


def _unpack(data: np.ndarray, header_length: int, rows: int) -> Message:
    note, shapes = orjson.loads(data[:header_length].data)
    arrays = {}
    start = header_length
    for name, (dtype, *row_shape) in shapes.items():
        arrays[name] = np.ndarray((rows, *row_shape), dtype, data, start)
        start += arrays[name].nbytes + -arrays[name].nbytes % _ALIGNMENT
    return Message(note, arrays)
