"""Whether a file with no header, which is to be scored, still has the label's column.

If it does not, the columns after the label have moved up. Their number does not show that: a spec does not name the
columns that it leaves out, so [label, user, item] and [user, item, time] are equally wide. The values do show it.
"""

from collections.abc import Callable
from contextlib import closing
from itertools import count
from typing import Any

import pyarrow as pa

from ...common.errors import CellError, InputError
from ..batch import Batch
from ..featurizer import Featurizer
from ..parsing.outcomes import task_labels
from ..spec.tasks import Target
from .delimited import DelimitedFile
from .pieces import Unreadable

CountKnown = Callable[[Batch], int]
"""Returns how many of a batch's distinct values a store has learned."""

_SAMPLE_ROWS = 2000
_CLEARLY_MORE = 1.25
_NO_LABEL = frozenset(["", "?", "-", "na", "n/a", "nan", "null", "none", "\\n"])  # what stands in for unknown labels


def absent_labels(file: DelimitedFile, featurizer: Featurizer, count_known: CountKnown | None) -> list[str]:
    """Return the positions of the labels that a file lacks, if that has moved a column which the featurizer reads."""
    targets = [target for target in featurizer.spec.targets if target.column not in featurizer.columns]
    labels = sorted({target.column for target in targets})
    if not (labels and file.wanted and all(name.isdecimal() for name in [*labels, *file.wanted])):
        return []
    last_wanted = max(map(int, file.wanted))
    if min(map(int, labels)) > last_wanted:
        return []

    as_written = _first_columns(file)
    moved_names = (name for name in map(str, count(1)) if name not in labels)
    moved_up = dict(zip(moved_names, as_written.values(), strict=False))
    if not moved_up.keys() >= set(file.wanted):
        return []

    if count_known is not None:
        known_as_written = _known_values(as_written, featurizer, count_known)
        known_moved_up = _known_values(moved_up, featurizer, count_known)
        if known_moved_up > _CLEARLY_MORE * known_as_written:
            return labels
        if known_as_written > _CLEARLY_MORE * known_moved_up:
            return []
    # Any column of numbers passes for ratings or seconds, so those count only if the file is wide enough for them.
    is_wide_enough = last_wanted <= len(as_written)
    telling = [
        each for each in targets if is_wide_enough or (each.loss == "bce" and not isinstance(each.positive, str))
    ]
    decimal = featurizer.spec.decimal
    has_labels = telling and all(_may_be_labels(as_written.get(each.column, []), each, decimal) for each in telling)
    return [] if has_labels else labels


def _first_columns(file: DelimitedFile) -> dict[str, list[Any]]:
    """Return the cells of the first rows by position, or nothing if the file has a header."""
    layout = file.layout()
    if layout is None or layout.has_header:
        return {}
    with closing(DelimitedFile(file.part, [], file.dialect).pieces(everything=True)) as pieces:
        piece = next((piece for piece in pieces if not isinstance(piece, Unreadable)), None)
    if piece is None:
        return {}
    rows = piece.rows()[:_SAMPLE_ROWS]
    columns = rows.to_pydict() if isinstance(rows, pa.RecordBatch) else rows.to_dict(as_series=False)
    return {name: columns[name] for name in layout.header}


def _known_values(columns: dict[str, list[Any]], featurizer: Featurizer, count_known: CountKnown) -> int:
    """Count in the slots that can be read. A word in a number slot may be one bad cell, and must not decide alone."""
    readable = dict(columns)
    while readable:
        try:
            return count_known(featurizer(readable))
        except CellError as error:
            if readable.pop(error.column, None) is None:
                raise
    return 0


def _may_be_labels(cells: list[str | None], target: Target, decimal: str | None) -> bool:
    given = [cell for cell in cells if cell is not None and cell.strip().lower() not in _NO_LABEL]
    try:
        labels = task_labels(given, target, decimal)
    except InputError:
        return False
    takes_any_word = isinstance(target.positive, tuple)
    return not (takes_any_word and given) or bool(labels.any()) or len(set(given)) <= min(len(given) // 2, 5)
