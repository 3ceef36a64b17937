"""Rank 0's side: it shares out a trainer's batches, and decides when to average and when to try a call again."""

import hashlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

import numpy as np

from ....common.errors import FidstoreError, InputError, RankFailed
from ....featurizer import Batch
from ....store import Mark, Store
from ....store.open import direct
from ...blobs import LEASE_BLOB
from ...ranks.meeting import Groups
from ...ranks.orders import OrderSender
from ...ranks.store import CollectiveStore
from ..step import CallStore, weights_of
from ..trainer import Trainer
from . import wire
from .parsing import Parsers
from .share import Share, share_slices, statistics_of

AVERAGE_EVERY = 8  # batches; a young model changes fast, and is averaged more often
_YOUNG_SHARE = 1 / 16  # of all its examples, a model has at most so many that are not yet averaged in

T = TypeVar("T")


def lease_digest(store: Store) -> str:
    """Return what tells the store that is being trained from any other of the same name."""
    blob = store.get_blob(LEASE_BLOB)
    return hashlib.sha256(blob.data if blob else b"").hexdigest()


class Leader:
    """Owns the orders to the other ranks, and the count of what each has learned since the last average."""

    def __init__(self, groups: Groups, stop: threading.Event) -> None:
        self.parsers = Parsers(groups.parsing, stop)
        self._groups = groups
        self._ranks = groups.learning
        self._orders = OrderSender(self._ranks, stop)
        self._examples = [0] * self._ranks.size
        self._batches = 0

    @property
    def failure(self) -> RankFailed | None:
        return self._groups.learning.failure or self._groups.parsing.failure

    @property
    def has_dismissed(self) -> bool:
        """Whether the other ranks have been told that the job is over."""
        return self._orders.has_ended

    def lead(self, trainer: Trainer, notice: Callable[[str], None]) -> None:
        """From now on, all ranks learn this trainer's batches."""
        store = direct(trainer.store, "shared among ranks")
        if store.in_process and store.shards > 1:
            raise InputError("With several workers, memory:// is kept by the first, and takes no shards.")
        if not store.in_process and store.shards < self._ranks.size:
            notice(
                f"The store has fewer shards ({store.shards}) than there are workers, so only some serve its rows. "
                f"For more speed, export it, and import it with ?shards={self._ranks.size}."
            )
        self._trainer = trainer
        self._share = Share(CollectiveStore(store, self._ranks.process_group))
        self._send_model()
        trainer.learn_together = self._learn

    def _send_model(self) -> None:
        trainer = self._trainer
        note = {
            "spec": trainer.store.spec.to_dict(),
            "design": trainer.network.design.model_dump(),
            "lease": None if trainer.store.in_process else lease_digest(trainer.store),
        }
        self._orders.send("model", note, [wire.pack(trainer.state())] * (self._ranks.size - 1))
        errors = self._ranks.share_errors(None)
        self._orders.carried_out()
        if errors:
            raise errors[0]
        self._sent_restores = trainer.restores
        self._examples = [0] * self._ranks.size
        trainer.learner.ranks = self._ranks.size

    def _learn(self, call_store: CallStore, batch: Batch, mark: Mark | None) -> np.ndarray:
        trainer = self._trainer
        if self._sent_restores != trainer.restores:
            self._send_model()
        labels = batch.task_labels
        assert labels is not None
        whole = {"all_labels": labels, "all_weights": weights_of(batch)}
        own, *others = shares = [batch[rows] for rows in share_slices(len(batch), self._ranks.size)]
        self._orders.send("learn", data=[wire.pack(wire.arrays_of(share) | whole) for share in others])
        call_together = partial(self._call_together, call_store)
        predicted = self._share.learn(
            trainer.step, call_together, own, labels, whole["all_weights"], mark, trainer.fence
        )
        self._orders.carried_out()

        self._examples = [examples + len(share) for examples, share in zip(self._examples, shares, strict=True)]
        self._batches += 1
        if self._batches >= AVERAGE_EVERY or sum(self._examples) > _YOUNG_SHARE * trainer.network.base_rate.rows:
            self._average()
        return predicted

    def _average(self) -> None:
        step = self._trainer.step
        statistics = wire.pack(statistics_of(step))
        self._orders.send("average", {"examples": self._examples}, [statistics] * (self._ranks.size - 1))
        self._share.average(step, self._examples)
        self._orders.carried_out()
        self._examples = [0] * self._ranks.size
        self._batches = 0

    def _call_together(self, call_store: CallStore, call: Callable[[], T]) -> T:
        """Make a collective call to the store. If it fails, the others listen for whether the trainer tries again."""
        has_failed = False

        def attempt() -> T:
            nonlocal has_failed
            if has_failed:
                self._orders.send("retry")
            try:
                return call()
            except RankFailed:
                raise
            except FidstoreError:
                has_failed = True
                self._orders.carried_out()
                raise

        return call_store(attempt)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.parsers.close()
        self._orders.close()
