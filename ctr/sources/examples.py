"""The featurizer of training examples."""

import datetime
import time
from collections.abc import Iterable
from typing import Any

from ...featurizer import Batch, CellError, Featurizer, Spec
from ...store.validation import CLOCK_SKEW_SECONDS

_LAST_PRINTABLE_TIME = 2.5e11  # in the year 9892; datetime ends with 9999


class ExampleFeaturizer(Featurizer):
    """Requires the outcome columns, and takes a time in the future for a bad cell, which can be named and skipped.

    The store would refuse the whole batch that holds such a time. `now` fixes the present, so that every pass over a
    file skips the same examples. By default it is the wall clock.
    """

    def __init__(self, spec: Spec, slots: Iterable[str] | None, now: float | None = None) -> None:
        super().__init__(spec, slots=slots, outcomes="required")
        self.now = now

    def __call__(self, rows: Any, **options: Any) -> Batch:
        batch = super().__call__(rows, **options)
        if self.spec.time is not None and batch.times is not None:
            in_future = batch.times > (self.now or time.time()) + CLOCK_SKEW_SECONDS
            if in_future.any():
                row = int(in_future.argmax())
                moment = datetime.datetime.fromtimestamp(min(batch.times[row], _LAST_PRINTABLE_TIME), datetime.UTC)
                problem = f"{moment.isoformat(' ', 'seconds')} is in the future. A time without a zone is in UTC."
                raise CellError(row, self.spec.time, problem)
        return batch
