"""What training shows: progress on stderr, and results on stdout."""

import json
import os
import shlex
import shutil
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, TextIO

import numpy as np
import rich.console
import rich.progress

from ...ctr import Metrics, Scores
from ...featurizer import InputError
from ...store.open import is_in_memory, is_service
from ..options import DEFAULT_STORE
from ..tables import print_table, shown

_SKIPS_SHOWN = 10


@dataclass(frozen=True)
class Result:
    name: str
    model: str
    model_version: int
    whole: Scores
    recent: Scores
    learned_before: int
    skipped: int
    stored_rows: int
    seconds: float
    interrupted: bool
    example: dict[str, Any]
    run: dict[str, Any]


class Progress:
    """A bar on a terminal. Elsewhere, as in a container's log, a line at each tenth, or each half minute."""

    def __init__(self, metrics: Metrics, total: int | None) -> None:
        self._metrics, self._total = metrics, total
        self.done = self.learned_before = self.skipped = 0
        self._shown_at, self._shown_rows = time.monotonic(), 0
        self._console = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = (rich.progress.BarColumn(), rich.progress.TimeRemainingColumn(), "{task.description}")
        self._bar = rich.progress.Progress(
            *columns,
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, rows: int) -> None:
        self.done += rows
        waited, new_rows = time.monotonic() - self._shown_at, self.done - self._shown_rows
        tenth = self._total is not None and new_rows >= self._total / 10
        if new_rows and (waited > (30 if self._bar.disable else 0.25) or (tenth and self._bar.disable)):
            whole, recent = self._metrics.whole(), self._metrics.recent()
            line = f"{self.done:,} rows  AUC {shown(whole.auc)}  log-loss {shown(whole.log_loss)}"
            line += f"  recent AUC {shown(recent.auc)}"
            self._bar.update(self._task, completed=self.done, description=line)
            if self._bar.disable:
                self._console.print(line)
            self._shown_at, self._shown_rows = time.monotonic(), self.done

    def pass_over(self, file: Path, rows: int) -> None:
        self.learned_before += rows
        self.done = self._shown_rows = self.done + rows
        self._console.print(
            f"This store has already learned the first {rows:,} rows of {file}, so they are passed over."
        )

    def skip(self, error: InputError) -> None:
        self.skipped += 1
        if self.skipped <= _SKIPS_SHOWN:
            self._console.print(f"Skipped {error}")


class PredictionsFile:
    """It is checked at once, but emptied only when there is something to write."""

    def __init__(self, path: Path | None) -> None:
        self._file: TextIO | None = path and path.open("a", encoding="ascii")
        self._fresh = path is not None and path.is_file()

    def write(self, probabilities: np.ndarray) -> None:
        if self._file is not None and len(probabilities):
            if self._fresh:
                self._file.truncate(0)
                self._fresh = False
            self._file.write(as_lines(probabilities))
            self._file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def as_lines(probabilities: np.ndarray) -> str:
    return "%.9g\n" * len(probabilities) % tuple(probabilities.tolist())


def print_result(result: Result, store: str, as_json: bool) -> None:
    if as_json:
        facts = {key: value for key, value in asdict(result).items() if key not in ("whole", "example", "run")}
        print(json.dumps(asdict(result.whole) | facts))
    elif result.whole.rows:
        print_scores(result)
    if not result.whole.rows and result.learned_before:
        print("Nothing is left to learn. To learn these rows once more, give --again.", file=sys.stderr)
    elif result.model_version and not is_in_memory(store):
        print(f"\n{how_to_predict(result, store)}", file=sys.stderr)


def print_scores(result: Result) -> None:
    print_table(score_table(result))
    print(summary(result))


def score_table(result: Result) -> list[list[Any]]:
    titles = {"rows": "rows", "AUC": "auc", "AUC within groups": "group_auc", "log-loss": "log_loss"}
    titles |= {"normalised entropy": "normalised_entropy", "calibration": "calibration"}
    rows = [[title, getattr(result.whole, key), getattr(result.recent, key)] for title, key in titles.items()]
    return [["", "whole stream", "recent rows"], *(row for row in rows if row[1:] != [None, None])]


def summary(result: Result) -> str:
    skipped = f" Skipped {result.skipped:,} bad rows." if result.skipped else ""
    return f"Learned {result.model} in {result.seconds:.1f} s; the store has {result.stored_rows:,} rows.{skipped}"


def how_to_predict(result: Result, store: str) -> str:
    where = "URL" if "@" in store or "?" in store else store.rstrip("/")  # it may hold a password
    body = shlex.quote(json.dumps({"rows": [result.example]}))
    if is_service(store):
        return f"The model is served. Ask it:\n  curl {shlex.quote(f'{where}/v1/predict')} -d {body}"
    serve = shlex.join([program(), "serve", *["--store", where] * (store != DEFAULT_STORE), f"--name={result.name}"])
    return f"Serve the model, and ask it from another terminal:\n  {serve}\n  curl localhost:8000/v1/predict -d {body}"


def program() -> str:
    """Return how to call this command from here."""
    script = Path(sys.executable).with_name("fidstore")
    return (
        "fidstore"
        if shutil.which("fidstore") or not script.exists()
        else min(str(script), os.path.relpath(script), key=len)
    )
