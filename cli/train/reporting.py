"""The result of `fidstore train`, and how it is printed."""

import json
import os
import shlex
import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...ctr import Scores
from ...store.open import is_in_memory, is_service
from ..options import DEFAULT_STORE
from ..tables import print_table


@dataclass(frozen=True)
class Result:
    """What a job did. `example` is a row to ask the model about, and `charts` is the data of the report's charts."""

    name: str
    model: str
    model_version: int
    whole: Scores
    recent: Scores
    learned_before: int
    skipped: int
    trimmed: int
    bounded_weights: int
    stored_rows: int
    seconds: float
    interrupted: bool
    example: dict[str, Any]
    charts: dict[str, Any]


def as_lines(predictions: np.ndarray) -> str:
    """Return a line for each example, with one tab-separated column for each task."""
    columns = 1 if predictions.ndim == 1 else predictions.shape[1]
    line = "\t".join(["%.9g"] * columns) + "\n"
    return line * len(predictions) % tuple(predictions.ravel().tolist())


def print_result(result: Result, store: str, as_json: bool) -> None:
    if as_json:
        facts = {key: value for key, value in asdict(result).items() if key not in ("whole", "example", "charts")}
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
    trimmed = f" {result.trimmed:,} entries were trimmed before they were read." if result.trimmed else ""
    learned = f"Learned {result.model} in {result.seconds:.1f} s; the store has {result.stored_rows:,} embedding rows."
    bounded = (
        f" {result.bounded_weights:,} absurd weights were taken as typical ones." if result.bounded_weights else ""
    )
    return learned + skipped + trimmed + bounded


def how_to_predict(result: Result, store: str) -> str:
    where = "URL" if "@" in store or "?" in store else store.rstrip("/")  # it may hold a password
    body = shlex.quote(json.dumps({"rows": [result.example]}))
    if is_service(store):
        return f"The model is served. Ask it:\n  curl {shlex.quote(f'{where}/v1/predict')} -d {body}"
    store_option = [] if store == DEFAULT_STORE else ["--store", where]
    serve = shlex.join([program(), "serve", *store_option, f"--name={result.name}"])
    return f"Serve the model, and ask it from another terminal:\n  {serve}\n  curl localhost:8000/v1/predict -d {body}"


def program() -> str:
    """Return how to call this command from here."""
    script = Path(sys.executable).with_name("fidstore")
    if shutil.which("fidstore") or not script.exists():
        return "fidstore"
    return min(str(script), os.path.relpath(script), key=len)
