"""Runs a scenario: each learner sees the same streams, and is scored against the true probabilities."""

import math
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

import numpy as np
import polars as pl

from ..ctr import Metrics, PublishingTrainer, Trainer
from ..ctr.training.history import History
from ..featurizer import Batch, InputError, Spec
from ..store import Store, open_store
from ..store.open import direct, is_service
from .scenarios import Learner, Scenario
from .stream import DELAY, RECYCLED, TRUTH, ClickStream

BATCH_ROWS = 256
_CURVE_POINTS = 25

Run = dict[str, Any]
"""A learner's scores and curves, in the form that reports take."""

_Predictions = Iterator[tuple[pl.DataFrame, np.ndarray]]


def run_scenario(
    scenario: Scenario, *, url: str = "memory://", seeds: range = range(3), starting: Callable[[str], object] = str
) -> list[Run]:
    """Return each learner's scores, as means over the seeds. The last entry is the ceiling: the true probabilities.

    `excess` is the log-loss above the ceiling's, and `spread` is its standard deviation between seeds. `reborn_excess`
    is the excess on the examples whose item has a recycled ID. `starting` is called with a title before each run.
    """
    runs_by_learner: list[list[Run]] = [[] for _ in scenario.learners]
    ceilings: list[Run] = []
    for seed in seeds:
        stream = replace(scenario.stream, seed=seed)
        for learner, runs in zip(scenario.learners, runs_by_learner, strict=True):
            starting(f"Seed {seed}: {learner.title}")
            with _trainer(url, stream.spec(**learner.settings), seed) as trainer:
                predictions = _predictions(trainer, learner, stream, scenario.rows)
                runs.append(_score(predictions, scenario.rows, trainer.store))
        truth = ((batch, batch[TRUTH].to_numpy()) for batch in _batches(stream, scenario.rows))
        ceilings.append(_score(truth, scenario.rows, store=None))

    summaries = [
        {"title": learner.title} | _summary(runs, ceilings)
        for learner, runs in zip(scenario.learners, runs_by_learner, strict=True)
    ]
    return [*summaries, {"title": "true probabilities", "ceiling": True} | _summary(ceilings, ceilings)]


@contextmanager
def _trainer(url: str, spec: Spec, seed: int) -> Iterator[Trainer]:
    """Train a scratch namespace, and drop it afterwards. A service has only one namespace, so that one is trained."""
    if is_service(url):
        with open_store(url) as store:
            if store.spec.label != spec.label or not store.spec.example_row().keys() <= spec.example_row().keys():
                raise InputError("That service's spec is not of the simulated stream. See examples/simulation.toml.")
            with PublishingTrainer(store, seed=seed) as trainer:
                yield trainer
    else:
        scratch = direct(open_store(url, spec, name=f"simulation-{secrets.token_hex(6)}"), "simulated")
        try:
            yield Trainer(scratch, seed=seed)
        finally:
            scratch.drop()


def _batches(stream: ClickStream, rows: int) -> Iterator[pl.DataFrame]:
    for chunk in stream.chunks(rows, hidden=True):
        yield from chunk.iter_slices(BATCH_ROWS)


def _predictions(trainer: Trainer, learner: Learner, stream: ClickStream, rows: int) -> _Predictions:
    """Yield each batch with its predictions, which are made before it is learned."""
    held_back = deque[tuple[int, Batch]]()  # each batch with the number of examples seen at which it is learned
    wait_rows = round(learner.wait * stream.rows_per_second)
    learns_at_once = learner.every == 1 and wait_rows == 0
    seen = 0
    for batch in _batches(stream, rows):
        seen += len(batch)
        if learns_at_once and seen <= (learner.until or rows):
            yield batch, trainer.learn(batch)
            continue

        yield batch, trainer.predict(batch)
        if learner.until is None:
            observed = batch
            if wait_rows:  # a click that comes after the wait is learned as a non-click
                observed = batch.with_columns(pl.col("click") * (pl.col(DELAY) <= learner.wait))
            next_refresh = math.ceil(seen / learner.every) * learner.every
            held_back.append((next_refresh + wait_rows, trainer.featurizer(observed)))
        while held_back and held_back[0][0] <= seen:
            _, due = held_back.popleft()
            trainer.learn(due)


def _score(predictions: _Predictions, rows: int, store: Store | None) -> Run:
    metrics = Metrics()
    recycled_metrics = Metrics()
    history = History(store, max(rows // _CURVE_POINTS, 1))
    for batch, predicted in predictions:
        labels = batch["click"].to_numpy()
        recycled = batch[RECYCLED].to_numpy()
        metrics.add(predicted, labels)
        recycled_metrics.add(predicted[recycled], labels[recycled])
        if store is not None and history.is_due(len(batch)):
            store.sweep()  # background sweeps follow the wall clock, and a simulation runs much faster than that
        history.add(predicted, labels)

    scores = metrics.whole()
    curve = history.curve()
    return {
        "stored": curve[-1].get("stored"),
        "bytes": curve[-1].get("bytes"),
        "auc": scores.auc,
        "log_loss": scores.log_loss,
        "predicted_over_observed": scores.calibration,
        "reborn_log_loss": recycled_metrics.whole().log_loss,
        "curve": curve,
        "calibration": metrics.calibration_curve(),
    }


def _summary(runs: list[Run], ceilings: list[Run]) -> Run:
    """Average one learner's runs. `ceilings` are the runs of the true probabilities on the same seeds."""

    def above_ceiling(key: str) -> list[float]:
        return [run[key] - ceiling[key] for run, ceiling in zip(runs, ceilings, strict=True) if run[key] is not None]

    excess = above_ceiling("log_loss")
    recycled_excess = above_ceiling("reborn_log_loss")
    scalars = [{key: value for key, value in run.items() if not isinstance(value, list)} for run in runs]
    return _means(scalars) | {
        "excess": fmean(excess),
        "spread": stdev(excess) if len(runs) > 1 else None,
        "reborn_excess": fmean(recycled_excess) if recycled_excess else None,
        "curve": [_means(points) for points in zip(*(run["curve"] for run in runs), strict=True)],
        "calibration": runs[0]["calibration"],
    }


def _means(tables: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {key: _mean([table[key] for table in tables]) for key in tables[0]}


def _mean(values: list[Any]) -> float | None:
    """Return None if any value is None. The mean of integers is rounded to an integer."""
    if None in values:
        return None
    return round(fmean(values)) if isinstance(values[0], int) else fmean(values)
