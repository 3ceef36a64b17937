"""fidstore evaluate."""

import json
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from . import options
from .file_options import Encoding, Files, Separator
from .scores import TITLES, as_data, defined_keys
from .tables import print_table

if TYPE_CHECKING:
    from ..ctr.evaluation import Evaluation, TaskEvaluation


def evaluate(
    files: Files,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    model: Annotated[
        str | None, Option(help="The class, as package.module:Class, if the published model is one of your own.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also score each value of this column apart.")] = None,
    importance: Annotated[bool, Option("--importance", help="Say what shuffling each slot's values costs.")] = False,
    label: Annotated[str | None, Option(help="The column to predict, if the spec names none.")] = None,
    positive: options.Positive = None,
    group: options.Group = None,
    weight: options.Weight = None,
    negative_rate: Annotated[
        float | None, Option(help="The share of negatives that this file kept; by default, as in training.")
    ] = None,
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Report unreadable rows and go on.")] = False,
    separator: Separator = None,
    encoding: Encoding = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Score the store's newest model on a labelled file or folder. Nothing is learned or renewed."""
    if negative_rate is not None and not 0 < negative_rate <= 1:
        raise BadParameter("--negative-rate should be above 0, and 1 at most.")

    from ..ctr import Predictor
    from ..ctr.evaluation import evaluate_file
    from ..ctr.training.history import SCAN_LIMIT
    from ..featurizer.files import DataSet
    from ..featurizer.inference.roles import Roles
    from ..store import open_store
    from .train.progress import Progress

    progress = Progress()
    with open_store(store, name=name) as opened:
        network, version = Predictor(opened, model=model, device=device).newest()
        roles = Roles(
            label, group=group, weight=weight, positive=positive or (), separator=separator, encoding=encoding
        )
        started = time.perf_counter()
        evaluation = evaluate_file(
            opened,
            network,
            DataSet(files),
            roles.applied_to(opened.spec),
            negative_rate=negative_rate or network.design.negative_rate,
            by=by,
            importance=importance,
            skip=progress.skip if skip_bad_rows else None,
        )
        facts = {
            "name": opened.spec.name,
            "model": network.design.model,
            "model_version": version,
            "skipped": progress.skipped,
            "stored_rows": opened.live_stats(SCAN_LIMIT).rows,
            "seconds": time.perf_counter() - started,
        }
    if as_json:
        print(json.dumps(_as_data(evaluation) | facts))
    else:
        for task, each in evaluation.tasks.items():
            _print_tables(task if len(evaluation.tasks) > 1 else "", each, by)
        skipped = f" Skipped {progress.skipped:,} bad rows." if progress.skipped else ""
        print(f"Scored version {version} of {network.design.model}, and learned nothing.{skipped}")
        print("The scores are fair only if the model has not learned these examples before.")


def _as_data(evaluation: "Evaluation") -> dict[str, Any]:
    """The keys are those of `fidstore train --json`, so some tell of things that cannot happen here."""
    tasks = {task: _task_data(each) for task, each in evaluation.tasks.items()}
    data = next(iter(tasks.values())) | {"rows": evaluation.examples, "bounded_weights": evaluation.bounded_weights}
    data |= {"learned_before": 0, "trimmed": 0, "interrupted": False, "relearned": False}
    data["tasks"] = {
        task: tasks[task] | {"loss": each.loss, "verdict": each.verdict.model_dump()}
        for task, each in evaluation.tasks.items()
    }
    return data


def _task_data(evaluation: "TaskEvaluation") -> dict[str, Any]:
    data = as_data(evaluation.whole, evaluation.recent)
    if evaluation.segments:
        data["by"] = [{"value": value, **asdict(scores)} for value, scores in evaluation.segments.items()]
    if evaluation.importance:
        data["importance"] = list(map(asdict, evaluation.importance))
    return data


def _print_tables(title: str, evaluation: "TaskEvaluation", by: str | None) -> None:
    keys = defined_keys([evaluation.whole])
    header = [[title, ""]] if title else []
    print_table([*header, *([TITLES[key], getattr(evaluation.whole, key)] for key in keys)])
    print(evaluation.verdict.text, end="\n\n")
    if evaluation.segments:
        table: list[list[Any]] = [[by, *(TITLES[key] for key in keys)]]
        for value, scores in evaluation.segments.items():
            segment = "(all others)" if value is None else value or "(missing)"
            table.append([segment, *(getattr(scores, key) for key in keys)])
        print_table(table)
        print()
    if evaluation.importance:
        changes = {"AUC falls by": "auc_loss", "log-loss rises by": "log_loss_rise"}
        if evaluation.loss == "mse":
            changes = {"RMSE rises by": "rmse_rise"}
        rows = [[each.slot, *(getattr(each, key) for key in changes.values())] for each in evaluation.importance]
        print_table([["slot, shuffled", *changes], *rows])
        print()
