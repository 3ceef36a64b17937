"""The labels of one feedback, checked and as text. The text has a field for each task, in order: "1.0,,12.5"."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...common.errors import InputError, quote, suggest
from ...featurizer import Target
from ..validation import label_range

Labels = float | Mapping[str, float] | None
"""Labels by task, or the first task's alone. None stands for 1."""

_ROW = re.compile(rb";(\d+)=([^;]*)")


def encode_labels(labels: Labels, targets: Sequence[Target]) -> bytes:
    """Check the labels of one feedback, and return their text.

    >>> encode_labels({"seconds": 12.5}, [Target("click", "click"), Target("seconds", "seconds", "mse")])
    b',12.5'
    """
    first = targets[0]
    if labels is None or (isinstance(labels, Mapping) and not labels):
        if first.loss == "mse":
            raise InputError(f'The task {quote(first.name)} predicts a number, so feedback must give "labels".')
        labels = 1
    by_task = labels if isinstance(labels, Mapping) else {first.name: labels}
    names = [target.name for target in targets]
    for name in by_task:
        if name not in names:
            raise InputError(f"labels: {quote(name)} is not the spec's label or a task. {suggest(str(name), names)}")
    return b",".join(_label_text(by_task[each.name], each) if each.name in by_task else b"" for each in targets)


def _label_text(label: Any, target: Target) -> bytes:
    least, most = label_range(target)
    if not isinstance(label, int | float | np.integer | np.floating | np.bool_) or not least <= label <= most:
        advice = "" if target.positive is None else " Send 1 or 0: the task's positive applies only to columns."
        raise InputError(
            f"A label should be a number from {least:g} to {most:g}, not {quote(label)}, "
            f"for the task {quote(target.name)}.{advice}"
        )
    return repr(float(label)).encode()


def shown_labels(stored: bytes) -> Iterator[tuple[int, int, float]]:
    """Yield the place, the task's position and the label, for all that an impression got within its window."""
    for place, text in _ROW.findall(stored):
        for task, label in enumerate(text.split(b",")):
            if label:
                yield int(place), task, float(label)
