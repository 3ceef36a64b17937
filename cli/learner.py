"""fidstore learner."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from ..common.display import visible
from . import options
from .tables import print_table

if TYPE_CHECKING:
    from ..ctr.training.status import Status

_TITLES = {
    "model_version": "model's version",
    "model_age_seconds": "model's age in seconds",
    "lag_examples": "examples waiting",
    "lag_seconds": "lag in seconds",
    "learned": "examples learned",
    "skipped": "bad examples skipped",
    "passed_over": "examples passed over",
    "trimmed": "examples trimmed unread",
    "bounded_weights": "weights bounded",
}
_TASK_TITLES = {
    "auc": "AUC",
    "log_loss": "log-loss",
    "base_log_loss": "base rate's log-loss",
    "calibration": "calibration",
    "rmse": "RMSE",
    "base_rmse": "mean's RMSE",
    "label_rate": "mean label",
    "mean_prediction": "mean prediction",
}


class Action(StrEnum):
    STATUS = "status"
    RESUME = "resume"
    SKIP = "skip"


def learner(
    action: Annotated[Action, Argument(help="resume learns the input that a pause held; skip passes over it.")],
    everything: Annotated[bool, Option("--all", help="Skip all the input that has arrived until now.")] = False,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Show a learner's health, or tell a paused one how to go on. It works through the store, from any machine."""
    if everything and action != Action.SKIP:
        raise BadParameter("--all goes with skip.")

    from ..ctr.training.pause import give_order
    from ..ctr.training.status import read_status
    from ..store import open_store

    with open_store(store, name=name) as opened:
        if action == Action.RESUME:
            give_order(opened, "resume")
        elif action == Action.SKIP:
            give_order(opened, "skip all" if everything else "skip")
        status = read_status(opened)
    if as_json:
        print(json.dumps(status.model_dump()))
    elif action == Action.STATUS:
        _print_status(status)
    else:
        print(f"The learner will {action}." if status.alive else f"No learner is running. The next one will {action}.")


def _print_status(status: "Status") -> None:
    print("A learner is running." if status.alive else "No learner is running.")
    if status.paused:
        print(f"Learning is paused. {status.pause_reason}")
    print()
    print_table([[title, getattr(status, field)] for field, title in _TITLES.items()])
    for task, health in status.tasks.items():
        print()
        scores = [[title, getattr(health, field)] for field, title in _TASK_TITLES.items()]
        print_table([[task, f"last {health.rows:,} examples"], *(row for row in scores if row[1] is not None)])
        print(visible(health.verdict.text))
    if status.slots:
        print()
        shares = ([slot, each.missing, each.unknown] for slot, each in status.slots.items())
        print_table([["slot", "missing", "unknown"], *shares])
