"""Comparing variants of a spec on one log. Each variant learns the log from scratch.

Besides the scores on all examples, there are scores by how often an example's ID had been seen before. That is where
the compression modes differ most.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ..ctr import Metrics, Scores, Trainer
from ..featurizer import Batch, Featurizer, InputError, Spec, rebatch
from ..featurizer.files import read_batches
from ..featurizer.inference.fitting import fit_edges, rows_seen_by_trees, with_encoders
from ..store import Stats, open_store
from .variants import full_table

FAMILIARITIES = ("new", "rare", "frequent")
FREQUENT_FROM = 10  # earlier occurrences; an ID with fewer is rare, and one with none is new
GOOD_ENOUGH = 0.1  # how far behind the best log-loss a variant may be, as a share of the gap to the worst


@dataclass(frozen=True)
class Score:
    rows: int
    auc: float | None
    log_loss: float | None


@dataclass(frozen=True)
class Outcome:
    """A variant's results, as means over the seeds."""

    title: str
    budget: int | None
    bytes: int  # in the store at the end
    scores: dict[str, Score]  # for "all" examples, and for each of `FAMILIARITIES`
    run: dict[str, Any]  # the first seed's curves, for a report


class _SeedResult(NamedTuple):
    scores: dict[str, Scores]
    bytes: int
    description: dict[str, Any]


class Comparison:
    """A log, read once to find the size of its full table and the familiarity of each example.

    Familiarity is that of the example's ID in the slot `by`, which by default is the slot with the most IDs. `options`
    are passed to the `Trainer`.
    """

    def __init__(
        self, path: Path, spec: Spec, *, by: str | None = None, batch_size: int = 256, seeds: int = 1, **options: Any
    ) -> None:
        self._path = path
        self._batch_size = batch_size
        self._seeds = seeds
        self._trainer_options = options
        self.spec = with_encoders(spec, fit_edges(spec, path))
        self.full_size = self.measure(full_table(self.spec))
        if not self.full_size.rows:
            raise InputError(f"{path} has no rows.")
        self.by = by or max(self.full_size.regions, key=lambda region: region.rows).slots[0]
        self._familiarity = np.concatenate(list(self._familiarity_by_batch()))

    def batches(self, spec: Spec, slots: Sequence[str] | None = None) -> Iterator[Batch]:
        """Read the log with this spec."""
        featurizer = Featurizer(spec, slots=slots, outcomes="required")
        held_out = rows_seen_by_trees(spec, self._path)
        return rebatch(read_batches(self._path, featurizer, held_out=held_out), self._batch_size)

    def measure(self, spec: Spec) -> Stats:
        """Return what a store would hold at the end of the log. No model is trained."""
        with open_store("memory://", spec) as store:
            for batch in self.batches(spec):
                store.update(batch, np.zeros((len(batch.fids), spec.width), np.float32))
            store.sweep()
            return store.stats()

    def run(self, title: str, spec: Spec) -> Outcome:
        """Learn the log with a variant of the spec, once for each seed."""
        spec = with_encoders(spec, fit_edges(spec, self._path))
        results = [self._learn(spec, seed) for seed in range(self._seeds)]
        scores = {kind: _mean_score([result.scores[kind] for result in results]) for kind in results[0].scores}
        size = round(fmean(result.bytes for result in results))
        run = results[0].description | {
            "title": f"{title}, {spec.budget:,}" if spec.budget else title,
            "family": title,
            "bytes": size,
            "log_loss": scores["all"].log_loss,
        }
        return Outcome(title, spec.budget, size, scores, run)

    def _familiarity_by_batch(self) -> Iterator[np.ndarray]:
        """Yield each example's index in `FAMILIARITIES`. Only occurrences in earlier batches count."""
        (feature,) = self.spec.pick([self.by])
        # A scratch store does the counting, with a half-life so long that nothing decays.
        counter = {"dim": 1, "counts": True, "half_lives": [10**12], "slots": {"ids": {"id": feature.id}}}
        with open_store("memory://", Spec.from_dict(counter)) as store:
            for batch in self.batches(full_table(self.spec), [self.by]):
                _, counts = store.lookup(batch.fids, counts=True)
                shows = counts[:, 0].round()
                store.update(batch.fids, np.zeros_like(shows), labels=np.zeros(len(shows)))
                most_shows = batch.pool_matrix(shows).reshape(len(batch), -1).max(axis=1, initial=0)
                yield np.digitize(most_shows, [1, FREQUENT_FROM]).astype(np.uint8)

    def _learn(self, spec: Spec, seed: int) -> _SeedResult:
        metrics = {name: Metrics() for name in FAMILIARITIES}
        with open_store("memory://", Spec.from_dict(spec.to_dict() | {"seed": spec.seed + seed})) as store:
            trainer = Trainer(store, seed=seed, **self._trainer_options)
            start = 0
            for batch in self.batches(spec, trainer.network.design.slots):
                predicted = trainer.learn(batch)
                if spec.time and trainer.history.is_due(len(batch)):
                    store.sweep()  # background sweeps follow the wall clock, and a replay runs much faster than that

                assert batch.labels is not None
                familiarity = self._familiarity[start : start + len(batch)]
                start += len(batch)
                for index, name in enumerate(FAMILIARITIES):
                    chosen = familiarity == index
                    weights = None if batch.weights is None else batch.weights[chosen]
                    metrics[name].add(predicted[chosen], batch.labels[chosen], weights)
            store.sweep()
            scores = {"all": trainer.metrics.whole()} | {name: each.whole() for name, each in metrics.items()}
            return _SeedResult(scores, store.stats().bytes, trainer.describe(""))


def _mean_score(by_seed: list[Scores]) -> Score:
    def mean(values: list[Any]) -> float | None:
        return None if None in values else fmean(values)

    return Score(by_seed[0].rows, mean([each.auc for each in by_seed]), mean([each.log_loss for each in by_seed]))


def recommend(outcomes: Sequence[Outcome], *, smallest: bool) -> Outcome:
    """Return the variant with the lowest log-loss. With `smallest`, return the smallest one that is good enough.

    If any variants have a budget, only those are considered.
    """

    def log_loss(outcome: Outcome) -> float:
        return outcome.scores["all"].log_loss or 0

    candidates = [outcome for outcome in outcomes if outcome.budget is not None] or outcomes
    if not smallest:
        return min(candidates, key=log_loss)
    best = min(map(log_loss, candidates))
    worst = max(map(log_loss, candidates))
    good_enough = [outcome for outcome in candidates if log_loss(outcome) <= best + GOOD_ENOUGH * (worst - best)]
    return min(good_enough, key=lambda outcome: (outcome.budget or outcome.bytes, log_loss(outcome)))
