"""How near the real logs come to tripping the label guard, and what bad labels cost before they trip it."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from logs import CRITEO, MOVIES, NEWS, real_logs
from machine import print_table

from fidstore.ctr import Metrics, Predictor, PublishingTrainer, Trainer
from fidstore.ctr.sources import MarkedBatch, Source, StoredProgress
from fidstore.ctr.training.guard import KNOWN_EXAMPLES, LabelGuard, is_known
from fidstore.ctr.training.label_rate import LabelRate
from fidstore.ctr.training.live import LiveLearner, Surroundings
from fidstore.featurizer import Batch, Featurizer, Spec
from fidstore.featurizer.files import read_rows
from fidstore.store import open_store

BATCH_SIZES = (32, 256, 4096)
GOOD_EXAMPLES = 30_000
BAD_EXAMPLES = 2_500
HELD_OUT_EXAMPLES = 5_000
FAULTS = {"zeros": np.zeros_like, "ones": np.ones_like, "flipped": lambda labels: 1 - labels}
_VIDEO_COLUMNS = ["user_id", "video_id", "author_id", "tag", "tab"]


def read_logs() -> dict[str, tuple[Spec, pl.DataFrame]]:
    criteo, news, movies = real_logs()
    videos = criteo.path.with_name("kuairand.csv.gz")
    plain = {
        "Criteo": (CRITEO, criteo.path),
        "EB-NeRD": (NEWS, news.path),
        "MovieTweetings": (MOVIES, movies.path),
        "KuaiRand, clicks": (Spec.for_columns(_VIDEO_COLUMNS, label="is_click"), videos),
        "KuaiRand, likes": (Spec.for_columns(_VIDEO_COLUMNS, label="is_like"), videos),
    }
    return {
        title: (
            Spec.from_dict(spec.to_dict() | {"counts": True}),
            pl.concat(read_rows(path, [spec.label], everything=True)),
        )
        for title, (spec, path) in plain.items()
    }


def with_rare_labels(spec: Spec, rows: pl.DataFrame, rate: float) -> pl.DataFrame:
    clicked = (rows[spec.label] == "1").to_numpy()
    share_kept = rate * (~clicked).sum() / clicked.sum()
    return rows.filter(~clicked | (np.random.default_rng(7).random(len(rows)) < share_kept))


def cut(batch: Batch, size: int) -> list[Batch]:
    return [batch[start : start + size] for start in range(0, len(batch), size)]


def highest_alarm(spec: Spec, examples: Batch, size: int) -> float:
    """Return the highest alarm level of a whole log, while the usual rate is known. At 1 the guard trips."""
    guard = LabelGuard()
    usual = LabelRate()
    highest = 0.0
    with open_store("memory://", spec) as store:
        trainer = Trainer(store, model="lr")
        for batch in cut(examples, size):
            guard.add_labels(batch.labels, usual)
            can_judge = trainer.network.base_rate.rows >= KNOWN_EXAMPLES
            predictions = trainer.learn(batch)
            if can_judge:
                guard.add_predictions(predictions, batch.labels)
            if is_known(usual):
                highest = max(highest, guard.alarm.level)
            usual = usual.with_labels(batch.labels)
    return highest


class Batches(Source):
    def __init__(self, batches: list[Batch]) -> None:
        self._batches = batches

    def resume(self, progress: StoredProgress) -> dict[str, bytes]:
        return {}

    def batches(self, next_size: Callable[[], int]) -> Iterator[MarkedBatch]:
        return (MarkedBatch(batch, None) for batch in self._batches)

    def learned(self, predictions: np.ndarray) -> None:
        pass


def served_auc(spec: Spec, examples: Batch, fault: Callable | None, guarded: bool) -> tuple[float, int]:
    """Return the held-out AUC of what is in service after the fault, and how many bad examples were learned."""
    bad = examples[GOOD_EXAMPLES : GOOD_EXAMPLES + BAD_EXAMPLES]
    held_out = examples[GOOD_EXAMPLES + BAD_EXAMPLES : GOOD_EXAMPLES + BAD_EXAMPLES + HELD_OUT_EXAMPLES]
    batches = cut(examples[:GOOD_EXAMPLES], 256) + (cut(replace(bad, labels=fault(bad.labels)), 256) if fault else [])
    stop = threading.Event()
    stop.set()  # so a pause ends the run
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), spec) as store:
        with PublishingTrainer(store) as trainer:
            trainer.saves_resume_state = False
            surroundings = Surroundings(stop, lambda text: None, guards_labels=guarded)
            learned = sum(LiveLearner(trainer, Batches(batches), surroundings).learn(lambda: 256))
        predictor = Predictor(store)
        metrics = Metrics()
        metrics.add(predictor.predict(predictor.newest()[0], held_out), held_out.labels)
    return metrics.whole().auc, learned - GOOD_EXAMPLES


def false_alarms() -> None:
    logs = read_logs()
    for title in ("Criteo", "EB-NeRD", "MovieTweetings"):
        spec, rows = logs[title]
        rate = 0.002 if title == "EB-NeRD" else 0.005
        logs[f"{title}, {rate:.1%} positives"] = (spec, with_rare_labels(spec, rows, rate))
    table = [["log", *(f"batches of {size:,}" for size in BATCH_SIZES)]]
    for title, (spec, rows) in logs.items():
        examples = Featurizer(spec, outcomes="required")(rows)
        table.append([title, *(f"{highest_alarm(spec, examples, size):.2f}" for size in BATCH_SIZES)])
    print_table(table[0], table[1:])


def harm() -> None:
    logs = read_logs()
    for title in ("Criteo", "MovieTweetings"):
        spec, rows = logs[title]
        logs[f"{title}, 8% positives"] = (spec, with_rare_labels(spec, rows, 0.08 / 0.92))
    table = []
    for title in ("Criteo, 8% positives", "MovieTweetings, 8% positives", "MovieTweetings", "EB-NeRD"):
        spec, rows = logs[title]
        examples = Featurizer(spec, outcomes="required")(rows[: GOOD_EXAMPLES + BAD_EXAMPLES + HELD_OUT_EXAMPLES])
        before, _ = served_auc(spec, examples, None, guarded=True)
        for name, fault in FAULTS.items():
            unguarded, _ = served_auc(spec, examples, fault, guarded=False)
            guarded, learned = served_auc(spec, examples, fault, guarded=True)
            table.append([title, name, f"{before:.3f}", f"{unguarded:.3f}", f"{guarded:.3f}", f"{learned:,}"])
    print_table(["log", "labels", "AUC before", "without the guard", "with it", "bad examples learned"], table)


if __name__ == "__main__":
    harm()
    false_alarms()
