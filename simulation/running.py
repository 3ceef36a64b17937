"""Runs a scenario: each learner sees the same streams, and is scored against the true probabilities."""

import math
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
import polars as pl

from ..ctr import Metrics, PublishingTrainer, Scores, Trainer
from ..ctr.training.history import History, Point
from ..featurizer import Batch, InputError, Spec
from ..store import Store, open_store
from ..store.open import direct, is_service
from .outcome import Run, mean_calibration, mean_over_seeds, mean_scores, sizes_of
from .scenarios import Learner, Scenario
from .stream import DELAY, RECYCLED, TRUTH, ClickStream

BATCH_ROWS = 256
_CURVE_POINTS = 25

_Predictions = Iterator[tuple[pl.DataFrame, np.ndarray]]


class _SeedResult(NamedTuple):
    scores: Scores
    recycled: Scores  # on the examples whose item has a recycled ID
    curve: list[Point]
    calibration: list[list[float]]


def run_scenario(
    scenario: Scenario, *, url: str = "memory://", seeds: range = range(3), starting: Callable[[str], object] = str
) -> list[Run]:
    """Return each learner's scores, as means over the seeds. The last entry is the ceiling: the true probabilities.

    `excess` is the log-loss above the ceiling's, and `spread` is its standard deviation between seeds. `reborn_excess`
    is the excess on the examples whose item has a recycled ID. `starting` is called with a title before each run.
    """
    runs_by_learner: list[list[_SeedResult]] = [[] for _ in scenario.learners]
    ceilings: list[_SeedResult] = []
    for seed in seeds:
        stream = replace(scenario.stream, seed=seed)
        for learner, runs in zip(scenario.learners, runs_by_learner, strict=True):
            starting(f"Seed {seed}: {learner.title}")
            with _trainer(url, stream.spec(**learner.settings), seed) as trainer:
                predictions = _predictions(trainer, learner, stream, scenario)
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
            if store.spec.targets != spec.targets or not store.spec.example_row().keys() <= spec.example_row().keys():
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


def _predictions(trainer: Trainer, learner: Learner, stream: ClickStream, scenario: Scenario) -> _Predictions:
    """Yield each batch with its predictions, which are made before it is learned."""
    held_back = deque[tuple[int, Batch]]()  # each batch with the number of examples seen at which it is learned
    wait_rows = round(learner.wait * stream.rows_per_second)
    learns_at_once = learner.every == 1 and wait_rows == 0 and not learner.is_frozen
    seen = 0
    for batch in _batches(stream, scenario.rows):
        seen += len(batch)
        observed = batch
        if wait_rows:  # a click that comes after the wait is learned as a non-click
            observed = batch.with_columns(pl.col("click") * (pl.col(DELAY) <= learner.wait))
        if learns_at_once or seen <= scenario.warm_up:
            yield batch, trainer.learn(observed)
            continue

        yield batch, trainer.predict(batch)
        if not learner.is_frozen:
            next_refresh = math.ceil(seen / learner.every) * learner.every
            held_back.append((next_refresh + wait_rows, trainer.featurizer(observed)))
        while held_back and held_back[0][0] <= seen:
            _, due = held_back.popleft()
            trainer.learn(due)


def _score(predictions: _Predictions, rows: int, store: Store | None) -> _SeedResult:
    metrics = Metrics()
    recycled_metrics = Metrics()
    history = History(store, max(rows // _CURVE_POINTS, 1), losses={"click": "bce"})
    for batch, predicted in predictions:
        labels = batch["click"].to_numpy()
        recycled = batch[RECYCLED].to_numpy()
        metrics.add(predicted, labels)
        recycled_metrics.add(predicted[recycled], labels[recycled])
        history.add(predicted, labels)
    return _SeedResult(metrics.whole(), recycled_metrics.whole(), history.curve(), metrics.calibration_curve())


def _summary(results: list[_SeedResult], ceilings: list[_SeedResult]) -> Run:
    """Average one learner's results. `ceilings` are those of the true probabilities on the same seeds."""
    excess = _above([each.scores for each in results], [each.scores for each in ceilings])
    recycled_excess = _above([each.recycled for each in results], [each.recycled for each in ceilings])
    scores = mean_scores([each.scores for each in results])
    curve = mean_over_seeds([each.curve for each in results])
    return {
        **sizes_of(curve),
        "auc": scores.auc,
        "log_loss": scores.log_loss,
        "predicted_over_observed": scores.calibration,
        "reborn_log_loss": mean_scores([each.recycled for each in results]).log_loss,
        "excess": fmean(excess),
        "spread": stdev(excess) if len(results) > 1 else None,
        "reborn_excess": fmean(recycled_excess) if recycled_excess else None,
        "scores": asdict(scores),
        "curve": curve,
        "calibration": mean_calibration([each.calibration for each in results]),
    }


def _above(by_seed: list[Scores], ceilings: list[Scores]) -> list[float]:
    """Return how far the log-loss lies above the ceiling's, for each seed that has one."""
    return [
        own.log_loss - ceiling.log_loss
        for own, ceiling in zip(by_seed, ceilings, strict=True)
        if own.log_loss is not None and ceiling.log_loss is not None
    ]
