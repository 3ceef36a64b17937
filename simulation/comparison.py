"""Comparing variants of a spec on one log. Each variant learns the log from scratch, in the order that `train` would.

Besides the scores on all examples, there are scores by how often an example's ID had been seen before. That is where
the compression modes differ most.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..common.errors import quote, suggest
from ..ctr import Metrics, Scores, Trainer
from ..ctr.sources import Reports, StoredProgress
from ..ctr.sources.examples import ExampleFeaturizer
from ..ctr.sources.files import FileSource
from ..featurizer import Batch, InputError, Spec, Target
from ..featurizer.files import DataSet
from ..featurizer.inference.fitting import fit_edges, with_encoders
from ..store import Stats, open_store
from .outcome import Outcome, Run, loss_of, mean_calibration, mean_over_seeds, mean_scores, sizes_of
from .variants import full_table

FAMILIARITIES = ("new", "rare", "frequent")
FREQUENT_FROM = 10  # earlier occurrences; an ID with fewer is rare, and one with none is new


class _SeedResult(NamedTuple):
    by_kind: dict[str, Scores]
    by_task: dict[str, Scores]
    description: Run


class Comparison:
    """A log, with what all variants share: the size of its full table, and the familiarity of each example.

    Familiarity is that of the example's ID in the slot `by`, which by default is the slot with the most IDs. `task`
    names the task whose scores decide, by default the first. `options` are passed to the `Trainer`.
    """

    def __init__(
        self,
        path: Path | DataSet,
        spec: Spec,
        *,
        by: str | None = None,
        task: str | None = None,
        batch_size: int = 256,
        seeds: int = 1,
        skip_bad_rows: bool = False,
        **options: Any,
    ) -> None:
        self.path = path if isinstance(path, DataSet) else DataSet([path])
        self.seeds = seeds
        self.target = _find_target(spec, task)
        self.examples = 0
        self.skipped = 0
        self._notices: list[str] = []  # like the two counts, these are of the latest pass over the log
        self._batch_size = batch_size
        self._skip_bad_rows = skip_bad_rows
        self._trainer_options = options
        self._started = time.time()
        self.spec = with_encoders(spec, fit_edges(spec, path))
        self.full_size = self.measure(full_table(self.spec))
        if not self.examples:
            raise InputError(f"{path} has no rows.")
        if not self.full_size.regions:
            raise InputError("The spec has no slot with embedding rows, so there is nothing to compare.")
        self.by = by or max(self.full_size.regions, key=lambda region: region.rows).slots[0]

    def batches(self, spec: Spec, slots: Sequence[str] | None = None) -> Iterator[Batch]:
        """Read the log with this spec, through the source that `train` uses."""
        self.examples = 0
        self.skipped = 0
        self._notices = []
        featurizer = ExampleFeaturizer(spec, slots, now=self._started)
        reports = Reports(lambda _: None, self._count_skipped if self._skip_bad_rows else None, self._notices.append)
        with closing(FileSource([self.path], featurizer, reports, threading.Event(), throwaway=True)) as source:
            source.resume(StoredProgress())
            for batch, _ in source.batches(lambda: self._batch_size):
                self.examples += len(batch)
                if len(batch):
                    yield batch
                source.pass_over(len(batch))

    def _count_skipped(self, error: InputError) -> None:
        self.skipped += 1

    def remarks(self) -> list[str]:
        """Return a sentence for each thing that reading did to the log, such as sorting it."""
        return [*self._notices, *([f"Skipped {self.skipped:,} bad rows."] if self.skipped else [])]

    def measure(self, spec: Spec) -> Stats:
        """Return the live rows that a store would hold at the end of the log. No model is trained."""
        with open_store("memory://", spec) as store:
            for batch in self.batches(spec):
                store.update(batch, np.zeros((len(batch.fids), spec.width), np.float32))
            return store.live_stats()

    def run(self, title: str, spec: Spec) -> Outcome:
        """Learn the log with a variant of the spec, once for each seed."""
        spec = with_encoders(spec, fit_edges(spec, self.path))
        results = [self._learn(spec, seed) for seed in range(self.seeds)]
        by_kind = {kind: mean_scores([each.by_kind[kind] for each in results]) for kind in results[0].by_kind}
        by_task = {task: mean_scores([each.by_task[task] for each in results]) for task in results[0].by_task}
        task = self.target.name
        if loss_of(by_task[task]) is None:
            raise InputError(f"{self.path} has too few examples with a label for {quote(task)} to compare by it.")

        points = mean_over_seeds([each.description["curve"] for each in results])
        curve = [point | point["tasks"][task] for point in points]
        run = {
            "title": f"{title}, budget {spec.budget:,}" if spec.budget else title,
            "family": title,
            "log_loss": by_task[task].log_loss,
            "rmse": by_task[task].rmse,
            **sizes_of(curve),
            "curve": curve,
            "calibration": mean_calibration([each.description["tasks"][task]["calibration"] for each in results]),
            "soft_buckets": results[0].description["soft_buckets"],  # their order is arbitrary, so they have no mean
        }
        return Outcome(title, spec.budget, by_kind, run, by_task)

    @cached_property
    def _familiarity(self) -> np.ndarray:
        """Each example's index in `FAMILIARITIES`. Only occurrences in earlier batches count."""
        (feature,) = self.spec.pick([self.by])
        # The model's slots are read too, so that the same bad rows are skipped as in learning.
        slots = list({*(self._trainer_options.get("slots") or self.spec.features.names), self.by})
        # A scratch store does the counting, with a half-life so long that nothing decays.
        counter = {"dim": 1, "counts": True, "half_lives": [10**12], "slots": {"ids": {"id": feature.id}}}
        by_batch = []
        with open_store("memory://", Spec.from_dict(counter)) as store:
            for batch in self.batches(full_table(self.spec), slots):
                slot = batch.slots.index(self.by)
                fids = batch.fids[batch.offsets[slot * len(batch)] : batch.offsets[(slot + 1) * len(batch)]]
                _, counts = store.lookup(fids, counts=True)
                shows = counts[:, 0].round()
                store.update(fids, np.zeros_like(shows), labels=np.zeros(len(shows)))
                most_shows = np.zeros(len(batch))
                np.maximum.at(most_shows, np.repeat(np.arange(len(batch)), batch.lengths[slot]), shows[:, 0])
                by_batch.append(np.digitize(most_shows, [1, FREQUENT_FROM]).astype(np.uint8))
        return np.concatenate(by_batch)

    def _learn(self, spec: Spec, seed: int) -> _SeedResult:
        familiarity = self._familiarity
        column = spec.targets.index(self.target)
        metrics = {kind: Metrics(loss=self.target.loss) for kind in FAMILIARITIES}
        metrics["new"].expects_guess = True  # every ID in the first batch is new
        with open_store("memory://", Spec.from_dict(spec.to_dict() | {"seed": spec.seed + seed})) as store:
            trainer = Trainer(store, seed=seed, **self._trainer_options)
            for batch in self.batches(spec, trainer.network.design.slots):
                if self.examples > len(familiarity):
                    break
                assert batch.task_labels is not None
                labels = batch.task_labels[:, column]
                predicted = trainer.learn(batch).reshape(len(batch), -1)[:, column]
                kinds = familiarity[self.examples - len(batch) : self.examples]
                for index, kind in enumerate(FAMILIARITIES):
                    chosen = kinds == index
                    weights = None if batch.weights is None else batch.weights[chosen]
                    metrics[kind].add(predicted[chosen], labels[chosen], weights)
            if self.examples != len(familiarity):
                raise InputError(
                    f"The variants did not all read the same rows of {self.path}. Either it is still being written, "
                    "or it has bad cells in a column that only some variants read. Compare on a finished, mended copy."
                )
            by_task = trainer.scoreboard.metrics.whole()
            by_kind = {"all": by_task[self.target.name]} | {kind: each.whole() for kind, each in metrics.items()}
            return _SeedResult(by_kind, by_task, trainer.describe(""))


def _find_target(spec: Spec, task: str | None) -> Target:
    targets = {target.name: target for target in spec.targets}
    if task is None:
        return spec.targets[0]
    if task not in targets:
        raise InputError(f"There is no task {quote(task)}. {suggest(task, targets)}")
    return targets[task]
