"""A file of examples, and reading a part of it."""

import os
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....common.arrays import Float64Array
from ....featurizer import Batch, CellError, Featurizer, InputError
from ....featurizer.files import Helpers, Part, read_batches
from ....featurizer.inference.fitting import rows_seen_by_trees

OnBadExample = Callable[[int, InputError], None]
"""Takes the number of good examples before a bad one, and its error."""


class LogFile:
    """A file that can be read any number of times. Positions in it count its good examples only.

    If it has no bad examples and its chunks fit in `cache_bytes`, they are kept from one reading for the next.
    """

    def __init__(
        self,
        file: Part,
        featurizer: Featurizer,
        skip_bad_examples: bool,
        cache_bytes: int,
        helpers: Helpers | None = None,
    ) -> None:
        self.path = file.path
        self.part = None if file.folder is None else zlib.crc32(os.fsencode(file.name))
        """A hash of its name, if it is a part of a folder."""
        self._file = file
        self.featurizer = featurizer
        self._skip_bad_examples = skip_bad_examples
        self._held_out = rows_seen_by_trees(featurizer.spec, file)
        self._cache_bytes = cache_bytes
        self._helpers = helpers
        self._cached: deque[Batch] = deque()

    def read(self, on_bad_example: OnBadExample, *, will_read_again: bool = False) -> Iterator[Batch]:
        """Yield the good examples in large chunks."""
        if self._cached:
            cached = self._cached
            self._cached = deque()
            while cached:
                yield cached.popleft()
            return
        skipped = 0

        def skip(error: InputError) -> None:
            nonlocal skipped
            assert isinstance(error, CellError)
            skipped += 1
            on_bad_example(error.row - skipped, error)

        kept: deque[Batch] = deque()
        room = self._cache_bytes if will_read_again else 0
        on_error = skip if self._skip_bad_examples else None
        chunks = read_batches(
            self._file, self.featurizer, held_out=self._held_out, skip=on_error, helpers=self._helpers
        )
        for chunk in chunks:
            room -= chunk.fids.nbytes + chunk.lengths.nbytes + chunk.numbers.nbytes
            kept.append(chunk)
            if room < 0 or skipped:
                kept.clear()
            yield chunk
        if not skipped:
            self._cached = kept

    def size_if_complete(self) -> int | None:
        """Return the size of a file that ends in a newline or in Parquet's footer. Any other may be cut in a line."""
        if not self.path.is_file():
            return None
        with self.path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 4, 0))
            return size if file.read(4).endswith((b"\n", b"\r", b"PAR1")) else None


class Segment(NamedTuple):
    """A log's good examples from `start` to `stop`, or to its end if `stop` is None.

    The bad examples that lie just before those belong to it. So do those just after, unless another segment follows.
    """

    log: LogFile
    start: int
    stop: int | None
    is_followed: bool = False

    def read(self, on_bad_example: OnBadExample) -> Iterator[Batch]:
        """Yield the segment in large chunks. `on_bad_example` gets positions that count from the segment's start."""

        def report_if_inside(position: int, error: InputError) -> None:
            is_before_end = (
                self.stop is None or position < self.stop or (position == self.stop and not self.is_followed)
            )
            if position >= self.start and is_before_end:
                on_bad_example(position - self.start, error)

        position = 0
        for chunk in self.log.read(report_if_inside):
            first = max(self.start - position, 0)
            last = len(chunk) if self.stop is None else min(self.stop - position, len(chunk))
            position += len(chunk)
            if first < last:
                yield chunk if last - first == len(chunk) else chunk[first:last]
            if last < len(chunk):
                return
        if self.stop is not None and position < self.stop:
            raise InputError(f"{self.log.path} became shorter while it was being read. Run the command again.")


class GroupTimes:
    """Gives each example the time of the first example of its group, so that sorting keeps the group whole.

    It remembers the group that the last chunk ended in.
    """

    def __init__(self) -> None:
        self._group: int | None = None
        self._time = 0.0

    def advance(self, chunk: Batch) -> Float64Array:
        assert chunk.times is not None
        if chunk.groups is None:
            return chunk.times
        starts_group = np.concatenate([[int(chunk.groups[0]) != self._group], chunk.groups[1:] != chunk.groups[:-1]])
        first_times = np.concatenate([[self._time], chunk.times[starts_group]])
        times = first_times[np.cumsum(starts_group)]
        self._group = int(chunk.groups[-1])
        self._time = float(times[-1])
        return times
