"""The tasks of an inferred spec, and their labels in the sample."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...common.arrays import Float32Array
from ...common.errors import CellError, InputError, quote
from ..parsing import outcomes
from ..parsing.columns import Column
from ..spec.tasks import Target, Task
from .roles import Roles
from .sample import Distinct, Sample

# A label column may have this many unreadable cells, or this share of them. Training will name their rows.
_FEW_TYPOS = 2
_MOST_TYPOS = 0.05


@dataclass(frozen=True)
class SampledTask:
    """A task's table in the spec, and its label in each example of the sample: NaN if missing or unreadable."""

    column: str
    table: dict[str, Any]
    labels: Float32Array

    @property
    def is_binary(self) -> bool:
        return self.table.get("loss") != "mse"


def infer_tasks(sample: Sample, roles: Roles, decimal: str | None) -> list[SampledTask]:
    """Among several labels, one of numbers other than 0 and 1 gets a squared loss. A lone label must be told so."""
    columns = roles.labels(sample)
    cells = {column: Distinct.of(sample.get(column, [])) for column in columns}
    not_binary = [column for column in columns if len(columns) > 1 and not _is_binary(cells[column], column, decimal)]
    tasks = []
    for column, table in roles.task_tables(columns, not_binary).items():
        if column in not_binary and not table and _holds_numbers(cells[column], column, decimal):
            table = {"loss": "mse"}
        labels = _read(cells[column], Task.from_dict(table).target(column), decimal)
        task = SampledTask(column, table, np.where(np.isinf(labels), np.nan, labels))
        if not _has_only_typos(labels):
            values, codes = cells[column]
            raise InputError(_not_labels(task, values[codes[np.isinf(labels).argmax()]]))
        tasks.append(task)
    return tasks


def unmatched_positive(task: SampledTask, cells: Column) -> str | None:
    """Say so if the task's `positive` matches no cell, which is most likely a slip."""
    if "positive" not in task.table or not len(cells) or (task.labels > 0).any():
        return None
    commonest = ", ".join(quote(text) for text, _ in Counter(map(str, cells)).most_common(8))
    return (
        f"--positive matches none of the first {len(cells):,} cells of {quote(task.column)}, which has {commonest}. "
        'Correct it, or write it in a spec, as a task\'s "positive".'
    )


def _is_binary(cells: Distinct, column: str, decimal: str | None) -> bool:
    """A word may be a typo, but a number other than 0, 1 and -1 is not, however rare it is."""
    numbers = _read(cells, Target(column, column, "mse"), decimal)
    if not np.isin(numbers[np.isfinite(numbers)], (-1, 0, 1)).all():
        return False
    return _has_only_typos(_read(cells, Target(column, column), decimal))


def _holds_numbers(cells: Distinct, column: str, decimal: str | None) -> bool:
    numbers = _read(cells, Target(column, column, "mse"), decimal)
    return _has_only_typos(numbers) and np.isfinite(numbers).any().item()


def _has_only_typos(labels: Float32Array) -> bool:
    typos = np.count_nonzero(np.isinf(labels))
    return bool(typos <= max(_FEW_TYPOS, _MOST_TYPOS * np.count_nonzero(~np.isnan(labels))))


def _read(cells: Distinct, target: Target, decimal: str | None) -> Float32Array:
    """Return each cell's label: NaN if it is missing, and infinity if it is unreadable."""
    read = partial(outcomes.task_labels, target=target, decimal=decimal, may_be_missing=True)
    with suppress(CellError):
        return read(cells.values)[cells.codes]
    labels = np.full(len(cells.values), np.inf, np.float32)
    for code, value in enumerate(cells.values):
        with suppress(CellError):
            labels[code] = read([value])[0]
    return labels[cells.codes]


def _not_labels(task: SampledTask, cell: Any) -> str:
    start = f"Column {quote(task.column)}: {quote(cell)} is not a"
    if "positive" in task.table or not task.is_binary:
        needs = "a comparison in --positive" if task.is_binary else "--loss mse"
        return f"{start} number, which {needs} needs. To count some words as a click, give --positive buy,cart."
    return (
        f"{start} label. Write 0 or 1, -1 or 1, true or false, or yes or no. Or say what counts as a click with "
        '--positive, such as ">=4" or buy,cart. To predict the number itself, by a squared loss, give --loss mse.'
    )
