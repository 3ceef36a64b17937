"""fidstore evaluate."""

import json
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from . import options
from .tables import print_table

if TYPE_CHECKING:
    from ..ctr.evaluation import Evaluation

_TITLES = {
    "rows": "rows",
    "positive_rate": "positive rate",
    "auc": "AUC",
    "group_auc": "AUC within groups",
    "log_loss": "log-loss",
    "normalised_entropy": "normalised entropy",
    "calibration": "calibration",
}


def evaluate(
    file: options.File,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also score each value of this column apart.")] = None,
    importance: Annotated[bool, Option("--importance", help="Say what shuffling each slot's values costs.")] = False,
    label: Annotated[str | None, Option(help="The column to predict, if the spec names none.")] = None,
    group: options.Group = None,
    weight: options.Weight = None,
    negative_rate: Annotated[
        float | None, Option(help="The share of negatives that this file kept; by default, as in training.")
    ] = None,
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Report unreadable rows and go on.")] = False,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Score the store's newest model on a labelled file. Nothing is learned or renewed."""
    if negative_rate is not None and not 0 < negative_rate <= 1:
        raise BadParameter("--negative-rate should be above 0, and 1 at most.")

    from ..ctr import Predictor
    from ..ctr.evaluation import evaluate_file
    from ..featurizer.inference.infer import Roles
    from ..store import open_store
    from .train.job import Job
    from .train.progress import Progress

    progress = Progress()
    with open_store(store, name=name) as opened:
        network, version = Predictor(opened, device=device).newest()
        job = Job(sources=[str(file)], store=store, roles=Roles(label=label, group=group, weight=weight))
        started = time.perf_counter()
        evaluation = evaluate_file(
            opened,
            network,
            file,
            job.reading_spec(opened.spec),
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
            "stored_rows": len(opened),
            "seconds": time.perf_counter() - started,
        }
    if as_json:
        print(json.dumps(_as_data(evaluation) | facts))
    else:
        _print_tables(evaluation, by)
        skipped = f" Skipped {progress.skipped:,} bad rows." if progress.skipped else ""
        print(f"Scored version {version} of {network.design.model}, and learned nothing.{skipped}")


def _as_data(evaluation: "Evaluation") -> dict[str, Any]:
    """The keys are those of `fidstore train --json`, so some tell of things that cannot happen here."""
    data = asdict(evaluation.whole) | {
        "recent": asdict(evaluation.recent),
        "bounded_weights": evaluation.bounded_weights,
    }
    data |= {"learned_before": 0, "trimmed": 0, "interrupted": False}
    if evaluation.segments:
        data["by"] = [{"value": value, **asdict(scores)} for value, scores in evaluation.segments.items()]
    if evaluation.importance:
        data["importance"] = list(map(asdict, evaluation.importance))
    return data


def _print_tables(evaluation: "Evaluation", by: str | None) -> None:
    whole = asdict(evaluation.whole)
    keys = [key for key in _TITLES if whole[key] is not None]
    print_table([[_TITLES[key], whole[key]] for key in keys])
    if evaluation.segments:
        table: list[list[Any]] = [[by, *(_TITLES[key] for key in keys)]]
        for value, scores in evaluation.segments.items():
            title = "(all others)" if value is None else value or "(missing)"
            table.append([title, *(getattr(scores, key) for key in keys)])
        print()
        print_table(table)
    if evaluation.importance:
        rows = [[each.slot, each.auc_loss, each.log_loss_rise] for each in evaluation.importance]
        print()
        print_table([["slot, shuffled", "AUC falls by", "log-loss rises by"], *rows])
