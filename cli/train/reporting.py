"""The result of `fidstore train`, and how it is printed."""

import json
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.display import visible
from ...ctr import Scores
from ...ctr.models.custom import is_custom
from ...ctr.training.status import TaskHealth
from ...featurizer import Spec
from ...store import Stats
from ...store.open import is_in_memory, is_service
from ..options import DEFAULT_STORE
from ..scores import TITLES, as_data, defined_keys
from ..tables import print_table

_JSON_FACTS = (
    "name",
    "model",
    "model_version",
    "learned_before",
    "skipped",
    "trimmed",
    "bounded_weights",
    "stored_rows",
    "seconds",
    "interrupted",
    "relearned",
)
_RELEARNED = (
    "With --again, examples that this store had already learned are scored too. The model has seen their labels, so "
    "their scores are better than it would get on new examples."
)


class TaskScores(NamedTuple):
    loss: str
    whole: Scores
    recent: Scores


@dataclass(frozen=True)
class Result:
    """What a job did.

    `examples` were learned by this run, and `tasks` has their scores. `health` has the verdicts; if nothing was
    learned, those of the published model. `relearned` says that `--again` was given on a store that had learned before.
    `example` is a row to ask the model about, and `charts` is the data of the report's charts.
    """

    name: str
    title: str
    model: str
    model_version: int
    model_bytes: int | None
    examples: int
    tasks: dict[str, TaskScores]
    health: dict[str, TaskHealth]
    learned_before: int
    relearned: bool
    skipped: int
    trimmed: int
    bounded_weights: int
    spec: Spec
    stats: Stats
    seconds: float
    interrupted: bool
    is_live: bool
    is_feedback: bool
    example: dict[str, Any]
    charts: dict[str, Any]

    @property
    def stored_rows(self) -> int:
        """The live embedding rows."""
        return self.stats.rows

    @property
    def whole(self) -> Scores:
        """The first task's scores."""
        return next(iter(self.tasks.values())).whole


def as_lines(predictions: np.ndarray) -> str:
    """Return a line for each example, with one tab-separated column for each task."""
    columns = 1 if predictions.ndim == 1 else predictions.shape[1]
    line = "\t".join(["%.9g"] * columns) + "\n"
    return line * len(predictions) % tuple(predictions.ravel().tolist())


def print_result(result: Result, store: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_as_data(result)))
        if result.relearned and result.examples:
            print(_RELEARNED, file=sys.stderr)
    elif result.examples:
        print_scores(result)
    if not result.examples and result.learned_before:
        print("Nothing is left to learn. To learn these rows once more, give --again.", file=sys.stderr)
    elif result.model_version and not is_in_memory(store) and not result.is_feedback:  # feedback comes from a service
        print(f"\n{how_to_predict(result, store)}", file=sys.stderr)


def _as_data(result: Result) -> dict[str, Any]:
    """The scores at the top are the first task's."""
    tasks = {
        task: as_data(each.whole, each.recent)
        | {"loss": each.loss, "verdict": result.health[task].verdict.model_dump()}
        for task, each in result.tasks.items()
    }
    first = next(iter(result.tasks.values()))
    facts = {key: getattr(result, key) for key in _JSON_FACTS}
    return as_data(first.whole, first.recent) | facts | {"rows": result.examples, "tasks": tasks}


def print_scores(result: Result) -> None:
    for task, scores in result.tasks.items():
        table = score_table(result, task)
        if len(result.tasks) > 1:
            table[0][0] = task
        print_table(table)
        print(f"{result.health[task].verdict.text} {guess_note(scores.whole)}".rstrip(), end="\n\n")
    stored = f"the store has {result.stored_rows:,} embedding rows"
    print(" ".join([f"Learned {visible(result.model)} in {result.seconds:.1f} s; {stored}.", *cautions(result)]))


def score_table(result: Result, task: str) -> list[list[Any]]:
    """Return a header and the rows. The recent examples have a column only if they are not all of them."""
    scores = result.tasks[task]
    is_whole = not (result.interrupted or result.learned_before)
    columns = {"whole stream" if is_whole else "this run": scores.whole}
    if scores.recent.rows < scores.whole.rows:
        columns["recent rows"] = scores.recent
    keys = defined_keys(columns.values())
    return [["", *columns], *([TITLES[key], *(getattr(each, key) for each in columns.values())] for key in keys)]


def guess_note(scores: Scores) -> str:
    if not scores.guessed_rows:
        return ""
    return (
        f"The first {scores.guessed_rows:,} examples got a guess that was made before any label, and was far off. "
        "It is left out of the loss and the calibration."
    )


def cautions(result: Result) -> list[str]:
    """Return a sentence for each thing that the scores alone would not tell."""
    notes = []
    if not result.examples:
        notes.append("This run learned nothing new. The scores are those that were published with the model.")
    elif result.learned_before:
        notes.append(
            f"Earlier runs had learned {result.learned_before:,} of these examples, which are not scored here."
        )
    if result.interrupted and not result.is_live:
        notes.append("The run was interrupted. The same command goes on from where it stopped.")
    if result.relearned:
        notes.append(_RELEARNED)
    if result.skipped:
        notes.append(f"Skipped {result.skipped:,} bad rows.")
    if result.trimmed:
        notes.append(f"{result.trimmed:,} entries were trimmed before they were read.")
    if result.bounded_weights:
        notes.append(f"{result.bounded_weights:,} absurd weights were taken as typical ones.")
    return notes


def how_to_predict(result: Result, store: str) -> str:
    where = "URL" if "@" in store or "?" in store else store.rstrip("/")  # it may hold a password
    body = shlex.quote(json.dumps({"rows": [result.example]}))
    if is_service(store):
        return f"The model is served. Ask it:\n  curl {shlex.quote(f'{where}/v1/predict')} -d {body}"
    store_option = [] if store == DEFAULT_STORE else ["--store", where]
    model_option = ["--model", result.model] if is_custom(result.model) else []
    serve = shlex.join([program(), "serve", *store_option, f"--name={result.name}", *model_option])
    return f"Serve the model, and ask it from another terminal:\n  {serve}\n  curl localhost:8000/v1/predict -d {body}"


def program() -> str:
    """Return how to call this command from here."""
    script = Path(sys.executable).with_name("fidstore")
    if shutil.which("fidstore") or not script.exists():
        return "fidstore"
    return min(str(script), os.path.relpath(script), key=len)
