"""What `fidstore train` shows on stderr while it learns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.console
import rich.progress

from ...common.display import shown
from ...ctr import Metrics
from ...featurizer import InputError

_SKIPS_SHOWN = 10
_BAR_SECONDS = 0.25
_LINE_SECONDS = 30.0


class Progress:
    """Counts the examples learned and skipped.

    On a terminal it shows a bar. Elsewhere, as in a container's log, it prints a line for each tenth of the examples,
    or each half minute.
    """

    def __init__(self) -> None:
        self.learned = 0
        self.skipped = 0
        self._total: int | None = None
        self._shown_at = time.monotonic()
        self._shown_count = 0
        self._console = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._has_bar = self._console.is_terminal
        columns = (rich.progress.BarColumn(), rich.progress.TimeRemainingColumn(), "{task.description}")
        self._bar = rich.progress.Progress(*columns, console=self._console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("", total=None)

    @contextmanager
    def showing(self, total: int | None) -> Iterator[None]:
        self._total = total
        self._bar.reset(self._task, total=total)
        if self._has_bar:
            with self._bar:
                yield
        else:
            yield

    def advance(self, examples: int, metrics: Metrics) -> None:
        self.learned += examples
        if not self._is_due():
            return
        whole = metrics.whole()
        recent = metrics.recent()
        line = f"{self.learned:,} rows  "
        if metrics.loss == "mse":
            line += f"RMSE {shown(whole.rmse)}  recent RMSE {shown(recent.rmse)}"
        else:
            line += f"AUC {shown(whole.auc)}  log-loss {shown(whole.log_loss)}  recent AUC {shown(recent.auc)}"
        if self._has_bar:
            self._bar.update(self._task, completed=self.learned, description=line)
        else:
            self._console.print(line)
        self._shown_at = time.monotonic()
        self._shown_count = self.learned

    def _is_due(self) -> bool:
        new_examples = self.learned - self._shown_count
        waited = time.monotonic() - self._shown_at
        if not new_examples:
            return False
        if self._has_bar:
            return waited > _BAR_SECONDS
        return waited > _LINE_SECONDS or (self._total is not None and new_examples >= self._total / 10)

    def notice(self, text: str) -> None:
        self._console.print(text)

    def skip(self, error: InputError) -> None:
        self.skipped += 1
        if self.skipped <= _SKIPS_SHOWN:
            self.notice(f"Skipped {error}")
