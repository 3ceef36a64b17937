"""Scores broken down by the values of one column."""

from collections import Counter, deque
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from ...featurizer import Batch, Featurizer, Spec
from ...featurizer.files import Dialect, read_rows
from ...featurizer.parsing.columns import ColumnPicker
from ..metrics import NO_WINDOW, Scores, TaskMetrics
from .reading import add_scores

MAX_SEGMENTS = 200  # the other values are scored together
_COUNTED_VALUES = 50_000  # while looking for the most frequent values, the rarest beyond so many are forgotten


class Segments(Featurizer):
    """A featurizer that also notes each example's segment, and scores each segment apart.

    It owns a queue with the segments of the examples that it has featurized and not yet scored, in the file's order.
    Creating it reads the file once, to find the column's most frequent values.
    """

    def __init__(self, spec: Spec, slots: list[str], path: PathLike[str], column: str) -> None:
        super().__init__(spec, slots=slots, outcomes="required")
        values = _frequent_values(path, column, Dialect.of(spec))
        losses = {target.name: target.loss for target in spec.targets}
        self._column = column
        self._segment_of = {value: segment for segment, value in enumerate(values)}
        self._metrics = {value: TaskMetrics(losses, NO_WINDOW, bins=2**12) for value in [*values, None]}
        self._unscored: deque[int] = deque()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().columns, self._column]))

    def __call__(self, rows: Any, **options: Any) -> Batch:
        batch = super().__call__(rows, **options)
        others = len(self._segment_of)
        self._unscored.extend([self._segment_of.get(text, others) for text in _texts(rows, self._column)])
        return batch

    def score(self, batch: Batch, predicted: np.ndarray) -> None:
        segments = np.array([self._unscored.popleft() for _ in range(len(batch))])
        metrics = list(self._metrics.values())
        for segment in np.unique(segments).tolist():
            add_scores(metrics[segment], batch, predicted, np.flatnonzero(segments == segment))

    def scores(self, task: str) -> dict[str | None, Scores]:
        scores = {value: metrics.by_task[task].whole() for value, metrics in self._metrics.items()}
        return {value: each for value, each in scores.items() if each.rows}


def _texts(rows: Any, column: str) -> list[str]:
    picked = ColumnPicker([column], [column])(rows)
    cells = picked.by_name.get(column, [None] * picked.rows)
    return ["" if cell is None else str(cell) for cell in (cells.to_list() if isinstance(cells, pl.Series) else cells)]


def _frequent_values(path: PathLike[str], column: str, dialect: Dialect) -> list[str]:
    counts: Counter[str] = Counter()
    for rows in read_rows(path, [column], dialect=dialect, skip=lambda reported_when_scored: None):
        counts.update(_texts(rows, column))
        if len(counts) > 2 * _COUNTED_VALUES:
            counts = Counter(dict(counts.most_common(_COUNTED_VALUES)))
    return [value for value, _ in counts.most_common(MAX_SEGMENTS)]
