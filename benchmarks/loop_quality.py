"""What the loop's join costs in quality: EB-NeRD replayed with clicks a minute late and a window of five minutes.

The reference is a perfect join in one process: each impression is learned with its true labels as its window ends.
In one process the learner catches up after every `PAGES_AT_ONCE` impressions. Over HTTP it is a process of its own, and
the replay does not wait for it.
"""

import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from logs import NEWS, real_logs
from machine import FIDSTORE, fresh_redis, print_table, service

from fidstore.ctr import Metrics, Scores, Trainer
from fidstore.ctr.sources import Reports, StoredProgress
from fidstore.ctr.sources.feedback import FeedbackSource
from fidstore.ctr.sources.feedback import source as feedback_source
from fidstore.featurizer import Batch, Featurizer, Spec
from fidstore.featurizer.files import read_rows
from fidstore.store import open_store

CLICK_DELAY = 60
WINDOW = 300
PAGES_AT_ONCE = 8
SPEC = Spec.from_dict(
    NEWS.to_dict() | {"time": "impression_time", "dim": 8, "counts": True, "join_window": f"{WINDOW}s"}
)


def read_log(examples: int | None) -> tuple[pl.DataFrame, Batch, list[int]]:
    """Return the log's first rows, the same featurized, and the bounds of their impressions."""
    rows = pl.concat(read_rows(real_logs()[1].path, [SPEC.label], everything=True))[:examples]
    log = Featurizer(SPEC)(rows)
    return rows, log, [0, *(np.flatnonzero(log.groups[1:] != log.groups[:-1]) + 1).tolist(), len(log)]


def read_pages(examples: int | None) -> Iterator[list[Batch]]:
    """Yield the log's impressions, `PAGES_AT_ONCE` at a time."""
    _, log, bounds = read_log(examples)
    for first in range(0, len(bounds) - 1, PAGES_AT_ONCE):
        yield [log[start:stop] for start, stop in pairwise(bounds[first : first + PAGES_AT_ONCE + 1])]


def perfect_join(examples: int | None, counts_as_served: bool = False) -> Scores:
    """With `counts_as_served`, the model learns from the counts that it predicted with, not from the newest."""
    metrics = Metrics()
    waiting: deque[tuple[Batch, np.ndarray]] = deque()
    with open_store("memory://", SPEC) as store:
        trainer = Trainer(store)
        network = trainer.network
        look_up = network.look_up
        for pages in read_pages(examples):
            shown = Batch.concatenate(pages)
            pooled, counts = look_up(store, shown)
            inputs = network.inputs(shown, pooled, counts)
            metrics.add(network.probabilities(inputs, network.core(inputs)), shown.labels, groups=shown.groups)
            by_slot = counts.reshape(len(shown.slots), len(shown), -1)
            waiting.extend(zip(pages, np.split(by_slot, np.cumsum(list(map(len, pages)))[:-1], axis=1), strict=True))

            closed = []
            while waiting[0][0].times[0] + WINDOW <= shown.times[-1]:
                closed.append(waiting.popleft())
            if closed:
                served = np.concatenate([each for _, each in closed], axis=1).reshape(-1, by_slot.shape[2])
                if counts_as_served:
                    network.look_up = lambda store, batch, served=served: (look_up(store, batch)[0], served)
                trainer.learn(Batch.concatenate([page for page, _ in closed]))
    return metrics.whole()


def through_the_log(examples: int | None, url: str) -> Scores:
    """Return the scores of what was served, as the source has them from the log."""
    # The replay takes turns with the learner, which so need not wait for it.
    feedback_source.IDLE_SECONDS = 0
    feedback_source.GATHER_SECONDS = 0
    clicks: deque[tuple[float, str, int]] = deque()
    with open_store(url, SPEC) as store:
        log = store.impression_log
        trainer = Trainer(store)
        reports = Reports(lambda predictions: None, None, print)
        source = FeedbackSource(store, trainer.featurizer, reports, threading.Event())
        source.resume(StoredProgress.read(store))
        batches = source.batches(lambda: 256)
        for pages in read_pages(examples):
            predicted = np.split(trainer.predict(Batch.concatenate(pages)), np.cumsum(list(map(len, pages)))[:-1])
            writes = []
            for page, probabilities in zip(pages, predicted, strict=True):
                while clicks and clicks[0][0] <= page.times[0]:
                    writes.append(log.check_feedback(*clicks.popleft()[1:]))
                id = str(page.groups[0])
                writes.append(log.check_impression(id, page, probabilities=probabilities))
                clicks.extend((page.times[0] + CLICK_DELAY, id, row) for row in np.flatnonzero(page.labels))
            log.write_all(writes)
            while marked := next(batches):
                source.learned(trainer.learn(marked.batch, mark=marked.mark))
    return source.served.whole()


def over_http(examples: int | None, url: str) -> Scores:
    """Return the scores of the replies of `fidstore serve`, while `fidstore train --feedback` learns from nothing."""
    rows, log, bounds = read_log(examples)
    requests = rows.drop(SPEC.label, SPEC.group, "session_id")
    metrics = Metrics()
    clicks: deque[tuple[float, str, int]] = deque()
    open_store(url, SPEC).close()
    with (
        service("--store", url) as address,
        open_store(address) as client,
        subprocess.Popen([*FIDSTORE, "train", "--feedback", "--store", url], stdout=subprocess.DEVNULL) as learner,
    ):
        try:
            while not client.learning()["learner"]["alive"] and learner.poll() is None:
                time.sleep(0.1)
            for start, stop in pairwise(bounds):
                while clicks and clicks[0][0] <= log.times[start]:
                    client.feedback(*clicks.popleft()[1:])
                id = str(log.groups[start])
                labels = log.labels[start:stop]
                reply = client.predict(requests[start:stop].to_dicts(), id=id)
                metrics.add(reply.probabilities, labels, groups=log.groups[start:stop])
                clicks.extend((log.times[start] + CLICK_DELAY, id, row) for row in np.flatnonzero(labels).tolist())
        finally:
            learner.terminate()
    return metrics.whole()


def main(examples: int | None = None) -> None:
    with fresh_redis() as url:
        results = {
            "The loop, over HTTP on Redis": over_http(examples, url),
            "The loop, in one process": through_the_log(examples, "memory://"),
            "A perfect join": perfect_join(examples),
            "A perfect join, learning from the counts as served": perfect_join(examples, counts_as_served=True),
        }
    rows = [
        [name, f"{each.rows:,}", *(f"{x:.4f}" for x in (each.auc, each.group_auc, each.log_loss, each.calibration))]
        for name, each in results.items()
    ]
    print_table(["Replay", "Examples", "AUC", "Group AUC", "Log-loss", "Calibration"], rows)
