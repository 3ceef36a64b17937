"""The default model with counts, on 40 slots and on 400: the time of learning, and the size of what is published."""

import time
from statistics import median

import numpy as np
from machine import print_table

from fidstore.ctr import PublishingTrainer
from fidstore.ctr.blobs import MODEL_BLOB
from fidstore.featurizer import Batch, Featurizer, Spec, rebatch
from fidstore.store import open_store

EXAMPLES = 12_800
SLOTS = (40, 400)


def _batches(spec: Spec) -> list[Batch]:
    """Values are Zipf(1.1). The first ten slots decide the click."""
    random = np.random.default_rng(0)
    values = random.zipf(1.1, (len(spec.slots), EXAMPLES)) % 10_000
    log_odds = random.normal(0, 0.4, 10_000)[values[:10]].sum(0)
    clicks = random.random(EXAMPLES) < 1 / (1 + np.exp(-log_odds))
    return list(rebatch([Featurizer(spec)(dict(zip(spec.slots, values, strict=True)) | {"click": clicks})], 256))


def _learn(slots: int) -> tuple[float, int]:
    spec = Spec.for_columns([f"C{slot}" for slot in range(slots)], label="click", counts=True)
    batches = _batches(spec)
    with open_store("memory://", spec) as store:
        with PublishingTrainer(store) as trainer:
            started = time.perf_counter()
            for batch in batches:
                trainer.learn(batch)
            seconds = time.perf_counter() - started
        model = store.get_blob(MODEL_BLOB)
    assert model is not None
    return seconds, len(model.data)


def main() -> None:
    """The median of three runs."""
    runs = [[_learn(slots) for slots in SLOTS] for _ in range(3)]
    found = [(median(seconds for seconds, _ in own), own[0][1]) for own in zip(*runs, strict=True)]
    first_seconds, first_size = found[0]
    table = [
        [
            slots,
            f"{EXAMPLES / seconds:,.0f}",
            f"{seconds / first_seconds:.1f}",
            size // 1000,
            f"{size / first_size:.1f}",
        ]
        for slots, (seconds, size) in zip(SLOTS, found, strict=True)
    ]
    print_table(["Slots", "Rows a second", "Time over the first", "Published model, KB", "Size over the first"], table)
