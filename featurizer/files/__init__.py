"""Streaming readers. Wherever they take a path, they take a file, a folder of parts, or a `DataSet`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate, chain, islice
from os import PathLike
from typing import Any, Protocol

import numpy as np

from ...common.errors import CellError, InputError
from ..batch import Batch
from ..featurizer import Featurizer
from .delimited import DelimitedFile
from .dialect import NO_DIALECT, Dialect
from .formats import open_part
from .parts import DataSet, Part, parts_of
from .pieces import Piece, RowError, Unreadable
from .positions import CountKnown, absent_labels
from .prefetch import prefetch

__all__ = [
    "NO_DIALECT",
    "DataSet",
    "Dialect",
    "Helpers",
    "Part",
    "Skip",
    "counting_rows",
    "parts_of",
    "read_batches",
    "read_rows",
    "sample_rows",
]

Skip = Callable[[InputError], None]

_SAMPLED_PARTS = 32  # more are sampled if they are small
_UNREADABLE_AT_FIRST = 100


class Helpers(Protocol):
    """Processes that featurize a piece of a file each. `count` includes this one."""

    count: int

    def featurize(self, featurizer: Featurizer, pieces: list[Piece], held_out: list[int]) -> list[Batch | None]:
        """Return the batch of each piece, or None for a piece that has a bad row."""
        ...


def read_rows(
    path: str | PathLike[str],
    wanted: Sequence[str],
    *,
    everything: bool = False,
    dialect: Dialect = NO_DIALECT,
    skip: Skip | None = None,
) -> Generator[Any, None, None]:
    """Yield the rows in chunks: the `wanted` columns, or with `everything` all that their part has.

    The name's ending gives the format. A file with any other ending is read as CSV or TSV.
    Nested columns stay nested: a `ColumnPicker` takes a dotted path out of them.
    A row that cannot be cut into cells raises `InputError`, or with `skip` is passed to that and left out.
    """
    for part in parts_of(path):
        opened = open_part(part, wanted, dialect, as_examples=everything)
        with opened as file, closing(file.pieces(everything)) as pieces:
            for run in chain.from_iterable(piece.runs() for piece in filter(len, pieces)):
                if not isinstance(run, Unreadable):
                    yield run
                elif skip is None:
                    raise InputError(run.message)
                else:
                    skip(InputError(run.message))


def sample_rows(
    path: str | PathLike[str],
    wanted: Sequence[str],
    rows: int,
    *,
    everything: bool = False,
    dialect: Dialect = NO_DIALECT,
) -> Generator[Any, None, None]:
    """Yield at most so many rows, as `read_rows` does: the first of a file, or the first of parts all over a folder.

    Unreadable rows are left for the reading of the whole file to report, unless there are as many as readable ones.
    """
    unreadable: list[InputError] = []
    sampled = 0

    def skip(error: InputError) -> None:
        unreadable.append(error)
        if len(unreadable) > max(sampled, _UNREADABLE_AT_FIRST):
            raise unreadable[0]

    read = partial(read_rows, wanted=wanted, everything=everything, dialect=dialect, skip=skip)
    first = parts_of(path)[0]
    parts = [first] if first.folder is None or first is path else first.folder.parts
    count = _SAMPLED_PARTS
    if len(parts) > count:
        with closing(read(path)) as chunks:
            count = max(count, rows // len(next(chunks, range(rows))))
    picked = np.unique(np.linspace(0, len(parts) - 1, min(count, len(parts))).round().astype(int)).tolist()
    for number, index in enumerate(picked):
        share = -((sampled - rows) // (len(picked) - number))  # what a small part leaves goes to those after it
        with closing(read(parts[index])) as chunks:
            for chunk in chunks if share else ():
                taken = min(len(chunk), share)
                share -= taken
                sampled += taken
                yield chunk[:taken]
                if not share:
                    break
    if unreadable and len(unreadable) >= sampled:
        raise unreadable[0]


def read_batches(
    path: str | PathLike[str],
    featurizer: Featurizer,
    *,
    held_out: int = 0,
    skip: Skip | None = None,
    helpers: Helpers | None = None,
    dialect: Dialect = NO_DIALECT,
    count_known: CountKnown | None = None,
) -> Generator[Batch, None, None]:
    """Yield the rows, featurized, in large batches. One thread reads ahead, and another featurizes.

    A bad row raises `CellError`. With `skip`, that error is passed to `skip` instead, and the row is left out.
    `held_out` is the featurizer's option, counted from the first row. `helpers` share the work. `dialect` overrides
    the spec's separator and encoding. `count_known` helps to tell whether a file with no header lacks its labels.
    """
    dialect = dialect.over(featurizer.spec)

    def pieces_of(part: Part) -> Generator[Piece | Unreadable, None, None]:
        with open_part(part, featurizer.columns, dialect, as_examples=True) as file:
            if isinstance(file, DelimitedFile):
                file.without_positions(absent_labels(file, featurizer, count_known))
            with closing(file.pieces()) as pieces:
                for piece in filter(len, pieces):
                    if helpers is None:
                        list(piece.runs())  # it keeps them, so the parsing is done in this thread
                    yield piece

    def featurize_parts() -> Generator[Batch | CellError, None, None]:
        rows = 0
        for part in parts_of(path):
            with closing(prefetch(pieces_of(part))) as pieces:
                rows += yield from _featurize_part(part, pieces, featurizer, held_out - rows, helpers)

    with closing(prefetch(featurize_parts())) as results:
        for result in results:
            if isinstance(result, Batch):
                yield result
            elif skip is not None:
                skip(result)
            elif isinstance(result, RowError):
                raise RowError(result.row, "", f"{result} To learn or score the other rows, give --skip-bad-rows.")
            else:
                raise result


@contextmanager
def counting_rows(source: str, before: int = 0) -> Iterator[None]:
    """Make a `CellError` name its source, and count rows as people do: from 1, after the header.

    `before` is the number of rows that came before those being read.
    """
    try:
        yield
    except CellError as error:
        raise CellError(before + error.row + 1, error.column, error.problem, source) from None


def _featurize_part(
    part: Part, pieces: Iterator[Piece | Unreadable], featurizer: Featurizer, held_out: int, helpers: Helpers | None
) -> Generator[Batch | CellError, None, int]:
    """Yield batches of good rows, and an error for each bad row, in the part's order. Return how many rows it has."""

    def featurize(rows: Any, before: int) -> Iterator[Batch | CellError]:
        """A chunk with a bad row is halved until that row stands alone, so no other row is lost."""
        try:
            with counting_rows(str(part), before):
                batch = featurizer(rows, held_out=max(held_out - before, 0))
        except CellError as error:
            half = len(rows) // 2
            if half:
                yield from featurize(rows[:half], before)
                yield from featurize(rows[half:], before + half)
            else:
                yield error
        else:
            yield batch

    def featurize_piece(piece: Piece | Unreadable, before: int) -> Iterator[Batch | CellError]:
        for run in piece.runs():
            if isinstance(run, Unreadable):
                yield RowError(before + 1, "", run.message)
            else:
                yield from featurize(run, before)
            before += len(run)

    rows_before = 0
    while turn := list(islice(pieces, helpers.count if helpers else 1)):
        starts = list(accumulate(map(len, turn[:-1]), initial=rows_before))
        batches: list[Batch | None] = [None] * len(turn)
        to_share = [piece for piece in turn if isinstance(piece, Piece)]
        if helpers is not None and len(to_share) == len(turn):
            batches = helpers.featurize(featurizer, to_share, [max(held_out - start, 0) for start in starts])
        for piece, start, batch in zip(turn, starts, batches, strict=True):
            yield from featurize_piece(piece, start) if batch is None else [batch]
        rows_before += sum(map(len, turn))
    return rows_before
