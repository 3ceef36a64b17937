"""Runs a scenario's learners on the same streams, against the ceiling of the true probabilities."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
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
from .stream import DELAY, REBORN, TRUTH, ClickStream

BATCH_ROWS = 256
_POINTS = 25

Run = dict[str, Any]


def run_scenario(
    scenario: Scenario, *, url: str = "memory://", seeds: range = range(3), starting: Callable[[str], object] = str
) -> list[Run]:
    """Return each learner's mean over the seeds, and last the ceiling's, as the reports take them.

    `excess` is the log-loss above the ceiling, and `spread` its standard deviation between seeds. `reborn_excess` is
    that on the rows whose item has a recycled ID.
    """
    by_seed = []
    for seed in seeds:
        stream, runs = replace(scenario.stream, seed=seed), []
        for learner in scenario.learners:
            starting(f"Seed {seed}: {learner.title}")
            with _trainer(url, stream.spec(**learner.settings), seed) as trainer:
                runs.append(_score(_predictions(trainer, learner, stream, scenario.rows), scenario.rows, trainer.store))
        truth = ((part, part[TRUTH].to_numpy()) for part in _parts(stream, scenario.rows))
        by_seed.append([*runs, _score(truth, scenario.rows, None)])
    titles = [{"title": learner.title} for learner in scenario.learners] + [
        {"title": "true probabilities", "ceiling": True}
    ]
    return [
        title | _summary(runs, [each[-1] for each in by_seed]) for title, *runs in zip(titles, *by_seed, strict=True)
    ]


@contextmanager
def _trainer(url: str, spec: Spec, seed: int) -> Iterator[Trainer]:
    """A service has one namespace, which is trained for good. Anywhere else a scratch one is made, and dropped."""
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


def _parts(stream: ClickStream, rows: int) -> Iterator[pl.DataFrame]:
    return chain.from_iterable(chunk.iter_slices(BATCH_ROWS) for chunk in stream.chunks(rows, hidden=True))


def _predictions(
    trainer: Trainer, learner: Learner, stream: ClickStream, rows: int
) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    waiting: list[tuple[int, Batch]] = []  # each with the number of rows after which it may be learned
    seen, lag = 0, round(learner.wait * stream.rows_per_second)
    for part in _parts(stream, rows):
        seen += len(part)
        if learner.every == 1 and not lag and seen <= (learner.until or rows):
            yield part, trainer.learn(part)
        else:
            yield part, trainer.predict(part)
            if learner.until is None:
                known = part.with_columns(pl.col("click") * (pl.col(DELAY) <= learner.wait)) if lag else part
                waiting.append((-(-seen // learner.every) * learner.every + lag, trainer.featurizer(known)))
        while waiting and waiting[0][0] <= seen:
            trainer.learn(waiting.pop(0)[1])


def _score(predictions: Iterator[tuple[pl.DataFrame, np.ndarray]], rows: int, store: Store | None) -> Run:
    metrics, reborn, history = Metrics(), Metrics(), History(store, max(rows // _POINTS, 1))
    for part, predicted in predictions:
        labels, again = part["click"].to_numpy(), part[REBORN].to_numpy()
        metrics.add(predicted, labels)
        reborn.add(predicted[again], labels[again])
        if store is not None and history.is_due(len(part)):
            store.sweep()  # the background sweep keeps to the wall clock, which a simulation outruns
        history.add(predicted, labels)
    scores, curve = metrics.whole(), history.curve()
    return {
        **{key: curve[-1].get(key) for key in ("stored", "bytes")},
        **{key: getattr(scores, key) for key in ("auc", "log_loss")},
        "predicted_over_observed": scores.calibration,
        "reborn_log_loss": reborn.whole().log_loss,
        "curve": curve,
        "calibration": metrics.calibration_curve(),
    }


def _summary(runs: Any, ceilings: list[Run]) -> Run:
    def above(key: str) -> list[float]:
        return [run[key] - ceiling[key] for run, ceiling in zip(runs, ceilings, strict=True) if run[key] is not None]

    means = _means([{key: value for key, value in run.items() if not isinstance(value, list)} for run in runs])
    return means | {
        "excess": fmean(above("log_loss")),
        "spread": stdev(above("log_loss")) if len(runs) > 1 else None,
        "reborn_excess": fmean(above("reborn_log_loss")) if above("reborn_log_loss") else None,
        "curve": [_means(points) for points in zip(*(run["curve"] for run in runs), strict=True)],
        "calibration": runs[0]["calibration"],
    }


def _means(records: Any) -> Run:
    columns = {key: [record[key] for record in records] for key in records[0]}
    return {
        key: None if None in values else round(fmean(values)) if isinstance(values[0], int) else fmean(values)
        for key, values in columns.items()
    }
