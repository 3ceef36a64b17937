"""Variants of a spec, each learning one file from scratch, scored in all and by how familiar a row's ID was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ..ctr import Metrics, Scores, Trainer
from ..featurizer import Batch, Featurizer, InputError, Spec, rebatch
from ..featurizer.files import read_batches
from ..featurizer.inference.fitting import fit_edges, rows_seen_by_trees, with_encoders
from ..store import Stats, open_store
from .variants import full_table

KINDS = ("all", "new", "rare", "frequent")
FREQUENT_FROM = 10  # earlier occurrences; an ID with fewer is rare, and with none new
GOOD_ENOUGH = 0.1  # of the log-loss between the best variant and the worst


@dataclass(frozen=True)
class Score:
    rows: int
    auc: float | None
    log_loss: float | None


@dataclass(frozen=True)
class Outcome:
    """Means over the seeds. `bytes` is what the store held at the end. `run` is the first, for a report."""

    title: str
    budget: int | None
    bytes: int
    scores: dict[str, Score]
    run: dict[str, Any]


class Comparison:
    """Rows are told apart by the slot `by`: by default the one with the most IDs. `options` are the trainer's."""

    def __init__(
        self, path: Path, spec: Spec, *, by: str | None = None, batch_size: int = 256, seeds: int = 1, **options: Any
    ) -> None:
        self._path, self._batch_size, self._seeds, self._options = path, batch_size, seeds, options
        self.spec = with_encoders(spec, fit_edges(spec, path))
        self.full_size = self.measure(full_table(self.spec))
        if not self.full_size.rows:
            raise InputError(f"{path} has no rows.")
        self.by = by or max(self.full_size.regions, key=lambda region: region.rows).slots[0]
        self._kinds = np.concatenate(list(self._familiarity()))

    def batches(self, spec: Spec, slots: Sequence[str] | None = None) -> Iterator[Batch]:
        featurizer = Featurizer(spec, slots=slots, outcomes="required")
        held_out = rows_seen_by_trees(spec, self._path)
        return rebatch(read_batches(self._path, featurizer, held_out=held_out), self._batch_size)

    def measure(self, spec: Spec) -> Stats:
        """Return what a store holds after the file, without learning it."""
        with open_store("memory://", spec) as store:
            for batch in self.batches(spec):
                store.update(batch, np.zeros((len(batch.fids), spec.width), np.float32))
            store.sweep()
            return store.stats()

    def _familiarity(self) -> Iterator[np.ndarray]:
        """Yield each row's place in `KINDS`, by the occurrences that earlier batches had of its ID."""
        (feature,) = self.spec.pick([self.by])
        counter = {"dim": 1, "counts": True, "half_lives": [10**12], "slots": {"ids": {"id": feature.id}}}
        with open_store("memory://", Spec.from_dict(counter)) as store:
            for batch in self.batches(full_table(self.spec), [self.by]):
                shows = store.lookup(batch.fids, counts=True)[1][:, 0].round()
                store.update(batch.fids, np.zeros_like(shows), labels=np.zeros(len(shows)))
                seen = batch.to_cells(shows).reshape(len(batch), -1).max(axis=1, initial=0)
                yield np.digitize(seen, [0, 1, FREQUENT_FROM]).astype(np.uint8)

    def run(self, title: str, spec: Spec) -> Outcome:
        spec = with_encoders(spec, fit_edges(spec, self._path))
        runs = [self._learn(spec, seed) for seed in range(self._seeds)]
        scores = {kind: _mean([scores[place] for scores, *_ in runs]) for place, kind in enumerate(KINDS)}
        size, name = round(fmean(size for _, size, _ in runs)), f"{title}, {spec.budget:,}" if spec.budget else title
        run = runs[0][2] | {"title": name, "family": title, "bytes": size, "log_loss": scores["all"].log_loss}
        return Outcome(title, spec.budget, size, scores, run)

    def _learn(self, spec: Spec, seed: int) -> tuple[list[Scores], int, dict[str, Any]]:
        by_kind, done = [Metrics() for _ in KINDS[1:]], 0
        with open_store("memory://", Spec.from_dict(spec.to_dict() | {"seed": spec.seed + seed})) as store:
            trainer = Trainer(store, seed=seed, **self._options)
            for batch in self.batches(spec, trainer.network.design.slots):
                predicted, kinds = trainer.learn(batch), self._kinds[done : (done := done + len(batch))]
                if trainer.history.is_due(len(batch)) and spec.time:
                    store.sweep()  # the background sweep keeps to the wall clock, which a replay outruns
                assert batch.labels is not None
                for place, metrics in enumerate(by_kind, start=1):
                    own = kinds == place
                    metrics.add(
                        predicted[own], batch.labels[own], None if batch.weights is None else batch.weights[own]
                    )
            store.sweep()
            return [each.whole() for each in (trainer.metrics, *by_kind)], store.stats().bytes, trainer.describe("")


def _mean(runs: list[Scores]) -> Score:
    def mean(values: list[float | None]) -> float | None:
        return None if None in values else fmean(value or 0 for value in values)

    return Score(runs[0].rows, mean([run.auc for run in runs]), mean([run.log_loss for run in runs]))


def recommend(outcomes: Sequence[Outcome], *, smallest: bool) -> Outcome:
    """Return the best; or with `smallest`, the best of the smallest that are good enough."""

    def loss(outcome: Outcome) -> float:
        return outcome.scores["all"].log_loss or 0

    candidates = [each for each in outcomes if each.budget is not None] or outcomes
    best, worst = min(map(loss, candidates)), max(map(loss, candidates))
    good = [each for each in candidates if loss(each) <= best + GOOD_ENOUGH * (worst - best)]
    return min(good, key=lambda each: ((each.budget or each.bytes) * smallest, loss(each)))
